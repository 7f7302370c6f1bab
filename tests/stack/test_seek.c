/* What follows a seek must be what a plain pass gives from there. */
#include "support/vec.h"
#include "tests/lib/harness.h"

#include <pthread.h>
#include <pttrace/pttrace.h>
#include <string.h>

enum {
	SEEKS = 12,
	COMPARED_MAX = 30000
};

struct seen {
	struct pttrace_event event;
	const struct pttrace_thread *thread;
};

/* Where a batch began. */
struct mark {
	uint64_t position;
	size_t index;
};

struct pass {
	struct pttrace *trace;
	VEC(struct seen) events;
	VEC(struct mark) marks;
};

static const char *const recordings[] = { "threads.data", "switches.data", "python.data",
					  "translated.data" };

static int record(void **state)
{
	static const char python[] = "def f(n):\n"
				     "    return n if n < 2 else f(n - 1) + f(n - 2)\n"
				     "f(24)\n"
				     "import json\n"
				     "f(24)\n";

	if (enter_scratch(state))
		return -1;
	write_file("fib.py", python, strlen(python));
	return run("g++ -O1 -pthread " SOURCE_DIR "/bench/programs/threads.cpp -o threads &&"
		   " gcc -O1 " FIXTURES "/views/switches.c -o switches && " PTTRACE
		   " record --engine emulate -o threads.data -- ./threads 400 && " PTTRACE
		   " record --engine emulate -o switches.data -- ./switches && " PTTRACE
		   " record --engine translate -o translated.data -- ./threads 400 && " PTTRACE
		   " record --engine python -o python.data -- /usr/bin/python3 fib.py")
		.status;
}

static struct pttrace *open_trace(const char *path, struct pttrace_options options)
{
	struct pttrace_error error;
	struct pttrace *trace;

	options.size = sizeof(options);
	trace = pttrace_open(path, &options, &error);
	if (!trace)
		give_up("%s", error.message);
	return trace;
}

static struct pass read_all(const char *path, struct pttrace_options options)
{
	struct pass pass = { open_trace(path, options) };
	struct pttrace_error error;
	struct pttrace_batch batch;

	for (;;) {
		require(vec_push(&pass.marks,
				 (struct mark){ pttrace_tell(pass.trace), pass.events.count }));
		if (pttrace_next(pass.trace, &batch, &error) <= 0)
			return pass;
		for (size_t i = 0; i < batch.count; i++)
			require(vec_push(&pass.events,
					 (struct seen){ batch.events[i], batch.thread }));
	}
}

static void close_pass(struct pass *pass)
{
	pttrace_close(pass->trace);
	vec_free(&pass->events);
	vec_free(&pass->marks);
}

static void check_what_follows(const struct pass *pass, size_t index)
{
	size_t end = index + COMPARED_MAX;
	struct pttrace_error error;
	struct pttrace_batch batch;

	while (index < end && pttrace_next(pass->trace, &batch, &error) > 0) {
		require(index + batch.count <= pass->events.count);
		for (size_t i = 0; i < batch.count; i++) {
			const struct seen *seen = &pass->events.items[index++];

			require(seen->thread == batch.thread);
			require(!memcmp(&seen->event, &batch.events[i],
					offsetof(struct pttrace_event, marker) + 1));
		}
	}
	require(index >= end || index == pass->events.count);
}

static void check_positions(const char *path, struct pttrace_options options)
{
	struct pass pass = read_all(path, options);
	struct pttrace_error error;
	uint64_t seed = 1;

	require(pass.marks.count > 2);
	for (size_t i = 0; i < (options.seekable ? SEEKS : 2); i++) {
		struct mark mark = pass.marks.items[i ? random_below(&seed, pass.marks.count)
						      : pass.marks.count - 1];

		assert_int_equal(pttrace_seek(pass.trace, mark.position, &error), 0);
		assert_int_equal(pttrace_tell(pass.trace), mark.position);
		check_what_follows(&pass, mark.index);
	}
	close_pass(&pass);
}

static void a_position_gives_the_same_events_again(void **state)
{
	static const char *const hidden[] = { "*a*", NULL };
	static const struct pttrace_options choices[] = {
		{ .seekable = true, .all = true, .threads = 1 },
		{ .seekable = true, .threads = 3, .subtract_cost = true },
		{ .seekable = true, .time_ordered = true, .hide = hidden, .threads = 2 },
		{ .seekable = true, .min_duration = 2000, .inlines = true, .from = 1 },
		{ .all = true },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(recordings); i++)
		for (size_t j = 0; j < COUNT_OF(choices); j++)
			check_positions(recordings[i], choices[j]);
}

/* Whether the enter event at @index is still open at @time. */
static bool is_open_at(const struct pass *pass, size_t index, uint64_t time)
{
	const struct seen *enter = &pass->events.items[index], *seen = enter + 1;

	while (seen->thread != enter->thread || seen->event.depth > enter->event.depth)
		seen++;
	return seen->event.time >= time;
}

static uint64_t hash_of(const struct pttrace_event *event, const struct pttrace_thread *thread)
{
	return (event->time * 31 + event->duration + thread->index) *
	       ((uint64_t)event->function << 20 | event->depth << 4 | event->kind << 1 | 1);
}

