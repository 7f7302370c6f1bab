/* Keeps track of threads, and hands each event to the part that knows it. */
#include "src/record/kernel/translator.h"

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

struct translator *translator_new(const struct kernel_plan *plan, struct kallsyms *kallsyms,
				  struct perf_writer *writer)
{
	struct translator *translator = calloc(1, sizeof(*translator));

	if (!translator)
		return NULL;
	translator->plan = plan;
	translator->kallsyms = kallsyms;
	translator->writer = writer;
	translator->recorder_tid = getpid();
	translator->log = (struct log_writer){ KERNEL_LOG_ID, LOG_INTERLEAVES, &translator->page,
					       log_save_in_file, writer };
	return translator;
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

void translator_free(struct translator *translator)
{
	size_t position = 0;

	if (!translator)
		return;
	for (void *thread; (thread = map_next(&translator->threads, &position));)
		free_thread(thread);
	map_free(&translator->threads);
	map_free(&translator->functions);
	map_free(&translator->names);
	map_free(&translator->section_names);
	vec_free(&translator->cpus);
	arena_free(&translator->arena);
	free(translator);
}

void translator_emit(struct translator *translator, const struct kernel_thread *thread,
		     struct log_branch branch)
{
	log_thread(&translator->log, thread->pid, thread->tid);
	log_branch(&translator->log, &branch);
}

uint64_t translator_name(struct translator *translator, const char *text, size_t size,
			 const char *module)
{
	uint32_t hash = iterative_hash(text, size, 0);
	struct kept_name *kept = map_get(&translator->names, hash);
	char copy[TEXT_MAX + 1];
	uint64_t place;

	if (kept && kept->size == size && !memcmp(kept->text, text, size) &&
	    !strcmp(kept->module, module))
		return kept->place;
	snprintf(copy, sizeof(copy), "%.*s", (int)size, text);
	place = log_name(&translator->log, copy, module, NULL, 0);
	if (kept || translator->names.count == NAMES_KEPT_MAX)
		return place;
	kept = arena_alloc(&translator->arena, sizeof(*kept) + size);
	if (kept) {
		*kept = (struct kept_name){ place, module, size };
		memcpy(kept->text, text, size);
		(void)!map_put(&translator->names, hash, kept);
	}
	return place;
}

/* Replaces any thread that had the id before. */
static struct kernel_thread *add_thread(struct translator *translator, int32_t pid, int32_t tid)
{
	struct kernel_thread *thread = calloc(1, sizeof(*thread));

	translator->current = NULL;
	free_thread(map_remove(&translator->threads, (uint32_t)tid));
	if (!thread || !map_put(&translator->threads, (uint32_t)tid, thread)) {
		free(thread);
		return NULL;
	}
	*thread = (struct kernel_thread){ pid, tid };
	return thread;
}

bool translator_follow(struct translator *translator, int32_t pid, int32_t tid, bool from_exec)
{
	struct kernel_thread *thread = add_thread(translator, pid, tid);

	if (thread) {
		thread->followed = true;
		thread->muted = from_exec;
	}
	return thread;
}

/* The recorder learns the names of the program's threads by itself. */
static void name_thread(struct translator *translator, const struct kernel_thread *thread,
			const char *name, const struct kernel_event *event)
{
	struct perf_trailer who = { thread->pid, thread->tid, event->time, event->cpu };

	if (!thread->followed)
		perf_writer_comm(translator->writer, name, false, &who);
}

/* A thread that was there before the recording, or whose creation was lost. */
static struct kernel_thread *meet_thread(struct translator *translator, int32_t tid,
					 const struct kernel_event *event)
{
	struct kernel_thread *thread = add_thread(translator, tid < 0 ? 0 : tid, tid);
	char text[64];
	long pid;

	if (!thread)
		return NULL;
	thread->followed = !translator->plan->all_tasks;
	if (tid < 0) {
		snprintf(text, sizeof(text), "idle CPU %u", event->cpu);
		name_thread(translator, thread, text, event);
		return thread;
	}
	pid = proc_status(tid, "Tgid");
	if (pid > 0)
		thread->pid = (int32_t)pid;
	if (proc_read(text, sizeof(text), "/proc/%d/comm", tid))
		name_thread(translator, thread, text, event);
	return thread;
}

static bool take_new_task(struct translator *translator, const struct kernel_thread *parent,
			  const struct kernel_event *event)
{
	int32_t tid = (int32_t)event->first;
	bool is_thread = event->second & CLONE_THREAD;
	struct kernel_thread *child;

	if (tid == parent->tid)
		return true;
	child = add_thread(translator, is_thread ? parent->pid : tid, tid);
	if (!child)
		return false;
	child->followed = parent->followed;
	name_thread(translator, child, event->data, event);
	for (size_t i = 0; !is_thread && i < parent->spans.count; i++)
		if (!vec_push(&child->spans, parent->spans.items[i]))
			return false;
	return true;
}

static void take_exec(struct translator *translator, struct kernel_thread *thread,
		      const struct kernel_event *event)
{
	struct kernel_thread *before = map_get(&translator->threads, (uint32_t)event->first);

	/* A thread that calls exec takes over the id of its process. */
	if (before && before != thread)
		frames_close(translator, before, 0, event->time, PTTRACE_NEVER_RETURNED);
	thread->muted = thread->exited = false;
	thread->spans.count = 0;
}

/* The recording says that a followed thread ends here, although the kernel has more to do. */
static void take_exit(struct translator *translator, struct kernel_thread *thread,
		      const struct kernel_event *event)
{
	if (!thread->followed)
		return;
	frames_close(translator, thread, 0, event->time, PTTRACE_NEVER_RETURNED);
	thread->muted = thread->exited = true;
}

/* Any thread may have run on the CPU while its events were lost. Of the whole system's threads,
 * only those with something open get a gap. */
static void take_loss(struct translator *translator, const struct kernel_event *event)
{
	struct log_branch gap = {
		.time = event->time ? event->time : event->first,
		.kind = BRANCH_GAP,
		.detail = GAP_EVENTS_LOST,
		.to = translator_name(translator, KERNEL_GAP_REASON, strlen(KERNEL_GAP_REASON), ""),
	};
	size_t position = 0;

	sections_forget(translator, event->cpu);
	for (struct kernel_thread *thread; (thread = map_next(&translator->threads, &position));) {
		/* The program's exec may be among what was lost. */
		thread->muted &= thread->exited;
		if (thread->muted || (!thread->followed && !thread->frames.count))
			continue;
		translator_emit(translator, thread, gap);
		thread->after_loss = true;
		thread->waits.count = 0;
		markers_lose(translator, thread, gap.time);
	}
}

/* NULL for a thread that is idle or not traced. */
static struct kernel_thread *traced(struct translator *translator, int32_t tid)
{
	struct kernel_thread *thread = tid ? map_get(&translator->threads, (uint32_t)tid) : NULL;

