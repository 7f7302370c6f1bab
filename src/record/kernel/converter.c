/* Keeps track of threads, and hands each event to the part that knows it. */
#include "src/record/kernel/converter.h"

#include "decoder/log/file.h"
#include "decoder/model/kernel.h"
#include "src/record/host/proc.h"

#include <libiberty/hashtab.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

/* Past this many, a name is defined anew at each use: markers can all differ. */
#define NAMES_KEPT_MAX (1 << 16)
#define TEXT_MAX 4096

struct kept_name {
	uint64_t place;
	const char *module;
	size_t size;
	char text[];
};

struct converter *converter_new(const struct kernel_plan *plan, struct kallsyms *kallsyms,
				struct perf_writer *writer)
{
	struct converter *converter = calloc(1, sizeof(*converter));

	if (!converter)
		return NULL;
	converter->plan = plan;
	converter->kallsyms = kallsyms;
	converter->writer = writer;
	converter->recorder_tid = getpid();
	converter->log = (struct log_writer){ KERNEL_LOG_ID, LOG_INTERLEAVES, &converter->page,
					      log_save_in_file, writer };
	return converter;
}

static void free_thread(struct kernel_thread *thread)
{
	if (!thread)
		return;
	vec_free(&thread->frames);
	vec_free(&thread->spans);
	vec_free(&thread->waits);
	free(thread);
}

void converter_free(struct converter *converter)
{
	size_t position = 0;

	if (!converter)
		return;
	for (void *thread; (thread = map_next(&converter->threads, &position));)
		free_thread(thread);
	map_free(&converter->threads);
	map_free(&converter->functions);
	map_free(&converter->names);
	map_free(&converter->section_names);
	vec_free(&converter->cpus);
	arena_free(&converter->arena);
	free(converter);
}

void converter_emit(struct converter *converter, const struct kernel_thread *thread,
		    struct log_branch branch)
{
	log_thread(&converter->log, thread->pid, thread->tid);
	log_branch(&converter->log, &branch);
}

uint64_t converter_name(struct converter *converter, const char *text, size_t size,
			const char *module)
{
	uint32_t hash = iterative_hash(text, size, 0);
	struct kept_name *kept = map_get(&converter->names, hash);
	char copy[TEXT_MAX + 1];
	uint64_t place;

	if (kept && kept->size == size && !memcmp(kept->text, text, size) &&
	    !strcmp(kept->module, module))
		return kept->place;
	snprintf(copy, sizeof(copy), "%.*s", (int)size, text);
	place = log_name(&converter->log, copy, module, NULL, 0);
	if (kept || converter->names.count == NAMES_KEPT_MAX)
		return place;
	kept = arena_alloc(&converter->arena, sizeof(*kept) + size);
	if (kept) {
		*kept = (struct kept_name){ place, module, size };
		memcpy(kept->text, text, size);
		(void)!map_put(&converter->names, hash, kept);
	}
	return place;
}

/* Replaces any thread that had the id before. */
static struct kernel_thread *add_thread(struct converter *converter, int32_t pid, int32_t tid)
{
	struct kernel_thread *thread = calloc(1, sizeof(*thread));

	converter->current = NULL;
	free_thread(map_remove(&converter->threads, (uint32_t)tid));
	if (!thread || !map_put(&converter->threads, (uint32_t)tid, thread)) {
		free(thread);
		return NULL;
	}
	*thread = (struct kernel_thread){ pid, tid };
	return thread;
}

bool converter_follow(struct converter *converter, int32_t pid, int32_t tid, bool from_exec)
{
	struct kernel_thread *thread = add_thread(converter, pid, tid);

	if (thread) {
		thread->followed = true;
		thread->muted = from_exec;
		thread->abi = syscall_abi_of(tid);
	}
	return thread;
}

/* The recorder learns the names of the program's threads by itself. */
static void name_thread(struct converter *converter, const struct kernel_thread *thread,
			const char *name, const struct kernel_event *event)
{
	struct perf_trailer who = { thread->pid, thread->tid, event->time, event->cpu };

	if (!thread->followed)
		perf_writer_comm(converter->writer, name, false, &who);
}

/* A thread that was there before the recording, or whose creation was lost. */
static struct kernel_thread *meet_thread(struct converter *converter, int32_t tid,
					 const struct kernel_event *event)
{
	struct kernel_thread *thread = add_thread(converter, tid < 0 ? 0 : tid, tid);
	char text[64];
	long pid;

	if (!thread)
		return NULL;
	thread->followed = !converter->plan->all_tasks;
	if (tid < 0) {
		snprintf(text, sizeof(text), "idle CPU %u", event->cpu);
		name_thread(converter, thread, text, event);
		return thread;
	}
	thread->abi = syscall_abi_of(tid);
	pid = proc_status(tid, "Tgid");
	if (pid > 0)
		thread->pid = (int32_t)pid;
	if (proc_read(text, sizeof(text), "/proc/%d/comm", tid))
		name_thread(converter, thread, text, event);
	return thread;
}

