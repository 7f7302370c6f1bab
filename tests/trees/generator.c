/* A step calls only later steps, so no step is on a stack twice: the tree of the source is then the
 * one right answer, whichever calls the compiler turns into jumps. */
#include "tests/trees/generator.h"

#include "support/vec.h"
#include "tests/lib/harness.h"

#include <stdio.h>

enum {
	STEPS = 24,
	REACH = 6, /* how far ahead a step calls */
	STATEMENTS_MAX = 5,
};

/* Each @ stands for a later step, and # for the number of one. */
static const char *const statements[] = {
	"CALL(@)",
	"CALL(t_leaf)",
	"CALL_INDIRECT(@)",
	"CALL_TWICE(@)",
	"CALL_WITH_CLEANUP(@)",
	"CALL_COLD(@)",
	"CALL_RECURSIVELY(@)",
	"CALL_BACK(@)",
	"CATCH_JUMP(@)",
	"CATCH_EXCEPTION(@)",
	"MAYBE_JUMP()",
	"MAYBE_THROW()",
	"MAYBE_EXIT_THREAD()",
	"MAYBE_YIELD()",
	"RAISE(@)",
	"AWAIT_TIMER(@)",
	"RUN_COROUTINES(@, @)",
	"RUN_THREADS(@, @)",
	"FORK(@)",
	"SPAWN(#)",
};

/* An optimising compiler makes tail calls of the first two. */
static const char *const endings[] = { "CALL(@)", "CALL_INDIRECT(@)", "KEEP_FRAME()" };

static void write_statement(FILE *out, const char *pattern, unsigned step, uint64_t *dice)
{
	fputc('\t', out);
	for (; *pattern; pattern++) {
		unsigned later = step + 1 + random_below(dice, REACH);

		if (*pattern == '#')
			fprintf(out, "%u", later < STEPS ? later : STEPS);
		else if (*pattern != '@')
			fputc(*pattern, out);
		else if (later < STEPS)
			fprintf(out, "t_step%u", later);
		else
			fputs("t_leaf", out);
	}
	fputs(";\n", out);
}

static void write_step(FILE *out, unsigned step, uint64_t *dice)
{
	fprintf(out, "\nFUNCTION void t_step%u(int depth)\n{\n\tBEGIN_STEP();\n", step);
	for (uint64_t left = 1 + random_below(dice, STATEMENTS_MAX); left; left--)
		write_statement(out, statements[random_below(dice, COUNT_OF(statements))], step,
				dice);
	write_statement(out, endings[random_below(dice, COUNT_OF(endings))], step, dice);
	fputs("}\n", out);
}

void generate_program(const char *path, uint64_t seed, bool shares_yield)
{
	FILE *out = fopen(path, "w");
	uint64_t dice = seed;

	require(out);
	fprintf(out, "#define SHARED_YIELD %d\n#include \"random.h\"\n", shares_yield);
	for (unsigned step = STEPS; step--;)
		write_step(out, step, &dice);
	fputs("\nint main(int, char **argv)\n{\n\tstatic step_t *const steps[] = { ", out);
	for (unsigned step = 0; step < STEPS; step++)
		fprintf(out, "t_step%u, ", step);
	fprintf(out, "t_leaf };\n\n\treturn run_steps(steps, %u, argv);\n}\n", (unsigned)seed);
	require(!fclose(out));
}
