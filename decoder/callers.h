/* The open frames of each thread, as the filter lets them through. */
#pragma once

#include "support/vec.h"

#include <pttrace/pttrace.h>

/* Enter events, outermost first. */
typedef VEC(struct pttrace_event) caller_list;

struct callers {
	caller_list frames;
	bool reached_time; /* that pttrace_seek_time() was given */
};

/* By the thread's index. All zeros is an empty one. */
typedef VEC(struct callers) thread_callers;

void callers_free(thread_callers *all);

/* NULL if memory ran out. */
struct callers *callers_of(thread_callers *all, const struct pttrace_thread *thread);

/* Both return false if memory ran out. */

bool callers_follow(struct callers *callers, const struct pttrace_event *events, size_t count);

/* The same, but takes the events before @time out of @batch. Where the thread first reaches that
 * time, the batch then begins with the open frames, and lies in @scratch. */
bool callers_follow_from(struct callers *callers, uint64_t time, struct pttrace_batch *batch,
			 caller_list *scratch);
