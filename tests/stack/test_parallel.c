/* Whole recordings, read with different numbers of threads and through the options that skip trace.
 */
#include "support/vec.h"
#include "tests/lib/harness.h"

#include <pttrace/pttrace.h>
#include <string.h>

static int record(void **state)
{
	if (enter_scratch(state))
		return -1;
	return run("g++ -O1 -pthread " SOURCE_DIR "/bench/programs/threads.cpp -o threads &&"
		   " gcc -O1 " FIXTURES "/views/depths.c -o depths &&"
		   " gcc -O1 -pthread " FIXTURES "/views/sleepers.c -o sleepers && " PTTRACE
		   " record --engine emulate -- ./threads 400 && " PTTRACE
		   " record --engine emulate -o depths.data -- ./depths && " PTTRACE
		   " record --engine translate -o sleepers.data -- ./sleepers")
		.status;
}

static void output_is_the_same_for_any_number_of_threads(void **state)
{
	static const char *const views[] = {
		"tree",
		"tree --all --off-cpu -f +time",
		"tree -t 1ms",
		"tree -D 40 -H compare --inline",
		"tree -r 20ms~60ms",
		"events",
		"info",
		"report --all --format tsv",
		"report --format tsv --by module",
		"report --format tsv --by thread",
		"report --format tsv -F descend -F work -N malloc --module no_such",
		"graph -s first",
		"export --all --format folded",
	};
	static const char *const recordings[] = { "pttrace.data", "depths.data", "sleepers.data" };

	(void)state;
	assert_true(value_of(run_ok(PTTRACE " info"), "trace bytes") > 1 << 20);
	for (size_t i = 0; i < COUNT_OF(views); i++)
		for (size_t j = 0; j < COUNT_OF(recordings); j++)
			run_ok("for j in 1 5; do " PTTRACE
			       " %s -j$j %s >out.$j 2>&1 || exit; done; cmp out.1 out.5",
			       views[i], recordings[j]);
}

/* An interpreter's start keeps all workers busy with code that is new to them. */
static void workers_name_new_code_side_by_side(void **state)
{
	(void)state;
	run_ok(PTTRACE
	       " record --engine translate -o start.data -- /usr/bin/python3 -c 'import json, decimal'");
	run_ok("for j in 1 2 3 4 6 8; do " PTTRACE
	       " report --all --format tsv -j$j start.data >out.$j || exit; "
	       "cmp out.1 out.$j || exit; done");
}

static int read_nothing(void *context, struct pttrace_part *part, struct pttrace_error *error)
{
	(void)context;
	if (part->index < 5)
		return 0;
	*error = (struct pttrace_error){ PTTRACE_EIO, "the reader gave up" };
	return -1;
}

static int count_parts(void *context, const struct pttrace_part *part, struct pttrace_error *error)
{
	(void)error;
	assert_int_equal(part->index, (*(uint64_t *)context)++);
	return 0;
}

static void parts_are_collected_in_order_until_one_fails(void **state)
{
	(void)state;
	for (uint32_t threads = 1; threads <= 4; threads += 3) {
		struct pttrace_options options = { .size = sizeof(options), .threads = threads };
		struct pttrace_error error;
		struct pttrace *trace = pttrace_open("pttrace.data", &options, &error);
		uint64_t count = 0;
		struct pttrace_reader reader = { sizeof(reader), &count, read_nothing,
						 count_parts };

		require(trace);
		assert_int_equal(pttrace_read_parts(trace, &reader, &error), -1);
		assert_string_equal(error.message, "the reader gave up");
		assert_int_equal(count, 5);
		pttrace_close(trace);
	}
}

struct reading {
	uint64_t calls, time_sum, decoded_calls;
	int32_t last_tid;
};

/* Counts the calls that begin between the two times, in the thread @tid or, with 0, in any. */
static struct reading read_calls(const char *path, struct pttrace_options options, uint64_t from,
				 uint64_t to, int32_t tid)
{
	struct reading reading = { 0 };
	struct pttrace_error error;
	struct pttrace_batch batch;
	struct pttrace *trace;
	uint64_t start;

	options.size = sizeof(options);
	options.all = true;
	options.threads = 3;
	trace = pttrace_open(path, &options, &error);
	require(trace);
	start = pttrace_info(trace)->start_time;
	while (pttrace_next(trace, &batch, &error) > 0) {
		if (batch.thread->tid != batch.thread->pid)
			reading.last_tid = batch.thread->tid;
		for (size_t i = 0; i < batch.count && (!tid || batch.thread->tid == tid); i++) {
			const struct pttrace_event *event = &batch.events[i];

			if (event->kind != PTTRACE_ENTER || event->notes & PTTRACE_NOT_A_CALL ||
			    event->time <= start + from || event->time - start >= to)
				continue;
			reading.calls++;
			reading.time_sum += event->time;
		}
	}
	reading.decoded_calls = pttrace_info(trace)->call_instructions;
	pttrace_close(trace);
	return reading;
}

