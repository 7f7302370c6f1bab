/* Compares the text of `pttrace tree -f tid` with a program's own report of its calls, whose form
 * fixtures/cases/report.h gives. */
#pragma once

enum leniency {
	ANY_NOTES = 1 << 0, /* the report does not list those that are not checked frame by frame */
	ANY_GAPS = 1 << 1,
	UNKNOWN_CALLERS = 1 << 2, /* a frame that was entered earlier may lack them */
};

/* The first difference, or NULL. A tree must be well formed, even beside an empty report. */
const char *compare_tree(const char *tree, const char *report, unsigned leniency);
