#include "decoder/model/tasks.h"

#include "decoder/model/limits.h"
#include "support/error.h"
#include "support/sorted.h"

struct task {
	struct thread_life life;
	const char *name;
	uint64_t left_cpu;       /* 0 while it runs */
	uint64_t entered_cpu;    /* 0 unless it is known to run */
	uint64_t filtered_until; /* see SIDEBAND_LATE_FILTER; in a process's first thread */
	int32_t unfiltered_tid;
	uint64_t gap_until; /* it has a gap for the late filter of that time */
	int32_t last_cpu;
	uint64_t exit_time;
	bool ended, is_preempted;
	struct task *sibling; /* a list of the process's threads, from its first one */
};

struct birth {
	uint64_t time;
	struct task *thread;
};

/* The threads that had one id, oldest first. */
typedef VEC(struct birth) thread_list;

struct slice {
	uint64_t from, arrived;
	int32_t pid, tid;
};

struct cpu {
	SPILL(struct slice) slices; /* the first is from 0 */
	bool is_shared;
	uint64_t vacated; /* when the last slice's thread left; 0 while it runs */
};

struct tasks {
	struct map threads; /* a thread_list for each id */
	size_t thread_count;
	VEC(struct cpu) cpus;
	uint64_t loss_until, toggle_until;
};

static thread_list *lives_of(const struct tasks *tasks, int32_t tid)
{
	return tasks ? map_get(&tasks->threads, (uint32_t)tid) : NULL;
}

/* The latest with this id. */
static struct task *find_thread(const struct tasks *tasks, int32_t tid)
{
	const thread_list *lives = lives_of(tasks, tid);

	return lives ? lives->items[lives->count - 1].thread : NULL;
}

static struct task *add_thread(struct recording *recording, struct thread_life life)
{
	struct tasks *tasks = recording->tasks;
	struct task *thread = arena_alloc(&recording->arena, sizeof(*thread));
	struct task *first = life.pid == life.tid ? NULL : find_thread(tasks, life.pid);
	thread_list *lives = lives_of(tasks, life.tid);

	if (!lives)
		lives = arena_alloc(&recording->arena, sizeof(*lives));
	if (!thread || !lives || !map_put(&tasks->threads, (uint32_t)life.tid, lives) ||
	    !vec_push(lives, (struct birth){ life.born, thread }))
		return NULL;
	*thread = (struct task){ life, "" };
	if (first) {
		thread->sibling = first->sibling;
		first->sibling = thread;
	}
	tasks->thread_count++;
	return thread;
}

static struct task *thread_of(struct recording *recording, const struct sideband *record)
{
	struct task *thread = find_thread(recording->tasks, record->tid);
	struct thread_life life = { record->pid, record->tid, 0 };

	if (record->kind == SIDEBAND_FORK)
		life.born = record->time;
	else if (thread)
		return thread;
	return add_thread(recording, life);
}

static bool add_event(struct recording *recording, const struct task *thread, uint64_t time,
		      enum task_change change, int64_t value)
{
	struct task_event event = { time, value, thread->life.pid, thread->life.tid, change };

	/* Without timing, nothing says where in the trace it belongs. */
	return !recording->timed || !time || spill_push(&recording->task_events, event);
}

static bool replay_fork(struct recording *recording, struct task *thread,
			const struct sideband *record)
{
	const struct task *known = find_thread(recording->tasks, record->parent.tid);
	struct task parent = { .life = { record->parent.pid, record->parent.tid } };

	if (known)
		thread->name = known->name;
	if (record->pid == record->parent.pid)
		return record->tid == record->pid ||
		       add_event(recording, thread, record->time, TASK_START, 0);
	known = find_thread(recording->tasks, record->parent.pid);
	thread->filtered_until = known ? known->filtered_until : 0;
	return spaces_fork(recording->spaces, record->parent.pid, record->pid, record->time) &&
	       add_event(recording, &parent, record->time, TASK_FORK, record->pid);
}

/* Whichever thread calls exec takes over the process's id, and its own ends without a record. */
static bool replay_exec(struct recording *recording, struct task *thread, uint64_t time)
{
	struct space_view before = spaces_view(recording->spaces, thread->life.pid, time);
	/* Where tracing begins at this exec, its first timestamp is earlier than the record's. */
	bool is_first = time && !thread->sibling && !space_mapping(&before, 0);
	uint64_t start = is_first ? thread->life.born + 1 : time;

	for (struct task *other = thread->sibling; other; other = other->sibling) {
		if (!other->ended && !add_event(recording, other, time, TASK_EXEC, 0))
			return false;
		other->ended = true;
	}
	thread->sibling = NULL;
	thread->ended = false;
	thread->left_cpu = 0;
	return spaces_exec(recording->spaces, thread->life.pid, time) &&
	       add_event(recording, thread, start, TASK_EXEC, 0);
}

