/* Where one function ends and the next begins, for engines that look at code while the program
 * waits. This makes no functions and no names. */
#pragma once

#include "support/vec.h"
#include "symbolize/symbolizer.h"

struct code_range {
	uint64_t start, end;
	uint64_t entry;   /* of its function: the same for a function and its .cold parts */
	uint16_t flags;   /* of enum function_flag, only FUNCTION_PLT and FUNCTION_UNBOUNDED */
	uint16_t choices; /* 0, until selection_mark() fills in its enum choice bits */
	/* In a function's first range: the patterns of -A and of -R that count, from 1; or 0. */
	uint16_t arguments_pattern, result_pattern;
};

typedef VEC(struct code_range) range_list;

/* Fills an empty list with ranges that cover all of the module's code, in address order. They
 * divide it as module_function_at() does, except that a nameless thunk stays part of the
 * FUNCTION_UNBOUNDED code around it. False if memory ran out. */
bool module_ranges(struct module *module, range_list *ranges);

/* NULL if none holds @address. */
struct code_range *range_at(const range_list *ranges, uint64_t address);