static void a_time_comes_with_its_callers(void **state)
{
	(void)state;
	for (size_t i = 0; i < COUNT_OF(recordings); i++) {
		struct pass pass =
			read_all(recordings[i], (struct pttrace_options){ .seekable = true });
		uint64_t time = pass.events.items[pass.events.count * 9 / 10].event.time;
		uint64_t expected = 0, found = 0, callers = 0;
		struct pttrace_error error;
		struct pttrace_batch batch;

		for (size_t j = 0; j < pass.events.count; j++) {
			const struct seen *seen = &pass.events.items[j];

			if (seen->event.time >= time ||
			    (seen->event.kind == PTTRACE_ENTER && is_open_at(&pass, j, time)))
				expected += hash_of(&seen->event, seen->thread);
		}
		assert_int_equal(pttrace_seek_time(pass.trace, time, &error), 0);
		/* It starts from a checkpoint, not from the beginning. */
		assert_true(pttrace_tell(pass.trace) > 0);
		while (pttrace_next(pass.trace, &batch, &error) > 0) {
			for (size_t j = 0; j < batch.count; j++) {
				found += hash_of(&batch.events[j], batch.thread);
				callers += batch.events[j].time < time;
			}
		}
		assert_true(callers > 0);
		assert_int_equal(found, expected);
		close_pass(&pass);
	}
}

/* Each thread's events are the same. Only a call through a stub at the edge of a job comes late. */
static void time_order_only_interleaves_the_threads(void **state)
{
	struct pass passes[] = {
		read_all("threads.data", (struct pttrace_options){ .all = true }),
		read_all("threads.data",
			 (struct pttrace_options){ .all = true, .time_ordered = true }),
	};
	uint64_t hashes[2][8] = { 0 }, late = 0;

	(void)state;
	for (size_t i = 0; i < 2; i++) {
		for (size_t j = 0; j < passes[i].events.count; j++) {
			const struct seen *seen = &passes[i].events.items[j];
			uint64_t *hash = &hashes[i][seen->thread->index % 8];

			*hash = *hash * 31 + seen->event.time + seen->event.duration +
				seen->event.depth;
			if (i && j && seen->event.time < seen[-1].event.time)
				late += 1 + (seen->event.kind != PTTRACE_ENTER) * 1000;
		}
		close_pass(&passes[i]);
	}
	assert_memory_equal(hashes[0], hashes[1], sizeof(*hashes));
	assert_true(late < 100);
}

static void totals_are_counted_once(void **state)
{
	struct pttrace *trace =
		open_trace("threads.data", (struct pttrace_options){ .seekable = true });
	struct pttrace_error error;
	struct pttrace_info first;

	(void)state;
	assert_int_equal(pttrace_skip(trace, &error), 0);
	first = *pttrace_info(trace);
	assert_int_equal(pttrace_seek(trace, pttrace_tell(trace) * 2 / 3, &error), 0);
	assert_true(pttrace_info(trace)->bytes_read > first.bytes_read / 4);
	assert_int_equal(pttrace_skip(trace, &error), 0);
	assert_int_equal(pttrace_info(trace)->bytes_read, first.bytes_read);
	assert_int_equal(pttrace_info(trace)->call_instructions, first.call_instructions);
	assert_int_equal(pttrace_info(trace)->threads, first.threads);
	pttrace_close(trace);
}

static void *cancel(void *trace)
{
	pttrace_cancel(trace);
	return NULL;
}

static void reading_goes_on_after_a_cancel(void **state)
{
	struct pass pass = read_all("threads.data", (struct pttrace_options){ .seekable = true });
	struct mark mark = pass.marks.items[pass.marks.count / 2];
	struct pttrace_error error;
	struct pttrace_batch batch;
	pthread_t other;

	(void)state;
	assert_int_equal(pttrace_seek(pass.trace, mark.position, &error), 0);
	require(!pthread_create(&other, NULL, cancel, pass.trace) && !pthread_join(other, NULL));
	assert_int_equal(pttrace_next(pass.trace, &batch, &error), -1);
	assert_int_equal(error.code, PTTRACE_ECANCELED);
	check_what_follows(&pass, mark.index);
	close_pass(&pass);
}

static void a_strict_filter_can_give_empty_batches(void **state)
{
	static const char *const nothing[] = { "no_such_function", NULL };
	struct pass pass = read_all(
		"threads.data", (struct pttrace_options){ .keep = nothing, .empty_batches = true });

	(void)state;
	assert_int_equal(pass.events.count, 0);
	assert_true(pass.marks.count > 2);
	close_pass(&pass);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_position_gives_the_same_events_again),
		cmocka_unit_test(a_time_comes_with_its_callers),
		cmocka_unit_test(time_order_only_interleaves_the_threads),
		cmocka_unit_test(totals_are_counted_once),
		cmocka_unit_test(reading_goes_on_after_a_cancel),
		cmocka_unit_test(a_strict_filter_can_give_empty_batches),
	};

	return cmocka_run_group_tests(tests, record, leave_scratch);
}