static bool take_new_task(struct converter *converter, const struct kernel_thread *parent,
			  const struct kernel_event *event)
{
	int32_t tid = (int32_t)event->first;
	bool is_thread = event->second & CLONE_THREAD;
	struct kernel_thread *child;

	if (tid == parent->tid)
		return true;
	child = add_thread(converter, is_thread ? parent->pid : tid, tid);
	if (!child)
		return false;
	child->followed = parent->followed;
	child->abi = parent->abi;
	name_thread(converter, child, event->data, event);
	for (size_t i = 0; !is_thread && i < parent->spans.count; i++)
		if (!vec_push(&child->spans, parent->spans.items[i]))
			return false;
	return true;
}

static void take_exec(struct converter *converter, struct kernel_thread *thread,
		      const struct kernel_event *event)
{
	struct kernel_thread *before = map_get(&converter->threads, (uint32_t)event->first);

	/* A thread that calls exec takes over the id of its process. */
	if (before && before != thread)
		frames_close(converter, before, 0, event->time, PTTRACE_NEVER_RETURNED);
	thread->muted = thread->exited = false;
	thread->in_exec = true;
	thread->spans.count = 0;
}

/* The recording says that a followed thread ends here, although the kernel has more to do. */
static void take_exit(struct converter *converter, struct kernel_thread *thread,
		      const struct kernel_event *event)
{
	if (!thread->followed)
		return;
	frames_close(converter, thread, 0, event->time, PTTRACE_NEVER_RETURNED);
	thread->muted = thread->exited = true;
}

/* Any thread may have run on the CPU while its events were lost. Of the whole system's threads,
 * only those with something open get a gap. */
static void take_loss(struct converter *converter, const struct kernel_event *event)
{
	struct log_branch gap = {
		.time = event->time ? event->time : event->first,
		.kind = BRANCH_GAP,
		.detail = GAP_EVENTS_LOST,
		.to = converter_name(converter, KERNEL_GAP_REASON, strlen(KERNEL_GAP_REASON), ""),
	};
	size_t position = 0;

	sections_forget(converter, event->cpu);
	for (struct kernel_thread *thread; (thread = map_next(&converter->threads, &position));) {
		/* The program's exec may be among what was lost. */
		thread->muted &= thread->exited;
		if (thread->muted || (!thread->followed && !thread->frames.count))
			continue;
		converter_emit(converter, thread, gap);
		thread->after_loss = true;
		thread->waits.count = 0;
		markers_lose(converter, thread, gap.time);
	}
}

/* NULL for a thread that is idle or not traced. */
static struct kernel_thread *traced(struct converter *converter, int32_t tid)
{
	struct kernel_thread *thread = tid ? map_get(&converter->threads, (uint32_t)tid) : NULL;

	return thread && !thread->muted ? thread : NULL;
}

static bool take_switch(struct converter *converter, const struct kernel_event *event)
{
	int32_t next = (int32_t)event->first;

	if (converter->plan->all_tasks && next && next != converter->recorder_tid &&
	    !map_get(&converter->threads, next) && !meet_thread(converter, next, event))
		return false;
	return sections_switch(converter, traced(converter, event->tid), traced(converter, next),
			       event);
}

static bool take_thread_event(struct converter *converter, struct kernel_thread *thread,
			      const struct kernel_event *event)
{
	switch (event->kind) {
	case EVENT_NEW_TASK:
		return take_new_task(converter, thread, event);
	case EVENT_RENAME:
		name_thread(converter, thread, event->data, event);
		return true;
	case EVENT_EXEC:
		take_exec(converter, thread, event);
		return true;
	case EVENT_EXIT:
		take_exit(converter, thread, event);
		return true;
	case EVENT_ENTER:
	case EVENT_RETURN:
	case EVENT_SYSCALL:
	case EVENT_SYSCALL_END:
		return thread->muted || frames_take(converter, thread, event);
	case EVENT_MARKER:
		return thread->muted || markers_take(converter, thread, event);
	default:
		return thread->muted || sections_take(converter, thread, event);
	}
}

/* The kernel's filter lets a few of these through from other threads, around wake-ups. */
static bool may_be_stray(const struct kernel_event *event)
{
	return event->kind >= EVENT_PREEMPT_OFF && event->kind <= EVENT_LOCK_TAKEN;
}

bool converter_take(void *context, const struct kernel_event *event)
{
	struct converter *converter = context;
	int32_t tid = event->tid ? event->tid : tid_of_cpu(event->cpu);
	struct kernel_thread *thread = converter->current;

	switch (event->kind) {
	case EVENT_LOST:
		take_loss(converter, event);
		return true;
	case EVENT_SWITCH:
		return take_switch(converter, event);
	case EVENT_IDLE:
		sections_forget(converter, event->cpu);
		return true;
	case EVENT_MODULE:
		/* It may lie where another did. Old names stay if the file cannot be read. */
		map_free(&converter->functions);
		map_free(&converter->section_names);
		kallsyms_load(converter->kallsyms);
		return true;
	default:
		break;
	}
	if (!thread || thread->tid != tid)
		thread = map_get(&converter->threads, (uint32_t)tid);
	if (!thread && (tid == converter->recorder_tid ||
			(!converter->plan->all_tasks && (tid < 0 || may_be_stray(event)))))
		return true;
	if (!thread)
		thread = meet_thread(converter, tid, event);
	converter->current = thread;
	return thread && take_thread_event(converter, thread, event);
}
