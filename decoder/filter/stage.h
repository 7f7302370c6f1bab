/* The filter is a chain of stages. Each takes balanced events and gives balanced events, with
 * depths from 0. A stage that no option asks for is not in the chain. */
#pragma once

#include "decoder/filter/filter.h"
#include "support/error.h"

typedef VEC(struct pttrace_event) event_list;

struct complaints {
	struct arena arena;
	VEC(const char *) messages;
};

/* Adds a message; it is left out if memory ran out. */
#define complain(complaints, ...)                                                                  \
	complaints_add(complaints, arena_printf(&(complaints)->arena, __VA_ARGS__))
void complaints_add(struct complaints *complaints, const char *message);

/* What stages are made from. All of it outlives them. */
struct stage_context {
	const struct recording *recording;
	const struct pttrace_options *options;
	uint64_t start_time;
	struct scope *scope; /* NULL where nothing is folded */
};

/* The first member of each stage's own struct. */
struct stage {
	const struct stage_type *type;
	const struct stage_context *context;
};

/* What a stage would do with whole calls that a thread makes next. */
enum stage_answer {
	STAGE_NEEDS_THEM,  /* they may change the thread's state */
	STAGE_JUDGES_THEM, /* by no more than its position */
	STAGE_DROPS_THEM,
};

struct stage_type {
	size_t size, thread_size; /* both kinds of state start as zeros */
	/* A thread's state begins with a VEC of items of this size, and owns nothing else. */
	size_t item_size;

	/* A stage has one of these two. */
	bool (*wanted)(const struct pttrace_options *options);
	bool (*needed)(const struct recording *recording);
	/* Optional. Returns 0 or -1. */
	int (*start)(struct stage *stage, struct pttrace_error *error);
	/* Appends to @out, which is empty and has room for the batch. False if memory ran out. */
	bool (*apply)(struct stage *stage, void *thread, const struct pttrace_batch *batch,
		      event_list *out);
	/* Both or neither; see filter_first_held() and filter_catch_up(). */
	uint64_t (*first_held)(const struct stage *stage, const void *thread);
	bool (*catch_up)(struct stage *stage, void *thread, uint64_t now, event_list *out);
	/* Optional, for filtering on workers; see filter_position(). @start_at sets up a thread of
	 * another stage, and returns false if memory ran out. @absorb learns what that stage has.
	 */
	enum stage_answer (*position)(const struct stage *stage, const void *thread, uint64_t start,
				      uint64_t end, struct stage_position *position);
	bool (*start_at)(void *thread, struct stage_position position);
	void (*absorb)(struct stage *stage, const struct stage *other);
	/* After the last batch. @emptied says that frames went in and none came out. */
	void (*review)(struct stage *stage, bool emptied, struct complaints *complaints);
	void (*free)(struct stage *stage); /* optional; frees what the stage points to */
};

extern const struct stage_type python_stage, scope_stage, inline_stage, name_stage, duration_stage,
	range_stage;
