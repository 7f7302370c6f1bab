/* Compares the output that a page shows with the real one. */
#pragma once

#include <stdbool.h>

/* Whether @shown is a run of lines from @output. Spacing is free, a line "..." stands for any
 * lines, and these stand for any of their kind: times, sizes, percentages, addresses, and the ids
 * 4242 to 4249. Other numbers, such as counts and line numbers, must be the same. */
bool output_matches(const char *shown, const char *output);
