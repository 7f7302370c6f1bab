#include "symbolize/elf/flags.h"

#include "symbolize/x86/x86.h"

#include <string.h>

#define CALL_SIZE 5
#define THUNK_MAX 32

/* A routine that switches stacks does little else. In more code, a match is likelier a longjmp. */
#define SWITCH_MAX 768

static const struct {
	const char *name;
	uint32_t flags;
} known_names[] = {
	{ "setjmp", FUNCTION_SETJMP },
	{ "_setjmp", FUNCTION_SETJMP },
	{ "sigsetjmp", FUNCTION_SETJMP },
	{ "__sigsetjmp", FUNCTION_SETJMP },
	{ "getcontext", FUNCTION_SETJMP },
	{ "swapcontext", FUNCTION_SWITCHES_STACK },
	{ "setcontext", FUNCTION_SWITCHES_STACK },
	{ "jump_fcontext", FUNCTION_SWITCHES_STACK },
	{ "ontop_fcontext", FUNCTION_SWITCHES_STACK },
	{ "gogo", FUNCTION_SWITCHES_STACK },
	{ "frame_dummy", FUNCTION_CRT },
	{ "register_tm_clones", FUNCTION_CRT },
	{ "deregister_tm_clones", FUNCTION_CRT },
	{ "__do_global_dtors_aux", FUNCTION_CRT },
};

/* These load a stack pointer too, but one of the same stack. */
static const char *const unwinder_words[] = { "longjmp", "Unwind", "unwind", "unw_", "_Ux86" };
static const char *const thunk_words[] = { "thunk", "retpoline" };

uint32_t flags_of_name(const char *name, size_t length)
{
	for (size_t i = 0; i < COUNT_OF(known_names); i++)
		if (strlen(known_names[i].name) == length &&
		    memcmp(name, known_names[i].name, length) == 0)
			return known_names[i].flags;
	return 0;
}

static bool has_word(struct aliases names, const char *const *words, size_t count)
{
	for (size_t i = 0; i < names.count; i++)
		for (size_t word = 0; word < count; word++)
			if (strstr(names.items[i].name, words[word]))
				return true;
	return false;
}

/* A thunk calls over a loop that traps speculation, changes its return address, and returns.
 * Gives the size of the one at the start of @code, or 0. */
static size_t thunk_size(const uint8_t *code, size_t size)
{
	static const uint8_t pause_lfence[] = { 0xf3, 0x90, 0x0f, 0xae, 0xe8 };
	uint32_t skipped;
	size_t at;

	if (size < CALL_SIZE + sizeof(pause_lfence) || code[0] != 0xe8 ||
	    memcmp(code + CALL_SIZE, pause_lfence, sizeof(pause_lfence)) != 0)
		return 0;
	memcpy(&skipped, code + 1, sizeof(skipped));
	for (at = CALL_SIZE + (size_t)skipped; at < size && at < THUNK_MAX; at++)
		if (code[at] == 0xc3)
			return at + 1;
	return 0;
}

struct region find_thunk(struct region code)
{
	for (size_t at = 0; at < code.size; at++) {
		const uint8_t *call = memchr(code.bytes + at, 0xe8, code.size - at);
		size_t size;

		if (!call)
			break;
		at = call - code.bytes;
		size = thunk_size(call, code.size - at);
		if (size)
			return (struct region){ call, code.address + at, size };
	}
	return (struct region){ 0 };
}

enum stack_move {
	LOADS_FROM_MEMORY = 1 << 0, /* outside the current frame */
	STORES_TO_MEMORY = 1 << 1,  /* the same */
	LOADS_FROM_ARGUMENT = 1 << 2,
};

/* How the mov at the start of @code moves the stack pointer; 0 for anything else. */
static int stack_move_at(const uint8_t *code, size_t size, bool is_32_bit)
{
	enum {
		DX = 2,
		SP = 4,
		BP = 5,
		SI = 6,
		DI = 7
	};
	enum {
		REX_W = 0x48,
		REX_R = 4,
		REX_B = 1,
		STORE = 0x89,
		LOAD = 0x8b
	};
	uint8_t rex, mode, reg, base;

	if (size < 4)
		return 0;
	rex = is_32_bit ? REX_W : *code++;
	if ((rex & 0xf8) != REX_W || (code[0] != LOAD && code[0] != STORE))
		return 0;
	mode = code[1] >> 6;
	reg = (code[1] >> 3 & 7) | (rex & REX_R) << 1;
	base = ((mode != 3 && (code[1] & 7) == SP ? code[2] : code[1]) & 7) | (rex & REX_B) << 3;
	if (mode == 3) {
		uint8_t to = code[0] == LOAD ? reg : base, from = code[0] == LOAD ? base : reg;

		return to == SP && !is_32_bit && (from == DX || from == SI || from == DI)
			       ? LOADS_FROM_ARGUMENT
			       : 0;
	}
	/* In mode 0, the frame pointer's number stands for a fixed address. */
	if (reg != SP || base == SP || (base == BP && mode != 0))
		return 0;
	return code[0] == LOAD ? LOADS_FROM_MEMORY : STORES_TO_MEMORY;
}

static bool is_switch(int moves)
{
	return moves & LOADS_FROM_MEMORY ||
	       (moves & STORES_TO_MEMORY && moves & LOADS_FROM_ARGUMENT);
}

static bool switches_stack(struct region code, bool is_32_bit)
{
	enum x86_mode mode = is_32_bit ? X86_32 : X86_64;
	struct x86_instruction insn;
	struct x86_decoder *decoder;
	int moves = 0;

	if (code.size > SWITCH_MAX)
		return false;
	/* Few functions have such bytes at all, and only those are decoded. */
	for (size_t at = 0; at < code.size; at++)
		moves |= stack_move_at(code.bytes + at, code.size - at, is_32_bit);
	decoder = is_switch(moves) ? x86_decoder_new() : NULL;
	if (!decoder)
		return false;
	moves = 0;
	for (size_t at = 0; x86_decode(decoder, mode, code.bytes + at, code.size - at, &insn);
	     at += insn.size)
		moves |= stack_move_at(code.bytes + at, code.size - at, is_32_bit);
	x86_decoder_free(decoder);
	return is_switch(moves);
}

uint32_t flags_of_function(struct aliases names, struct region code, bool is_32_bit)
{
	uint32_t flags = 0;

	/* An empty function has the same code where the compiler puts thunks inline. */
	if (thunk_size(code.bytes, code.size) &&
	    (!names.count || has_word(names, thunk_words, COUNT_OF(thunk_words))))
		return FUNCTION_THUNK;
	for (size_t i = 0; i < names.count; i++)
		flags |= flags_of_name(names.items[i].name, symbol_length(&names.items[i]));
	if (!flags && switches_stack(code, is_32_bit) &&
	    !has_word(names, unwinder_words, COUNT_OF(unwinder_words)))
		flags = FUNCTION_SWITCHES_STACK;
	return flags;
}

bool may_jump_into(struct region code, uint64_t start, uint64_t end)
{
	for (size_t at = 0; at + 5 <= code.size; at++) {
		const uint8_t *opcode = code.bytes + at;
		int32_t displacement;

		if (*opcode != 0xe9 && !(at && opcode[-1] == 0x0f && (*opcode & 0xf0) == 0x80))
			continue;
		memcpy(&displacement, opcode + 1, sizeof(displacement));
		if (code.address + at + 5 + displacement - start < end - start)
			return true;
	}
	return false;
}
