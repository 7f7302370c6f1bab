/* The function graph, and the system calls that stand in for it. */
#include "decoder/model/kernel.h"
#include "src/record/kernel/converter.h"

#include <inttypes.h>
#include <stdio.h>

struct kernel_function {
	uint64_t place;
	bool is_root;
};

static void describe(struct converter *converter, const struct kernel_event *event,
		     enum syscall_abi abi, struct kernel_function *function)
{
	const struct kernel_symbol *symbol = NULL;
	const char *syscall = syscall_name(abi, event->first);
	char name[512];

	if (event->kind == EVENT_ENTER)
		symbol = kallsyms_at(converter->kallsyms, event->first);
	if (symbol)
		snprintf(name, sizeof(name), "%s", symbol->name);
	else if (event->kind == EVENT_ENTER)
		snprintf(name, sizeof(name), "%#" PRIx64, event->first);
	else if (syscall)
		snprintf(name, sizeof(name), "sys_%s", syscall);
	else
		snprintf(name, sizeof(name), "sys_%" PRId64, (int64_t)event->first);
	function->place =
		log_name(&converter->log, name,
			 symbol && symbol->module ? symbol->module : KERNEL_MODULE, NULL, 0);
	function->is_root = event->kind == EVENT_SYSCALL
				    ? kernel_plan_has_syscall(converter->plan, syscall)
				    : kernel_plan_has_root(converter->plan, name);
}

static const struct kernel_function *
function_of(struct converter *converter, const struct kernel_event *event, enum syscall_abi abi)
{
	uint64_t key = event->kind == EVENT_SYSCALL ? event->first * ABI_COUNT + abi : event->first;
	struct kernel_function *function = map_get(&converter->functions, key);

	if (function)
		return function;
	function = arena_alloc(&converter->arena, sizeof(*function));
	if (!function || !map_put(&converter->functions, key, function))
		return NULL;
	describe(converter, event, abi, function);
	return function;
}

void frames_close(struct converter *converter, struct kernel_thread *thread, size_t kept,
		  uint64_t time, uint16_t notes)
{
	while (thread->frames.count > kept)
		if (thread->frames.items[--thread->frames.count].shown)
			converter_emit(
				converter, thread,
				(struct log_branch){ time, .notes = notes, .kind = BRANCH_CLOSE });
}

/* Only after a loss can depths be relied on: an interrupt that comes just before a return is
 * given the depth of the function that is still open. */
static void close_lost(struct converter *converter, struct kernel_thread *thread,
		       const struct kernel_event *event)
{
	size_t kept = thread->frames.count;

	while (kept && thread->frames.items[kept - 1].depth >= event->second)
		kept--;
	frames_close(converter, thread, kept, event->time,
		     thread->after_loss ? PTTRACE_LOST_IN_GAP : PTTRACE_UNCERTAIN);
	thread->after_loss = false;
}

static bool take_entry(struct converter *converter, struct kernel_thread *thread,
		       const struct kernel_event *event)
{
	const struct kernel_function *function = function_of(converter, event, thread->abi);
	struct kernel_frame frame = { event->first, event->second };
	uint32_t depth_max = converter->plan->depth;

	if (!function)
		return false;
	if (thread->after_loss || event->kind == EVENT_SYSCALL)
		close_lost(converter, thread, event);
	if (thread->frames.count)
		frame.level = thread->frames.items[thread->frames.count - 1].level;
	frame.level += frame.level || function->is_root;
	frame.shown = frame.level && (!depth_max || frame.level <= depth_max) && !event->rejected;
	if (frame.shown) {
		converter->frame_count++;
		converter_emit(converter, thread,
			       (struct log_branch){ event->time, .to = function->place,
						    .kind = BRANCH_OPEN, .detail = OPEN_KERNEL });
	}
	return vec_push(&thread->frames, frame);
}

static bool ends(const struct kernel_frame *frame, const struct kernel_event *event)
{
	/* rt_sigreturn ends as call number -1. */
	if (event->kind == EVENT_SYSCALL_END)
		return frame->function == event->first || event->first == UINT64_MAX;
	return frame->function == event->first && frame->depth == event->second;
}

/* A return whose entry was not seen is dropped. */
static void take_return(struct converter *converter, struct kernel_thread *thread,
			const struct kernel_event *event)
{
	size_t count = thread->frames.count;

	while (count && !ends(&thread->frames.items[count - 1], event))
		count--;
	if (!count)
		return;
	frames_close(converter, thread, count, event->time, PTTRACE_LOST_IN_GAP);
	frames_close(converter, thread, count - 1, event->time, 0);
}

/* However it began, an exec ends with the number that execve has in the new program's ABI. Nothing
 * else in the events tells the ABI. */
static bool take_end_of_exec(struct converter *converter, struct kernel_thread *thread,
			     const struct kernel_event *event)
{
	bool is_due = thread->in_exec && event->kind == EVENT_SYSCALL_END;

	thread->in_exec = false;
	for (enum syscall_abi abi = 0; is_due && abi < ABI_COUNT; abi++) {
		if (event->first == (uint64_t)syscall_number(abi, "execve")) {
			thread->abi = abi;
			frames_close(converter, thread, 0, event->time, 0);
			return true;
		}
	}
	return false;
}

bool frames_take(struct converter *converter, struct kernel_thread *thread,
		 const struct kernel_event *event)
{
	if (take_end_of_exec(converter, thread, event))
		return true;
	if (event->kind == EVENT_ENTER || event->kind == EVENT_SYSCALL)
		return take_entry(converter, thread, event);
	take_return(converter, thread, event);
	return true;
}
