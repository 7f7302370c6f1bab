#include "symbolize/traits.h"

#include "symbolize/x86.h"

#include <string.h>

#define CALL_SIZE 5
#define THUNK_MOST 32

/* A routine that switches stacks does little else. In more code, a match is likelier a longjmp. */
#define SWITCH_MOST 768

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
	for (at = CALL_SIZE + (size_t)skipped; at < size && at < THUNK_MOST; at++)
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

/* Whether @code starts with a mov to the stack pointer from memory outside the current frame. */
static bool loads_stack_pointer(const uint8_t *code, size_t size, bool is_32_bit)
{
	enum {
		SP = 4,
		BP = 5,
		REX_W = 0x48,
		REX_R = 4,
		REX_B = 1
	};
	uint8_t rex = 0, mode, base;

	if (size < 4)
		return false;
	if (!is_32_bit) {
		rex = *code++;
		if ((rex & (0xf8 | REX_R)) != REX_W)
			return false;
	}
	mode = code[1] >> 6;
	if (code[0] != 0x8b || mode == 3 || (code[1] >> 3 & 7) != SP)
		return false;
	base = (code[1] & 7) == SP ? code[2] & 7 : code[1] & 7;
	return rex & REX_B || (base == BP ? mode == 0 : base != SP);
}

static bool switches_stack(struct region code, bool is_32_bit)
{
	struct x86_instruction insn;
	struct x86_decoder *decoder;
	size_t at = 0;
	bool found = false;

	if (code.size > SWITCH_MOST)
		return false;
	/* Few functions have such bytes at all, and only those are decoded. */
	while (at < code.size && !loads_stack_pointer(code.bytes + at, code.size - at, is_32_bit))
		at++;
	decoder = at < code.size ? x86_decoder_new() : NULL;
	if (!decoder)
		return false;
	for (at = 0; !found && x86_decode(decoder, is_32_bit ? X86_32 : X86_64, code.bytes + at,
					  code.size - at, &insn);
	     at += insn.size)
		found = loads_stack_pointer(code.bytes + at, code.size - at, is_32_bit);
	x86_decoder_free(decoder);
	return found;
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
