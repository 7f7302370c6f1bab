/* Prints events as a tree; other views use it for subtrees. */
#pragma once

#include "src/view/names.h"

enum tree_field {
	FIELD_DURATION,
	FIELD_PID,
	FIELD_TID,
	FIELD_TIME,
	FIELD_ELAPSED,
	FIELD_DELTA,
	FIELD_DEPTH,
	FIELD_TASK,
	FIELD_MODULE,
	FIELD_COUNT,
};

#define TREE_FIELDS (BIT(FIELD_DURATION) | BIT(FIELD_TID)) /* the default ones */

struct tree_thread {
	const struct pttrace_thread *thread;
	const struct label *columns; /* the ids, and the bar where nothing else comes before it */
	const struct label *task;
	struct pttrace_event held; /* an enter event that may turn out to be a leaf */
	bool holding;
	uint32_t margin;
	uint64_t last_time;
};

struct tree {
	struct view *view;
	unsigned fields;
	bool simple; /* no colour, and no column but the duration and the ids */
	bool keeps_endings;
	bool off_cpu;
	uint32_t added_depth; /* levels in the events' depths that are only indentation */
	uint64_t repeats;     /* how many events the line stands for; 0 if just itself */
	struct labels calls, names, modules, definitions;
	struct site_labels sites;
	VEC(const struct label *) endings; /* of lines, after the indentation; see ending_index() */
	VEC(struct tree_thread) threads;
};

/* @defaults has a bit for each field that is shown unless the options say otherwise. */
void tree_open(struct tree *tree, struct view *view, unsigned defaults);
void tree_close(struct tree *tree);

void tree_print(struct tree *tree, const struct pttrace_batch *batch);

/* Prints one event, or both ends of a call, as one line that stands for @count of them. */
void tree_print_line(struct tree *tree, const struct pttrace_batch *batch, uint64_t count);

void tree_print_header(struct tree *tree);

/* Begins a line of the caller's own, with the columns and depth of @event. */
char *tree_begin_line(struct tree *tree, const struct pttrace_thread *thread,
		      const struct pttrace_event *event, bool with_duration);
