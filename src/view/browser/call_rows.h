/* One thread's calls in order of time, as rows that fold. A row is named by the position of its
 * first event. Only the rows that are looked at are decoded. */
#pragma once

#include "src/view/browser/screen.h"

/* A call; or a gap, a marker or a wait, whose two events are the same one. */
struct call_row {
	uint64_t first, last; /* positions */
	struct pttrace_event enter, leave;
	struct call_row *caller; /* NULL until it is asked for */
	bool is_unfinished;      /* its end has not been read; @last is the thread's end so far */
	bool has_source_line;    /* the debug information for its call site has been read */
};

struct call_rows {
	struct event_index *index;
	uint32_t thread;
	struct arena arena;
	struct map known; /* by both positions */

	/* The user's choices come first. Otherwise a call is open if it contains @revealed. */
	struct map opened, closed;
	uint64_t revealed;
	bool all_open;
	struct call_row parent; /* the call whose callees were last folded or unfolded together */
	bool callees_open;
};

void call_rows_free(struct call_rows *rows);

/* Forgets the rows if there are many, which ends the life of all pointers to them. */
void call_rows_trim(struct call_rows *rows);

/* The row that has an event at @position. */
enum progress call_rows_get(struct call_rows *rows, uint64_t position, struct call_row **row);

/* These replace *@row. The second goes by @direction, 1 or -1. */
enum progress call_rows_caller(struct call_rows *rows, struct call_row **row);
enum progress call_rows_sibling(struct call_rows *rows, struct call_row **row, int direction);

/* As in struct screen_type. */
enum progress call_rows_step(struct call_rows *rows, row_id *row, int direction, bool into_folded);

static inline bool call_row_can_fold(const struct call_row *row)
{
	return row->last > row->first + 1;
}

bool call_rows_is_open(const struct call_rows *rows, const struct call_row *row);
void call_rows_fold(struct call_rows *rows, uint64_t position, bool is_open);
void call_rows_fold_callees(struct call_rows *rows, const struct call_row *row, bool is_open);
void call_rows_fold_all(struct call_rows *rows, bool is_open);

/* Opens all the callers of the row at @position. */
void call_rows_reveal(struct call_rows *rows, uint64_t position);