	return thread && !thread->muted ? thread : NULL;
}

static bool take_switch(struct translator *translator, const struct kernel_event *event)
{
	int32_t next = (int32_t)event->first;

	if (translator->plan->all_tasks && next && next != translator->recorder_tid &&
	    !map_get(&translator->threads, next) && !meet_thread(translator, next, event))
		return false;
	return sections_switch(translator, traced(translator, event->tid), traced(translator, next),
			       event);
}

static bool take_thread_event(struct translator *translator, struct kernel_thread *thread,
			      const struct kernel_event *event)
{
	switch (event->kind) {
	case EVENT_NEW_TASK:
		return take_new_task(translator, thread, event);
	case EVENT_RENAME:
		name_thread(translator, thread, event->data, event);
		return true;
	case EVENT_EXEC:
		take_exec(translator, thread, event);
		return true;
	case EVENT_EXIT:
		take_exit(translator, thread, event);
		return true;
	case EVENT_ENTER:
	case EVENT_RETURN:
	case EVENT_SYSCALL:
	case EVENT_SYSCALL_END:
		return thread->muted || frames_take(translator, thread, event);
	case EVENT_MARKER:
		return thread->muted || markers_take(translator, thread, event);
	default:
		return thread->muted || sections_take(translator, thread, event);
	}
}

/* The kernel's filter lets a few of these through from other threads, around wake-ups. */
static bool may_be_stray(const struct kernel_event *event)
{
	return event->kind >= EVENT_PREEMPT_OFF && event->kind <= EVENT_LOCK_TAKEN;
}

bool translator_take(void *context, const struct kernel_event *event)
{
	struct translator *translator = context;
	int32_t tid = event->tid ? event->tid : tid_of_cpu(event->cpu);
	struct kernel_thread *thread = translator->current;

	switch (event->kind) {
	case EVENT_LOST:
		take_loss(translator, event);
		return true;
	case EVENT_SWITCH:
		return take_switch(translator, event);
	case EVENT_IDLE:
		sections_forget(translator, event->cpu);
		return true;
	case EVENT_MODULE:
		/* It may lie where another did. Old names stay if the file cannot be read. */
		map_free(&translator->functions);
		map_free(&translator->section_names);
		kallsyms_load(translator->kallsyms);
		return true;
	default:
		break;
	}
	if (!thread || thread->tid != tid)
		thread = map_get(&translator->threads, (uint32_t)tid);
	if (!thread && (tid == translator->recorder_tid ||
			(!translator->plan->all_tasks && (tid < 0 || may_be_stray(event)))))
		return true;
	if (!thread)
		thread = meet_thread(translator, tid, event);
	translator->current = thread;
	return thread && take_thread_event(translator, thread, event);
}
