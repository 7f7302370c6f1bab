/* Turns one thread's probe hits into the branches of an event log. */
#pragma once

#include "decoder/log/writer.h"
#include "src/record/engines/uprobe/fetch.h"

struct hit {
	const struct probe *probe;
	uint64_t time, ip, sp;
	uint64_t return_address; /* at an entry, a return or a jump */
	uint64_t return_code;    /* at an entry: the first bytes there */
	uint64_t value;          /* the flags, or an indirect branch's target */
	struct cursor fetched;   /* the fields for values */
};

/* A tail jump into a library, whose return no probe will see. */
struct unwatched {
	uint64_t sp, return_address;
	uint64_t callback_sp; /* of the callback that is running, or 0 */
	bool calls_back;
};

struct thread_log {
	struct log_writer log;
	const placement_list *placements;
	bool partial; /* some functions were left out */
	bool sparse;  /* most were, so the next hit may be long in coming */

	struct map pending; /* frames left for code without probes, by stack pointer */
	struct map names;
	VEC(struct unwatched) unwatched;
	uint64_t time, ip;                 /* of the last hit */
	uint64_t returned_sp, returned_to; /* if the last branch was a return */
	struct log_branch last_jump;       /* to a probed function, until that is entered */
	uint64_t retry_ip, retry_sp;
	bool started;       /* a branch was written since the start or the last gap */
	uint64_t origin;    /* until then: the place that a return would come from */
	uint64_t base_sp;   /* of the outermost function that a library called, or 0 */
	bool may_be_ending; /* the library may have unwound that since the last hit */
	uint64_t calls;
	bool out_of_memory;
};

static inline struct thread_log
thread_log_make(struct log_writer log, const placement_list *placements, bool partial, bool sparse)
{
	return (struct thread_log){ log, placements, partial, sparse };
}

void thread_log_hit(struct thread_log *thread_log, const struct hit *hit);

void thread_log_gap(struct thread_log *thread_log, uint64_t time, const char *reason);

/* The instruction at @ip faulted. If a handler lets it run again, its probe fires again. */
void thread_log_fault(struct thread_log *thread_log, uint64_t ip, uint64_t sp);

/* The thread ends of its own accord, so whatever was to return has done so. */
void thread_log_end(struct thread_log *thread_log, uint64_t time);

/* A forked child returns from the calls that its parent had open. */
void thread_log_inherit(struct thread_log *child, const struct thread_log *parent);

/* Forgets all open calls, as at exec, and frees their memory. */
void thread_log_reset(struct thread_log *thread_log);