static uint64_t time_of_call(const char *path, uint64_t index)
{
	struct pttrace_options options = { .size = sizeof(options),
					   .all = true,
					   .time_ordered = true };
	struct pttrace_error error;
	struct pttrace *trace = pttrace_open(path, &options, &error);
	struct pttrace_batch batch;
	uint64_t time = 0;

	require(trace);
	while (!time && pttrace_next(trace, &batch, &error) > 0)
		for (size_t i = 0; i < batch.count && !time; i++)
			if (batch.events[i].kind == PTTRACE_ENTER && !index--)
				time = batch.events[i].time - pttrace_info(trace)->start_time;
	pttrace_close(trace);
	return time;
}

static void assert_same_from_less(struct reading part, struct reading whole)
{
	assert_true(whole.calls > 1000);
	assert_int_equal(part.calls, whole.calls);
	assert_int_equal(part.time_sum, whole.time_sum);
	assert_true(part.decoded_calls < whole.decoded_calls * 2 / 3);
}

static void a_range_decodes_less_and_finds_the_same_calls(void **state)
{
	uint64_t calls, from, to;

	(void)state;
	run_ok("gcc -O1 " SOURCE_DIR "/bench/programs/fib.c -o fib && " PTTRACE
	       " record --engine emulate -o long -- ./fib 32");
	calls = value_of(run_ok(PTTRACE " info long"), "call instructions");
	from = time_of_call("long", calls * 70 / 100);
	to = time_of_call("long", calls * 71 / 100);
	assert_same_from_less(
		read_calls("long", (struct pttrace_options){ .from = from, .to = to }, from, to, 0),
		read_calls("long", (struct pttrace_options){ 0 }, from, to, 0));
}

static void one_thread_decodes_less_and_finds_the_same_calls(void **state)
{
	struct pttrace_options everything = { 0 };
	int32_t tid = read_calls("pttrace.data", everything, 0, UINT64_MAX, 0).last_tid;

	(void)state;
	assert_same_from_less(read_calls("pttrace.data",
					 (struct pttrace_options){ .tids = text("%d", tid) }, 0,
					 UINT64_MAX, 0),
			      read_calls("pttrace.data", everything, 0, UINT64_MAX, tid));
}

static void a_trace_can_be_rewound_or_closed_while_jobs_run(void **state)
{
	struct pttrace_options options = { .size = sizeof(options), .threads = 4 };
	uint64_t calls = value_of(run_ok(PTTRACE " info"), "call instructions");
	struct pttrace_error error;
	struct pttrace *trace = pttrace_open("pttrace.data", &options, &error);
	struct pttrace_batch batch;

	(void)state;
	require(trace);
	assert_int_equal(pttrace_next(trace, &batch, &error), 1);
	assert_int_equal(pttrace_rewind(trace, &error), 0);
	assert_int_equal(pttrace_skip(trace, &error), 0);
	assert_int_equal(pttrace_info(trace)->call_instructions, calls);
	assert_int_equal(pttrace_rewind(trace, &error), 0);
	assert_int_equal(pttrace_next(trace, &batch, &error), 1);
	pttrace_close(trace);
}

static void options_from_a_newer_release_are_refused_only_if_set(void **state)
{
	struct {
		struct pttrace_options known;
		uint64_t newer;
	} options = { { .size = sizeof(options) }, 1 };
	struct pttrace_error error;
	struct pttrace *trace;

	(void)state;
	assert_null(pttrace_open("pttrace.data", &options.known, &error));
	assert_contains(error.message, "newer than libpttrace");
	options.newer = 0;
	trace = pttrace_open("pttrace.data", &options.known, &error);
	assert_non_null(trace);
	pttrace_close(trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(output_is_the_same_for_any_number_of_threads),
		cmocka_unit_test(workers_name_new_code_side_by_side),
		cmocka_unit_test(parts_are_collected_in_order_until_one_fails),
		cmocka_unit_test(a_range_decodes_less_and_finds_the_same_calls),
		cmocka_unit_test(one_thread_decodes_less_and_finds_the_same_calls),
		cmocka_unit_test(a_trace_can_be_rewound_or_closed_while_jobs_run),
		cmocka_unit_test(options_from_a_newer_release_are_refused_only_if_set),
	};

	return cmocka_run_group_tests(tests, record, leave_scratch);
}