/* Since its last switch, it may have run on the CPU whose records are missing. */
static bool mark_lost_records(struct recording *recording, const struct task *thread, uint64_t time)
{
	uint64_t since = thread->left_cpu ? thread->left_cpu : thread->entered_cpu;

	if (!since && recording->tasks->loss_until)
		since = thread->life.born;
	if (!since || since > recording->tasks->loss_until || thread->life.tid <= 0)
		return true;
	return add_event(recording, thread, thread->left_cpu ? since + (time - since) / 2 : time,
			 TASK_UNTRACED, UNTRACED_LOST_RECORDS);
}

static bool mark_late_filter(struct recording *recording, struct task *thread, uint64_t time)
{
	const struct task *first = find_thread(recording->tasks, thread->life.pid);

	if (!first || time >= first->filtered_until || thread->life.tid == first->unfiltered_tid ||
	    time < thread->gap_until)
		return true;
	thread->gap_until = first->filtered_until;
	return add_event(recording, thread, time, TASK_UNTRACED, UNTRACED_LATE_FILTER);
}

static bool replay_late_filter(struct recording *recording, const struct sideband *record)
{
	struct task *first = find_thread(recording->tasks, record->pid);
	bool is_further;

	if (!first)
		return true;
	is_further = record->time < first->filtered_until;
	first->unfiltered_tid =
		is_further && first->unfiltered_tid != record->tid ? -1 : record->tid;
	first->filtered_until = record->until;
	for (struct task *thread = first; thread; thread = thread->sibling)
		if (!thread->ended && !thread->left_cpu &&
		    !mark_late_filter(recording, thread, record->time))
			return false;
	return true;
}

static bool replay_switch_in(struct recording *recording, struct task *thread,
			     const struct sideband *record)
{
	uint64_t since = thread->left_cpu, time = record->time;

	if (!mark_lost_records(recording, thread, time) ||
	    !mark_late_filter(recording, thread, time))
		return false;
	thread->left_cpu = 0;
	thread->entered_cpu = time;
	/* One of the two CPUs may not have been traced. Halfway is clear of the trace of both. */
	if (time < recording->tasks->toggle_until && since && record->cpu != thread->last_cpu &&
	    !add_event(recording, thread, since + (time - since) / 2, TASK_UNTRACED,
		       UNTRACED_TOGGLE))
		return false;
	/* Id 0 is every CPU's idle task. */
	if (since <= recording->tasks->loss_until || thread->life.tid <= 0 || thread->ended)
		return true;
	recording->has_switches = recording->timed;
	return add_event(recording, thread, time,
			 thread->is_preempted ? TASK_PREEMPTED : TASK_OFF_CPU,
			 (int64_t)(time - since));
}

/* A recorder may learn of a crash only after the exit, which has closed the thread's frames. */
static bool replay_crash(struct recording *recording, const struct task *thread, size_t index)
{
	struct crash *crash = &recording->crashes.items[index];

	crash->in_any_thread = !crash->has_ip && crash->tid == crash->pid && thread->sibling;
	if (thread->ended && thread->exit_time)
		crash->time = thread->exit_time - 1;
	return add_event(recording, thread, crash->time, TASK_CRASH, (int64_t)index);
}

static bool replay_on_thread(struct recording *recording, const struct sideband *record)
{
	struct task *thread = thread_of(recording, record);

	if (!thread)
		return false;
	switch (record->kind) {
	case SIDEBAND_MAP:
		return spaces_map(recording->spaces, record->pid, record->time, record->mapping);
	case SIDEBAND_NAME:
		thread->name = record->name;
		return true;
	case SIDEBAND_EXEC:
		thread->name = record->name;
		return replay_exec(recording, thread, record->time);
	case SIDEBAND_FORK:
		return replay_fork(recording, thread, record);
	case SIDEBAND_CRASH:
		return replay_crash(recording, thread, record->crash);
	case SIDEBAND_EXIT:
		/* An engine that reports exits itself ends a thread that is still waiting. */
		if (thread->left_cpu && !replay_switch_in(recording, thread, record))
			return false;
		thread->ended = true;
		thread->exit_time = record->time;
		return add_event(recording, thread, record->time, TASK_EXIT, 0);
	case SIDEBAND_LOST:
		return thread->life.tid <= 0 || add_event(recording, thread, record->time,
							  TASK_UNTRACED, UNTRACED_LOST_RECORDS);
	case SIDEBAND_SWITCH_IN:
		return replay_switch_in(recording, thread, record);
	case SIDEBAND_SWITCH_OUT:
		thread->left_cpu = record->time;
		thread->entered_cpu = 0;
		thread->last_cpu = record->cpu;
		thread->is_preempted = record->is_preempted;
		recording->has_switches = recording->timed;
		return true;
	default:
		return true;
	}
}

static bool begin_slice(struct cpu *cpu, struct slice slice)
{
	size_t count = cpu->slices.count;
	bool is_same = count && cpu->slices.items[count - 1].pid == slice.pid &&
		       cpu->slices.items[count - 1].tid == slice.tid;

	/* A thread that left and came back may have run elsewhere meanwhile. */
	if (is_same && !cpu->vacated)
		return true;
	cpu->vacated = 0;
	cpu->is_shared |= count && !is_same;
	slice.from = count ? slice.from : 0;
	return spill_push(&cpu->slices, slice);
}

