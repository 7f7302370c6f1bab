#include "symbolize/elf/flags.h"

#include "symbolize/x86/encoding.h"

#include <string.h>
#include <sys/param.h>

#define CALL_SIZE 5
#define THUNK_MAX 32
#define POP_TO_MEMORY 0x8f

/* A routine that switches stacks does little else. In more code, a match is likelier a longjmp. */
#define SWITCH_MAX 768

/* Code that throws loads the stack pointer within so many bytes of its jump. */
#define THROW_MAX 16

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
	{ "caml_runstack", FUNCTION_SWITCHES_STACK | FUNCTION_STARTS_FIBER },
	{ "_Unwind_RaiseException", FUNCTION_UNWINDER },
	{ "_Unwind_Resume", FUNCTION_UNWINDER },
	{ "_Unwind_Resume_or_Rethrow", FUNCTION_UNWINDER },
	{ "_Unwind_ForcedUnwind", FUNCTION_UNWINDER },
	/* Go. What mcall() or morestack() runs to put a goroutine aside, and where one ends. */
	{ "runtime.park_m", FUNCTION_SCHEDULER },
	{ "runtime.gosched_m", FUNCTION_SCHEDULER },
	{ "runtime.goschedguarded_m", FUNCTION_SCHEDULER },
	{ "runtime.goyield_m", FUNCTION_SCHEDULER },
	{ "runtime.gopreempt_m", FUNCTION_SCHEDULER },
	{ "runtime.goschedImpl", FUNCTION_SCHEDULER },
	{ "runtime.preemptPark", FUNCTION_SCHEDULER },
	{ "runtime.exitsyscall0", FUNCTION_SCHEDULER },
	{ "runtime.exitsyscallNoP", FUNCTION_SCHEDULER },
	{ "runtime.coroswitch_m", FUNCTION_SCHEDULER },
	{ "runtime.schedule", FUNCTION_SCHEDULER },
	{ "runtime.goexit", FUNCTION_SCHEDULER },
	{ "runtime.goexit0", FUNCTION_SCHEDULER },
	{ "runtime.goexit1", FUNCTION_SCHEDULER },
	{ "frame_dummy", FUNCTION_CRT },
	{ "register_tm_clones", FUNCTION_CRT },
	{ "deregister_tm_clones", FUNCTION_CRT },
	{ "__do_global_dtors_aux", FUNCTION_CRT },
};

/* These load a stack pointer too, but one of the same stack. */
static const char *const longjmp_words[] = { "longjmp" };
static const char *const unwinder_words[] = { "Unwind", "unwind", "unw_", "_Ux86" };
static const char *const thunk_words[] = { "thunk", "retpoline" };

uint32_t flags_of_name(const char *name, size_t length)
{
	static const char go_suffix[] = ".abi0";
	size_t suffix = sizeof(go_suffix) - 1;

	if (length > suffix && memcmp(name + length - suffix, go_suffix, suffix) == 0)
		length -= suffix;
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
	struct x86_instruction insn;

	if (size < CALL_SIZE + sizeof(pause_lfence) ||
	    memcmp(code + CALL_SIZE, pause_lfence, sizeof(pause_lfence)) != 0 ||
	    !x86_parse(X86_64, code, CALL_SIZE, &insn) || insn.flow != X86_CALL)
		return 0;
	for (size_t at = CALL_SIZE + (size_t)(uint32_t)insn.displacement;
	     at < MIN(size, THUNK_MAX) && x86_parse(X86_64, code + at, size - at, &insn);
	     at += insn.size)
		if (insn.flow == X86_RETURN)
			return at + insn.size;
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
	LOADS = 1 << 3,              /* from anywhere but the frame pointer */
	GOES_ON_AFTER_LOAD = 1 << 4, /* with a call, a return or a direct jump */
	RETURNS_AFTER_CALL = 1 << 5, /* with no load */
	COMES_BACK = 1 << 6,         /* a load, a call, and a load from memory */
};

/* How the instruction moves the stack pointer; 0 for anything but such a mov. */
static int stack_move_of(const struct x86_instruction *insn, const uint8_t *bytes, bool is_32_bit)
{
	enum {
		STORE = 0x89,
		LOAD = 0x8b
	};
	unsigned reg = x86_reg_field(insn), base;

	if (insn->map != X86_MAP_ONE_BYTE || (insn->opcode != LOAD && insn->opcode != STORE) ||
	    !(is_32_bit || insn->rex & X86_REX_W))
		return 0;
	base = x86_base(insn, bytes);
	if (!x86_has_memory_operand(insn)) {
		unsigned to = insn->opcode == LOAD ? reg : base;
		unsigned from = insn->opcode == LOAD ? base : reg;

		if (to != X86_SP || from == X86_BP)
			return 0;
		return !is_32_bit && (from == X86_DX || from == X86_SI || from == X86_DI)
			       ? LOADS | LOADS_FROM_ARGUMENT
			       : LOADS;
	}
	if (reg != X86_SP)
		return 0;
	if (base == X86_SP || base == X86_BP)
		return insn->opcode == LOAD ? LOADS : 0;
	return insn->opcode == LOAD ? LOADS | LOADS_FROM_MEMORY : STORES_TO_MEMORY;
}

