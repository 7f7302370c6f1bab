#include "tests/pt/program.h"

#include "tests/lib/harness.h"

#include <stdio.h>
#include <string.h>

struct encoding {
	uint8_t size;
	const char *bytes;
};

/* The last two of each have another length, or none, in the other mode. */
static const struct encoding plain_64[] = {
	{ 1, "\x90" },
	{ 5, "\xb8\xc3\xe8\xff\x74" }, /* its operand looks like branches */
	{ 4, "\xf3\x0f\x1e\xfa" },
	{ 3, "\xc5\xf8\x77" },
	{ 6, "\x62\xf1\x7d\x48\xef\xc0" },
	{ 7, "\x62\xf3\x7d\x20\x3f\x07\x00" },
	{ 10, "\x48\xb8\x01\x02\x03\x04\xc3\xc3\xc3\xc3" },
	{ 9, "\xa1\x01\x02\x03\x04\xc3\xc3\xc3\xc3" },
};

static const struct encoding plain_32[] = {
	{ 1, "\x90" },
	{ 5, "\xb8\xc3\xe8\xff\x74" },
	{ 1, "\x48" },
	{ 5, "\xa1\x01\x02\x03\x04" },
};

/* A direct branch ends in a 32-bit displacement, which is filled in later. */
static const struct encoding branches[] = {
	[OP_BRANCH] = { 6, "\x0f\x84\0\0\0\0" },
	[OP_JUMP] = { 5, "\xe9\0\0\0\0" },
	[OP_CALL] = { 5, "\xe8\0\0\0\0" },
	[OP_CALL_NEXT] = { 5, "\xe8\0\0\0\0" },
	[OP_JUMP_INDIRECT] = { 3, "\x3e\xff\xe0" },
	[OP_CALL_INDIRECT] = { 2, "\xff\xd0" },
	[OP_RETURN] = { 1, "\xc3" },
	[OP_SYSCALL] = { 2, "\x0f\x05" },
	[OP_FAR_JUMP] = { 2, "\xff\x28" },
	[OP_XBEGIN] = { 6, "\xc7\xf8\0\0\0\0" },
	[OP_XEND] = { 3, "\x0f\x01\xd5" },
	[OP_PTWRITE] = { 4, "\xf3\x0f\xae\xe0" },
};

static const uint8_t weights[] = {
	[OP_PLAIN] = 34,    [OP_BRANCH] = 24,       [OP_JUMP] = 6,          [OP_CALL] = 12,
	[OP_CALL_NEXT] = 1, [OP_JUMP_INDIRECT] = 4, [OP_CALL_INDIRECT] = 6, [OP_RETURN] = 4,
	[OP_SYSCALL] = 2,   [OP_FAR_JUMP] = 1,      [OP_XBEGIN] = 2,        [OP_XEND] = 2,
	[OP_PTWRITE] = 2,
};

static enum op random_op(uint64_t *seed)
{
	uint64_t left = random_below(seed, 100);
	size_t op = 0;

	while (left >= weights[op])
		left -= weights[op++];
	return (enum op)op;
}

static void add_instruction(struct program *program, uint64_t *seed, enum op op, bool is_32_bit)
{
	struct encoding encoding = branches[op];
	struct instruction instruction = { op, PROGRAM_BASE + program->code.count };

	if (op == OP_PLAIN)
		encoding = is_32_bit ? plain_32[random_below(seed, COUNT_OF(plain_32))]
				     : plain_64[random_below(seed, COUNT_OF(plain_64))];
	instruction.size = encoding.size;
	instruction.function = program->functions.count;
	require(vec_push(&program->instructions, instruction));
	for (size_t i = 0; i < encoding.size; i++)
		require(vec_push(&program->code, (uint8_t)encoding.bytes[i]));
}

static void add_function(struct program *program, uint64_t *seed, bool is_32_bit)
{
	struct program_function function = { program->instructions.count,
					     2 + random_below(seed, 14), is_32_bit };

	for (size_t i = 1; i < function.count; i++)
		add_instruction(program, seed, random_op(seed), is_32_bit);
	add_instruction(program, seed, OP_RETURN, is_32_bit);
	require(vec_push(&program->functions, function));
}

/* Unconditional branches only go forward, so that they form no loop. */
static size_t pick_target(const struct program *program, uint64_t *seed, size_t index)
{
	const struct instruction *from = &program->instructions.items[index];
	const struct program_function *own = &program->functions.items[from->function];
	const struct program_function *other =
		own + random_below(seed, program->functions.count - from->function);
	bool leaves = from->op == OP_CALL || random_below(seed, from->op == OP_JUMP ? 2 : 12) == 0;

	if (from->op == OP_CALL_NEXT)
		return index + 1;
	if (leaves && other != own && other->is_32_bit == own->is_32_bit)
		return other->first;
	if (from->op == OP_BRANCH)
		return own->first + random_below(seed, own->count);
	return index + 1 + random_below(seed, own->first + own->count - index - 1);
}

static void link_branch(struct program *program, uint64_t *seed, size_t index)
{
	struct instruction *from = &program->instructions.items[index];
	uint64_t next = from->address + from->size;
	int32_t displacement;

	from->target = pick_target(program, seed, index);
	if (from->op == OP_CALL && from->target == index + 1)
		from->op = OP_CALL_NEXT;
	displacement = (int32_t)(program->instructions.items[from->target].address - next);
	memcpy(&program->code.items[next - PROGRAM_BASE - sizeof(displacement)], &displacement,
	       sizeof(displacement));
}

struct program program_generate(uint64_t *seed, size_t functions, bool with_32_bit)
{
	struct program program = { 0 };

	for (size_t i = 0; i < functions; i++)
		add_function(&program, seed, with_32_bit && i && random_below(seed, 3) == 0);
	for (size_t i = 0; i < program.instructions.count; i++) {
		enum op op = program.instructions.items[i].op;

		if (op == OP_BRANCH || op == OP_JUMP || op == OP_CALL || op == OP_CALL_NEXT)
			link_branch(&program, seed, i);
	}
	return program;
}

void program_free(struct program *program)
{
	vec_free(&program->instructions);
	vec_free(&program->functions);
	vec_free(&program->code);
}

static int compare_address(const void *key, const void *item)
{
	uint64_t wanted = *(const uint64_t *)key, has = ((const struct instruction *)item)->address;

	return (wanted > has) - (wanted < has);
}

const struct instruction *program_instruction_at(const struct program *program, uint64_t address)
{
	const struct instruction *found =
		bsearch(&address, program->instructions.items, program->instructions.count,
			sizeof(*found), compare_address);

	require(found);
	return found;
}

void program_save(const struct program *program, const char *path)
{
	FILE *source = fopen("program.s", "w");

	require(source);
	write_file("program.bin", program->code.items, program->code.count);
	fputs(".text\ncode: .incbin \"program.bin\"\n", source);
	for (size_t i = 0; i < program->functions.count; i++) {
		const struct program_function *function = &program->functions.items[i];
		const struct instruction *first = &program->instructions.items[function->first];
		const struct instruction *last = first + function->count - 1;

		fprintf(source,
			".globl f%zu; .type f%zu, @function; f%zu = code + %d; .size f%zu, %d\n", i,
			i, i, (int)(first->address - PROGRAM_BASE), i,
			(int)(last->address + last->size - first->address));
	}
	require(fclose(source) == 0);
	run_ok("as -o program.o program.s && ld -e f0 -Ttext=%#x -o %s program.o", PROGRAM_BASE,
	       path);
}
