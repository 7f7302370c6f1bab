/* The trace does not show a signal. But a thread that stops at one place and resumes at the start
 * of a function is running a handler. */
#include "decoder/stack/thread.h"

#include <string.h>

/* A transaction seldom outlives more callers than this. */
enum {
	TRANSACTION_FRAMES_MAX = 32
};

void on_stop(struct thread *thread, const struct branch *branch)
{
	thread->is_stopped = true;
	thread->stopped_at = branch->from;
	thread->stop_kind = branch->detail;
	thread->stop_time = thread->now;
}

void on_signal(struct thread *thread, const place_t *handler, const place_t *interrupted)
{
	struct frame frame = frame_at(thread, handler);

	frame.ret = interrupted;
	frame.notes = PTTRACE_SIGNAL;
	frame.flags |= FRAME_SIGNAL;
	open_frame(thread, frame);
}

static void resume_from_untraced(struct thread *thread, const place_t *to)
{
	if (to == top_of(thread)->ret)
		close_frames(thread, top_base(thread), 0);
	else if (to->flags & PLACE_ENTRY || (may_be_entry(to) && !is_running_at(thread, to)))
		enter_unseen(thread, to);
	else if (!is_running_at(thread, to))
		arrive_at(thread, to, ARRIVAL_JUMP);
}

/* Where a system call is restarted or an int instruction is over, the address differs a little. */
static bool is_near(const place_t *stopped_at, const place_t *to)
{
	enum {
		INSTRUCTION_MAX = 2
	};

	return to->address - stopped_at->address + INSTRUCTION_MAX <= 2 * INSTRUCTION_MAX;
}

static bool goes_on(const place_t *stopped_at, const place_t *to)
{
	if (!stopped_at || stopped_at->function->module != to->function->module)
		return false;
	if (is_near(stopped_at, to))
		return to == stopped_at || !(to->flags & PLACE_ENTRY) ||
		       to->function == stopped_at->function;
	return to->function == stopped_at->function && !may_be_entry(to);
}

/* Only a return from a handler can take a thread to the middle of other code. So it ran unseen,
 * as on a CPU whose tracing was switched on later. */
static bool ran_unseen(const struct thread *thread, const place_t *to)
{
	return thread->is_stopped &&
	       (thread->stop_kind == STOP_INTERRUPT || thread->stop_kind == STOP_SYSCALL) &&
	       thread->stopped_at && !is_near(thread->stopped_at, to) && !may_be_entry(to) &&
	       !(top_of(thread)->flags & FRAME_RESTORER);
}

static void resume_after_hole(struct thread *thread, const place_t *to)
{
	const place_t *reason = place_printf(thread->builder->places, "trace missing");

	if (!reason) {
		thread->builder->failed = true;
		return;
	}
	on_gap(thread, &(struct branch){ .to = reason, .detail = GAP_LOST });
	thread->gap_start = thread->stop_time;
	recover(thread, to);
}

bool can_resume_at(const struct thread *thread, const place_t *to)
{
	return thread->is_stopped && !ran_unseen(thread, to);
}

/* Whether the restorer has made its system call. 32-bit code uses int, which looks like an
 * interrupt. */
static bool has_restored(const struct thread *thread, const place_t *to)
{
	return thread->stop_kind == STOP_SYSCALL ||
	       (!goes_on(thread->stopped_at, to) && !may_be_entry(to));
}

void on_resume(struct thread *thread, const place_t *to)
{
	const place_t *stopped_at = thread->stopped_at;
	const struct frame *top = top_of(thread);

	thread->sees_all = true;
	if (ran_unseen(thread, to)) {
		resume_after_hole(thread, to);
		return;
	}
	if (top->flags & FRAME_RESTORER && has_restored(thread, to)) {
		stopped_at = top->ret;
		thread->frames.count--;
	}
	if (thread->stop_kind == STOP_FILTERED)
		resume_from_untraced(thread, to);
	else if (goes_on(stopped_at, to))
		return;
	else if (thread->stop_kind == STOP_FAR)
		on_jump(thread, &(struct branch){ .from = stopped_at,
						  .to = to,
						  .kind = BRANCH_JUMP_INDIRECT });
	else if (may_be_entry(to))
		on_signal(thread, to, stopped_at);
	else if (!is_running_at(thread, to))
		arrive_at(thread, to, ARRIVAL_JUMP);
}

void on_transaction(struct thread *thread)
{
	size_t count = thread->frames.count;
	size_t kept = count < TRANSACTION_FRAMES_MAX ? count : TRANSACTION_FRAMES_MAX;

	if (!vec_reserve(&thread->transaction, kept)) {
		thread->builder->failed = true;
		return;
	}
	thread->transaction_base = count - kept;
	thread->transaction.count = kept;
	memcpy(thread->transaction.items, top_of(thread) + 1 - kept, kept * sizeof(struct frame));
}

/* An abort undoes returns as well as calls. */
void on_abort(struct thread *thread, const place_t *to)
{
	const struct frame *saved = thread->transaction.items;
	size_t base = thread->transaction_base, count = thread->transaction.count, same = 0;

	thread->transaction.count = 0;
	if (!count || thread->frames.count < base) {
		if (to && !is_running_at(thread, to))
			arrive_at(thread, to, ARRIVAL_JUMP);
		return;
	}
	while (same < count && base + same < thread->frames.count &&
	       saved[same].start == thread->frames.items[base + same].start &&
	       same_frames(&saved[same], &thread->frames.items[base + same]))
		same++;
	close_frames(thread, base + same, PTTRACE_UNWOUND);
	reopen_frames(thread, saved + same, count - same, PTTRACE_RESUMED);
}
