#include "tests/pmu/rounds.h"

#include "decoder/model/task_source.h"
#include "fixtures/pmu/round.h"

#include <pttrace/pttrace.h>
#include <stdlib.h>
#include <string.h>

struct reading {
	struct thread_rounds seen;
	bool in_round;
	unsigned bits, number, depth;
};

struct reader {
	struct reading threads[ROUND_THREADS_MAX];
	size_t count;
	struct rounds totals;
};

static struct reading *thread_of(struct reader *reader, int32_t tid)
{
	size_t i = 0;

	while (i < reader->count && reader->threads[i].seen.tid != tid)
		i++;
	require(i < ROUND_THREADS_MAX);
	reader->count += i == reader->count;
	reader->threads[i].seen.tid = tid;
	return &reader->threads[i];
}

static void add_gap(struct reader *reader, int32_t tid, const char *reason)
{
	struct reading *thread = thread_of(reader, tid);

	reader->totals.gaps += strcmp(reason, TOGGLE_GAP) != 0;
	thread->seen.gaps++;
	thread->seen.begins_with_gap |= !thread->seen.count;
	thread->seen.ends_with_gap = true;
	thread->seen.unbroken = 0;
	thread->in_round = false;
}

static void end_round(struct thread_rounds *seen, unsigned number)
{
	if (seen->unbroken ? number != seen->last + 1 : seen->count && number <= seen->last)
		give_up("thread %d has round %u after round %u", seen->tid, number, seen->last);
	if (!seen->count++)
		seen->first = number;
	seen->last = number;
	seen->unbroken++;
	seen->ends_with_gap = false;
}

/* @depth is 0 where it is not known. */
static void add_call(struct reader *reader, int32_t tid, const char *name, unsigned depth)
{
	bool is_round = !strcmp(name, "t_round"), is_one = !strcmp(name, "t_one");
	struct reading *thread;

	reader->totals.other_calls += strncmp(name, "t_", 2) != 0;
	if (!is_round && !is_one && strcmp(name, "t_zero") != 0)
		return;
	thread = thread_of(reader, tid);
	if (is_round ? thread->in_round : !thread->in_round && thread->seen.unbroken)
		give_up("thread %d has a stray %s after round %u", tid, name, thread->seen.last);
	if (is_round) {
		*thread = (struct reading){ thread->seen, true, .depth = depth };
	} else if (thread->in_round) {
		require(!depth || depth == thread->depth + 1);
		thread->number = thread->number << 1 | is_one;
		thread->in_round = ++thread->bits < ROUND_BITS;
		if (!thread->in_round)
			end_round(&thread->seen, thread->number);
	}
}

static int compare_tids(const void *a, const void *b)
{
	return ((const struct thread_rounds *)a)->tid - ((const struct thread_rounds *)b)->tid;
}

static struct rounds finish(const struct reader *reader)
{
	struct rounds rounds = reader->totals;

	for (size_t i = 0; i < reader->count; i++)
		if (reader->threads[i].seen.count)
			rounds.threads[rounds.count++] = reader->threads[i].seen;
	qsort(rounds.threads, rounds.count, sizeof(*rounds.threads), compare_tids);
	return rounds;
}

struct rounds rounds_by_pttrace(const char *path)
{
	struct pttrace_options options = { sizeof(options), .all = true };
	struct reader reader = { 0 };
	struct pttrace_error error;
	struct pttrace *trace = pttrace_open(path, &options, &error);
	struct pttrace_batch batch;
	int more = trace ? 1 : -1;
	uint64_t time = 0;

	while (more > 0 && (more = pttrace_next(trace, &batch, &error)) > 0)
		for (const struct pttrace_event *event = batch.events;
		     event < batch.events + batch.count; event++) {
			if (event->kind == PTTRACE_GAP)
				add_gap(&reader, batch.thread->tid,
					pttrace_function(trace, event->function).name);
			if (event->kind == PTTRACE_ENTER && !(event->notes & PTTRACE_NOT_A_CALL))
				add_call(&reader, batch.thread->tid,
					 pttrace_function(trace, event->function).name,
					 event->depth + 1);
			reader.totals.distinct_times += event->time != time;
			time = event->time;
		}
	if (more < 0)
		give_up("%s", error.message);
	pttrace_close(trace);
	return finish(&reader);
}

/* perf prints "TID call FROM SYMBOL => TO SYMBOL" for each call. */
struct rounds rounds_by_perf(const char *path)
{
	struct reader reader = { 0 };
	char *rest = (char *)run_ok("perf script -i %s --itrace=ce -F tid,flags,ip,addr,sym", path);

	for (char *line; (line = strsep(&rest, "\n"));) {
		const char *target = strstr(line, "=> ");

		/* With coarse times, perf can reach the entry point before the program's mapping.
		 */
		if (strstr(line, "trace error") && reader.count)
			give_up("perf says:%s", line);
		if (target && strstr(line, " call "))
			add_call(&reader, strtol(line, NULL, 10), strrchr(target, ' ') + 1, 0);
	}
	return finish(&reader);
}

void assert_all_rounds(struct rounds rounds, size_t threads, unsigned count)
{
	assert_int_equal(rounds.count, threads);
	for (size_t i = 0; i < threads; i++) {
		assert_int_equal(rounds.threads[i].count, count);
		assert_int_equal(rounds.threads[i].first, 0);
	}
	assert_int_equal(rounds.gaps, 0);
}

void assert_rounds_or_gaps(struct rounds rounds, size_t threads, unsigned count)
{
	assert_int_equal(rounds.count, threads);
	for (const struct thread_rounds *thread = rounds.threads; thread < rounds.threads + threads;
	     thread++) {
		assert_true(thread->first == 0 || thread->begins_with_gap);
		assert_true(thread->last == count - 1 || thread->ends_with_gap);
	}
}