/* Other records tell who ran at one moment, but not for how long. */
static void forget_slices_since(struct cpu *cpu, uint64_t since)
{
	while (cpu->slices.count &&
	       (!since || cpu->slices.items[cpu->slices.count - 1].arrived > since))
		cpu->slices.count--;
}

static bool replay_on_cpu(struct cpu *cpu, const struct sideband *record)
{
	struct slice slice = { record->time, record->time, record->pid, record->tid };

	switch (record->kind) {
	case SIDEBAND_LOST:
		forget_slices_since(cpu, record->since);
		return begin_slice(cpu, (struct slice){ record->since, record->since, -1, -1 }) &&
		       begin_slice(cpu, slice);
	case SIDEBAND_EXEC:
	case SIDEBAND_TRACE_START:
	case SIDEBAND_SWITCH_IN:
		/* The kernel restarts tracing, which stamps the trace, before it writes a switch.
		 */
		slice.from = cpu->vacated ? cpu->vacated : slice.from;
		if (!begin_slice(cpu, slice))
			return false;
		if (record->kind == SIDEBAND_SWITCH_IN)
			cpu->slices.items[cpu->slices.count - 1].arrived = record->time;
		return true;
	case SIDEBAND_EXIT:
	case SIDEBAND_SWITCH_OUT:
		/* A thread that was running when recording began has no switch-in record. */
		if (!cpu->slices.count &&
		    !begin_slice(cpu, (struct slice){ 0, 0, record->pid, record->tid }))
			return false;
		cpu->vacated = record->time;
		return true;
	default:
		return true;
	}
}

int tasks_replay(struct recording *recording, const struct sideband *record,
		 struct pttrace_error *error)
{
	struct tasks *tasks = recording->tasks;

	if (!tasks)
		tasks = recording->tasks = calloc(1, sizeof(*tasks));
	if (!tasks)
		return error_nomem(error);
	if (record->cpu >= CPUS_MAX)
		return error_set(error, PTTRACE_ELIMIT, "%s names CPU %d; the limit is %d CPUs",
				 recording->path, record->cpu, CPUS_MAX);
	if (record->kind == SIDEBAND_LOSS_BEGINS)
		tasks->loss_until =
			record->until > tasks->loss_until ? record->until : tasks->loss_until;
	else if (record->kind == SIDEBAND_TOGGLE)
		tasks->toggle_until = record->until;
	else if (!(record->kind == SIDEBAND_LATE_FILTER ? replay_late_filter
							: replay_on_thread)(recording, record))
		return error_nomem(error);
	if (tasks->thread_count > THREADS_MAX)
		return error_set(error, PTTRACE_ELIMIT, "%s has more than the limit of %d threads",
				 recording->path, THREADS_MAX);
	if (record->cpu >= 0 && !(vec_extend(&tasks->cpus, (size_t)record->cpu + 1) &&
				  replay_on_cpu(&tasks->cpus.items[record->cpu], record)))
		return error_nomem(error);
	return 0;
}

void tasks_free(struct tasks *tasks)
{
	size_t position = 0;
	thread_list *lives;

	if (!tasks)
		return;
	for (size_t i = 0; i < tasks->cpus.count; i++)
		spill_free(&tasks->cpus.items[i].slices);
	vec_free(&tasks->cpus);
	while ((lives = map_next(&tasks->threads, &position)))
		vec_free(lives);
	map_free(&tasks->threads);
	free(tasks);
}

size_t tasks_cpu_count(const struct tasks *tasks)
{
	return tasks ? tasks->cpus.count : 0;
}

const struct thread_life *tasks_life(const struct tasks *tasks, int32_t tid, uint64_t time)
{
	const thread_list *lives = lives_of(tasks, tid);
	size_t born = lives ? vec_count_up_to(lives, time) : 0;

	return lives ? &lives->items[born ? born - 1 : 0].thread->life : NULL;
}

const char *recording_thread_name(const struct recording *recording, int32_t tid)
{
	const struct task *thread = find_thread(recording->tasks, tid);

	return thread ? thread->name : "";
}

struct cpu_slice recording_cpu_slice(const struct recording *recording, int32_t cpu, uint64_t time)
{
	const struct tasks *tasks = recording->tasks;
	const struct cpu *known =
		(size_t)cpu < tasks_cpu_count(tasks) ? &tasks->cpus.items[cpu] : NULL;
	const struct slice *slice;
	size_t index;

	if (!known || !known->slices.count || (known->is_shared && !recording->timed))
		return (struct cpu_slice){ -1, -1, 0, UINT64_MAX };
	slice = known->slices.items;
	if (!recording->timed)
		return (struct cpu_slice){ slice->pid, slice->tid, 0, UINT64_MAX };
	index = vec_count_up_to(&known->slices, time) - 1;
	spill_visit(&known->slices, index);
	slice += index;
	return (struct cpu_slice){ slice->pid, slice->tid, slice->from,
				   index + 1 < known->slices.count ? slice[1].from : UINT64_MAX,
				   slice->arrived };
}
