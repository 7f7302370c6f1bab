#include "tests/values/generator.h"

#include "support/vec.h"
#include "tests/lib/harness.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define PARAMETERS_MAX 12
#define MEMBERS_MAX 4
#define STRUCTS 12

static const char *const scalars[] = { "int",    "unsigned",   "long",        "unsigned long",
				       "short",  "char",       "_Bool",       "float",
				       "double", "enum color", "const char *" };

/* Types are numbered: the scalars, and then the structs. */
struct program {
	FILE *out;
	uint64_t seed;
	unsigned members[STRUCTS][MEMBERS_MAX], member_counts[STRUCTS];
	bool has_floats;
};

struct value {
	const char *source, *shown;
};

static const char *type_name(unsigned type)
{
	return type < COUNT_OF(scalars) ? scalars[type]
					: text("struct s%zu", type - COUNT_OF(scalars));
}

static const char *random_scalar(struct program *program, const char *type)
{
	static const char *const colors[] = { "RED", "GREEN", "BLUE" };
	int64_t number = (int64_t)random_below(&program->seed, 20000) - 10000;

	if (!strcmp(type, "float") || !strcmp(type, "double")) {
		program->has_floats = true;
		return text("%g", (double)number / 4);
	}
	if (!strcmp(type, "char"))
		return text("'%c'", (int)('a' + (number + 10000) % 26));
	if (!strcmp(type, "_Bool"))
		return number & 1 ? "true" : "false";
	if (!strcmp(type, "enum color"))
		return colors[(number + 10000) % 3];
	if (strchr(type, '*'))
		return text("\"text %" PRId64 "\"", number);
	number *= strstr(type, "long") ? 1000000007 : 1;
	return text("%" PRId64, strstr(type, "unsigned") && number < 0 ? -number : number);
}

static struct value random_value(struct program *program, unsigned type)
{
	struct value whole = { "", "" };
	size_t index = type - COUNT_OF(scalars);

	if (type < COUNT_OF(scalars)) {
		whole.source = whole.shown = random_scalar(program, scalars[type]);
		return whole;
	}
	for (unsigned i = 0; i < program->member_counts[index]; i++) {
		struct value member = random_value(program, program->members[index][i]);

		whole.source = text("%s%s, ", whole.source, member.source);
		whole.shown = text("%s%sm%u=%s", whole.shown, i ? ", " : "", i, member.shown);
	}
	return (struct value){ text("(%s){ %s}", type_name(type), whole.source),
			       text("{%s}", whole.shown) };
}

/* The first struct may be a member of the others. */
static void write_structs(struct program *program)
{
	for (unsigned i = 0; i < STRUCTS; i++) {
		program->member_counts[i] = 1 + random_below(&program->seed, i ? MEMBERS_MAX : 2);
		fprintf(program->out, "struct s%u {", i);
		for (unsigned j = 0; j < program->member_counts[i]; j++) {
			program->members[i][j] =
				random_below(&program->seed, COUNT_OF(scalars) + (i > 0));
			fprintf(program->out, " %s m%u;", type_name(program->members[i][j]), j);
		}
		fprintf(program->out, " };\n");
	}
}

static unsigned random_type(struct program *program)
{
	return random_below(&program->seed, 4)
		       ? random_below(&program->seed, COUNT_OF(scalars))
		       : COUNT_OF(scalars) + random_below(&program->seed, STRUCTS);
}

static const char *uses_of(const struct program *program, unsigned type, const char *name)
{
	size_t index = type - COUNT_OF(scalars);
	const char *uses = "";

	if (type < COUNT_OF(scalars))
		return text(" sink += (long)%s;", name);
	for (unsigned i = 0; i < program->member_counts[index]; i++)
		uses = text("%s%s", uses,
			    uses_of(program, program->members[index][i], text("%s.m%u", name, i)));
	return uses;
}

/* Returns the statement that calls it. */
static const char *write_function(struct program *program, unsigned number,
				  struct generated_call *call)
{
	const char *parameters = "", *arguments = "", *body = "", *result_type = "void";
	unsigned count = 1 + random_below(&program->seed, PARAMETERS_MAX), type;
	struct value result = { "", "" };

	*call = (struct generated_call){ "", .is_static = number % 4 == 3 };
	program->has_floats = false;
	for (unsigned i = 0, weight = 0; i < count && weight < 10; i++) {
		const char *separator = i ? ", " : "";
		struct value value = random_value(program, type = random_type(program));

		weight += type < COUNT_OF(scalars) ? 1 : 3;
		parameters = text("%s%s%s a%u", parameters, separator, type_name(type), i);
		arguments = text("%s%s%s", arguments, separator, value.source);
		call->arguments = text("%s%sa%u=%s", call->arguments, separator, i, value.shown);
		/* An unused parameter invites the compiler to drop it. */
		if (!call->is_static || random_below(&program->seed, 3))
			body = text("%s%s", body, uses_of(program, type, text("a%u", i)));
	}
	if (number % 8) {
		result = random_value(program, type = random_type(program));
		result_type = type_name(type);
	}
	call->result = result.shown;
	call->has_floats = program->has_floats;
	fprintf(program->out,
		"%s __attribute__((noinline)) %s f%u(%s)\n{\n\tsink++;%s\n\treturn %s;\n}\n",
		call->is_static ? "static" : "", result_type, number, parameters, body,
		result.source);
	return text("\tf%u(%s);\n", number, arguments);
}

void generate_program(const char *path, uint64_t seed,
		      struct generated_call calls[GENERATED_FUNCTIONS])
{
	struct program program = { fopen(path, "w"), seed };
	const char *statements = "";

	require(program.out);
	fprintf(program.out, "#include <stdbool.h>\nenum color { RED, GREEN = 5, BLUE = -2 };\n"
			     "volatile long sink;\n");
	write_structs(&program);
	for (unsigned i = 0; i < GENERATED_FUNCTIONS; i++)
		statements = text("%s%s", statements, write_function(&program, i, &calls[i]));
	fprintf(program.out, "int main(void)\n{\n%s\treturn 0;\n}\n", statements);
	fclose(program.out);
}
