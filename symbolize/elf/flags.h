/* Recognizes the functions that the stack builder treats in a way of their own. */
#pragma once

#include "symbolize/elf/function_flag.h"
#include "symbolize/elf/symbols.h"

/* The enum function_flag bits that the first @length bytes of @name imply. */
uint32_t flags_of_name(const char *name, size_t length);

/* Those of a function with these names, which may be none, and this code. */
uint32_t flags_of_function(struct aliases names, struct region code, bool is_32_bit);

/* The same for a function at the start of @code, where only padding can show its end. */
uint32_t flags_of_unbounded(struct region code, bool is_32_bit);

/* Whether the last few instructions load a saved stack pointer, as before a jump that throws. */
bool ends_with_stack_load(struct region code, bool is_32_bit);

/* The first retpoline or return thunk in @code; no bytes if there is none. */
struct region find_thunk(struct region code);

/* Whether @code has a direct jump to an address in start <= address < end. */
bool jumps_into(struct region code, bool is_32_bit, uint64_t start, uint64_t end);