/* Leaves out two kinds of load that switch nothing. One borrows a stack for a call, and another
 * load after the call goes back. One raises an exception as OCaml does, and pops the handler's link
 * to memory. */
static int stack_moves_in(struct region code, bool is_32_bit)
{
	enum x86_mode mode = is_32_bit ? X86_32 : X86_64;
	struct x86_instruction insn;
	int moves = 0, pending = 0; /* the loads since the last jump or return */
	bool has_called = false, is_after_load = false, has_any_call = false;

	if (!code.size || code.size > SWITCH_MAX)
		return 0;
	for (size_t at = 0; x86_parse(mode, code.bytes + at, code.size - at, &insn);
	     at += insn.size) {
		int move = stack_move_of(&insn, code.bytes + at, is_32_bit);
		bool is_call = insn.flow == X86_CALL || insn.flow == X86_CALL_INDIRECT;

		if (move & LOADS && has_called && x86_has_memory_operand(&insn))
			moves |= COMES_BACK;
		if ((move & LOADS && has_called) ||
		    (is_after_load && insn.map == X86_MAP_ONE_BYTE && insn.opcode == POP_TO_MEMORY))
			pending = 0;
		else
			*(move & LOADS ? &pending : &moves) |= move;
		if (pending && (is_call || insn.flow == X86_RETURN || insn.flow == X86_JUMP))
			moves |= GOES_ON_AFTER_LOAD;
		else if (has_any_call && insn.flow == X86_RETURN)
			moves |= RETURNS_AFTER_CALL;
		if (insn.flow == X86_JUMP || insn.flow == X86_JUMP_INDIRECT ||
		    insn.flow == X86_RETURN) {
			moves |= pending;
			pending = 0;
		}
		has_called = pending && (has_called || is_call);
		has_any_call |= is_call;
		is_after_load = move & LOADS;
	}
	return moves | pending;
}

static bool switches_stack(int moves)
{
	return moves & LOADS_FROM_MEMORY ||
	       (moves & STORES_TO_MEMORY && moves & LOADS_FROM_ARGUMENT);
}

/* V8 calls its runtime through a function that either returns, or jumps to an exception's handler.
 * It never saves its own stack pointer, so it cannot be resumed. */
static bool only_throws(int moves)
{
	return (moves & (RETURNS_AFTER_CALL | GOES_ON_AFTER_LOAD | STORES_TO_MEMORY)) ==
	       RETURNS_AFTER_CALL;
}

uint32_t flags_of_function(struct aliases names, struct region code, bool is_32_bit)
{
	uint32_t flags = 0;
	int moves;

	/* An empty function has the same code where the compiler puts thunks inline. */
	if (thunk_size(code.bytes, code.size) &&
	    (!names.count || has_word(names, thunk_words, COUNT_OF(thunk_words))))
		return FUNCTION_THUNK;
	for (size_t i = 0; i < names.count; i++)
		flags |= flags_of_name(names.items[i].name, symbol_length(&names.items[i]));
	moves = flags ? 0 : stack_moves_in(code, is_32_bit);
	if (!switches_stack(moves))
		return moves & COMES_BACK ? FUNCTION_BORROWS_STACK : flags;
	if (has_word(names, longjmp_words, COUNT_OF(longjmp_words)))
		return 0;
	return only_throws(moves) || has_word(names, unwinder_words, COUNT_OF(unwinder_words))
		       ? FUNCTION_UNWINDER
		       : FUNCTION_SWITCHES_STACK;
}

uint32_t flags_of_unbounded(struct region code, bool is_32_bit)
{
	struct x86_instruction insn;
	size_t size = 0;

	while (size <= SWITCH_MAX && size < code.size &&
	       x86_parse(is_32_bit ? X86_32 : X86_64, code.bytes + size, code.size - size, &insn) &&
	       insn.flow != X86_INTERRUPT)
		size += insn.size;
	code.size = size;
	return flags_of_function((struct aliases){ 0 }, code, is_32_bit) & FUNCTION_UNWINDER;
}

bool ends_with_stack_load(struct region code, bool is_32_bit)
{
	/* Where instructions begin is not known, so each start that leads to the end is tried. */
	for (size_t start = code.size - MIN(code.size, THROW_MAX); start < code.size; start++) {
		struct x86_instruction insn;
		size_t at = start;

		while (x86_parse(is_32_bit ? X86_32 : X86_64, code.bytes + at, code.size - at,
				 &insn) &&
		       insn.flow == X86_NO_BRANCH &&
		       (at > start ||
			stack_move_of(&insn, code.bytes + at, is_32_bit) & LOADS_FROM_MEMORY))
			at += insn.size;
		if (at == code.size)
			return true;
	}
	return false;
}

bool jumps_into(struct region code, bool is_32_bit, uint64_t start, uint64_t end)
{
	struct x86_instruction insn;

	for (size_t at = 0; at < code.size && x86_parse(is_32_bit ? X86_32 : X86_64,
							code.bytes + at, code.size - at, &insn);) {
		at += insn.size;
		if ((insn.flow == X86_JUMP || insn.flow == X86_BRANCH) &&
		    code.address + at + insn.displacement - start < end - start)
			return true;
	}
	return false;
}
