/* From the kernel's records to what ran where, and with which mappings. */
#include "decoder/model/limits.h"
#include "tests/input/opened.h"

#include <inttypes.h>

#define WHO(...) ((struct who){ __VA_ARGS__ })

static const struct recording *open_traced(struct perf_file *file)
{
	add_trace_text(file, 0, "trace", WHO(10, 10, 1));
	return open_built(file);
}

/* "tid from time" for each slice. */
static const char *turns_of(const struct recording *recording, int32_t cpu)
{
	struct cpu_slice slice = { 0 };
	const char *result = "";

	while (slice.until != UINT64_MAX) {
		slice = recording_cpu_slice(recording, cpu, slice.until);
		result = text("%s%d from %" PRIu64 "; ", result, slice.tid, slice.from);
	}
	return result;
}

static const char *events_of(const struct recording *recording)
{
	static const char *const names[] = { "fork", "start", "exec",
					     "exit", "off",   [TASK_UNTRACED] = "gap" };
	const char *result = "";

	for (size_t i = 0; i < recording->task_events.count; i++) {
		const struct task_event *event = &recording->task_events.items[i];

		result = text("%s%" PRIu64 ": %d %s %" PRId64 "\n", result, event->time, event->tid,
			      names[event->change], event->value);
	}
	return result;
}

static void a_turn_begins_when_the_thread_before_has_left(void **state)
{
	struct perf_file file = { .per_cpu = true };
	const struct recording *recording;

	(void)state;
	/* perf writes one CPU's records after the other's. */
	add_switch(&file, 0, WHO(10, 10, 250, 1));
	add_exit(&file, WHO(10, 10, 400, 1));
	add_switch(&file, 0, WHO(10, 11, 500, 1));
	add_switch(&file, MISC_OUT, WHO(10, 10, 100, 0));
	add_switch(&file, 0, WHO(10, 11, 120, 0));
	add_switch(&file, MISC_OUT, WHO(10, 11, 300, 0));
	recording = open_traced(&file);
	assert_string_equal(turns_of(recording, 0), "10 from 0; 11 from 100; ");
	assert_string_equal(turns_of(recording, 1), "10 from 0; 11 from 400; ");
	assert_string_equal(turns_of(recording, 2), "-1 from 0; ");
	assert_string_equal(events_of(recording),
			    "250: 10 off 150\n400: 10 exit 0\n500: 11 off 200\n");
	assert_true(recording->has_switches);
	assert_int_equal(recording->start_time, 100);
}

static void a_thread_that_comes_back_has_a_new_turn(void **state)
{
	struct perf_file file = { .per_cpu = true };
	const struct recording *recording;

	(void)state;
	add_switch(&file, MISC_OUT, WHO(10, 10, 100));
	add_kernel(&file, PERF_RECORD_ITRACE_START, 0, (int32_t[]){ 10, 10 }, 8, WHO(10, 10, 300));
	add_switch(&file, 0, WHO(10, 10, 301));
	recording = open_traced(&file);
	assert_string_equal(turns_of(recording, 0), "10 from 0; 10 from 100; ");
	assert_int_equal(recording_cpu_slice(recording, 0, 200).arrived, 301);
}

static void nothing_is_known_among_lost_records(void **state)
{
	struct perf_file file = { .per_cpu = true };
	const struct recording *recording;

	(void)state;
	add_switch(&file, MISC_OUT, WHO(10, 11, 50));
	add_switch(&file, 0, WHO(10, 10, 100));
	add_lost(&file, WHO(10, 11, 900));
	add_switch(&file, 0, WHO(10, 11, 900));
	recording = open_traced(&file);
	assert_string_equal(turns_of(recording, 0),
			    "11 from 0; 10 from 50; -1 from 100; 11 from 900; ");
	assert_string_equal(events_of(recording), "475: 11 gap 1\n900: 11 gap 1\n");
}

/* Thread 12 sleeps through the loss on CPU 0, and may have woken there. Thread 13 does not. */
static void lost_records_are_a_gap_for_threads_that_may_have_run_there(void **state)
{
	struct perf_file file = { .per_cpu = true };

	(void)state;
	add_switch(&file, MISC_OUT, WHO(10, 13, 10, 2));
	add_switch(&file, 0, WHO(10, 13, 20, 2));
	add_switch(&file, MISC_OUT, WHO(10, 12, 50, 1));
	add_switch(&file, 0, WHO(10, 10, 100));
	add_switch(&file, 0, WHO(10, 12, 250, 1));
	add_lost(&file, WHO(10, 10, 900));
	add_switch(&file, MISC_OUT, WHO(10, 13, 910, 2));
	add_switch(&file, 0, WHO(10, 13, 930, 2));
	assert_string_equal(events_of(open_traced(&file)),
			    "20: 13 off 10\n150: 12 gap 1\n900: 10 gap 1\n930: 13 off 20\n");
}

/* CPU 0 was drained at 200 and again at 500, so only the records up to 200 are all there. */
static void a_thread_may_have_run_where_a_cut_file_has_no_records(void **state)
{
	struct perf_file file = { .per_cpu = true, .is_unfinished = true };

	(void)state;
	add_switch(&file, MISC_OUT, WHO(10, 10, 100));
	add_switch(&file, 0, WHO(10, 10, 120));
	add_trace_text(&file, 0, "abcdefgh", WHO(10, 10, 200));
	add_switch(&file, MISC_OUT, WHO(10, 10, 300));
	add_switch(&file, 0, WHO(10, 10, 400));
	add_trace_text(&file, 8, "abcdefgh", WHO(10, 10, 500));
	assert_string_equal(events_of(open_built(&file)), "120: 10 off 20\n350: 10 gap 1\n");
}

static void without_times_only_an_unshared_cpu_has_a_thread(void **state)
{
	struct perf_file file = { .per_cpu = true, .untimed = true };
	const struct recording *recording;

	(void)state;
	add_switch(&file, 0, WHO(10, 10, 100, 0));
	add_switch(&file, MISC_OUT, WHO(10, 10, 110, 0));
	add_switch(&file, 0, WHO(10, 10, 120, 0));
	add_switch(&file, 0, WHO(10, 11, 200, 1));
	add_switch(&file, 0, WHO(10, 12, 300, 1));
	recording = open_traced(&file);
	assert_false(recording->timed);
	assert_int_equal(recording_cpu_slice(recording, 0, TIME_UNKNOWN).tid, 10);
	assert_int_equal(recording_cpu_slice(recording, 1, TIME_UNKNOWN).tid, -1);
	assert_contains(warnings_of(recording), "cannot be told apart without times");
}

static void mappings_follow_fork_exec_and_reused_pids(void **state)
{
	struct perf_file file = { 0 };
	const struct recording *recording;

	(void)state;
	add_mmap(&file, 0x1000, "/second", NULL, WHO(20, 20, 310));
	add_comm(&file, "first", MISC_EXEC, WHO(10, 10, 100));
	add_mmap(&file, 0x1000, "/first", NULL, WHO(10, 10, 110));
	add_fork(&file, 10, WHO(20, 20, 200));
	add_comm(&file, "second", MISC_EXEC, WHO(20, 20, 300));
	add_exit(&file, WHO(20, 20, 400));
	add_mmap(&file, 0x1000, "/plugin", NULL, WHO(10, 10, 450));
	add_fork(&file, 10, WHO(20, 20, 500));
	recording = open_traced(&file);
	assert_string_equal(mapped_at(recording, 20, 250, 0x1000), "/first");
	assert_string_equal(mapped_at(recording, 20, 350, 0x1000), "/second");
	assert_string_equal(mapped_at(recording, 10, 350, 0x1000), "/first");
	assert_string_equal(mapped_at(recording, 20, 550, 0x1000), "/plugin");
	assert_string_equal(recording_thread_name(recording, 20), "first");
	assert_string_equal(recording_thread_name(recording, 99), "");
	assert_string_equal(events_of(recording), "1: 10 exec 0\n200: 10 fork 20\n300: 20 exec 0\n"
						  "400: 20 exit 0\n500: 10 fork 20\n");
}

static void a_thread_that_execs_takes_over_the_process(void **state)
{
	struct perf_file file = { .per_cpu = true };
	const struct recording *recording;

	(void)state;
	add_comm(&file, "old", 0, WHO(10, 10, 0));
	add_fork(&file, 10, WHO(10, 11, 100));
	add_fork(&file, 10, WHO(10, 12, 110));
	add_switch(&file, 0, WHO(10, 11, 120, 1));
	add_exit(&file, WHO(10, 12, 200));
	add_exit(&file, WHO(10, 10, 210));
	add_comm(&file, "new", MISC_EXEC, WHO(10, 10, 300, 1));
	recording = open_traced(&file);
	assert_string_equal(turns_of(recording, 1), "11 from 0; 10 from 300; ");
	assert_string_equal(events_of(recording),
			    "100: 11 start 0\n110: 12 start 0\n"
			    "200: 12 exit 0\n210: 10 exit 0\n300: 11 exec 0\n300: 10 exec 0\n");
	assert_string_equal(recording_thread_name(recording, 10), "new");
	assert_string_equal(recording_thread_name(recording, 11), "old");
}

static void build_ids_come_from_the_mapping_or_the_table(void **state)
{
	(void)state;
	for (int is_pipe = 0; is_pipe < 2; is_pipe++) {
		struct perf_file file = { .is_pipe = is_pipe };
		const struct recording *recording;

		add_mmap(&file, 0x1000, "/a", NULL, WHO(10, 10, 1));
		add_mmap(&file, 0x2000, "/a", "rebuilt", WHO(10, 10, 2));
		add_mmap(&file, 0x3000, "/b", NULL, WHO(10, 10, 3));
		add_mmap(&file, 0x4000, "/c", NULL, WHO(10, 10, 4));
		add_build_id(&file, "/b", "sixteen bytes...");
		add_build_id(&file, "/a", "twenty bytes of SHA1");
		recording = open_traced(&file);
		assert_string_equal(mapped_at(recording, 10, 9, 0x1000), "/a twenty bytes of SHA1");
		assert_string_equal(mapped_at(recording, 10, 9, 0x2000), "/a rebuilt");
		assert_string_equal(mapped_at(recording, 10, 9, 0x3000), "/b sixteen bytes...");
		assert_string_equal(mapped_at(recording, 10, 9, 0x4000), "/c");
	}
}

static void many_threads_and_children_keep_their_own_streams(void **state)
{
	struct perf_file file = { 0 };
	const struct recording *recording;

	(void)state;
	add_mmap(&file, 0x1000, "/parent", NULL, WHO(10, 10, 1));
	for (int32_t i = 0; i < 1500; i++) {
		struct who who = { i < 1000 ? 10 : 100 + i, 100 + i, 10 + (uint64_t)i, i % 7 };

		add_fork(&file, 10, who);
		add_trace_text(&file, 0, text("%8d", who.tid), who);
	}
	recording = open_built(&file);
	assert_int_equal(recording->streams.count, 1500);
	for (size_t i = 0; i < 1500; i++) {
		const struct aux_stream *stream = &recording->streams.items[i];

		assert_string_equal(stream_text(recording, i), text("%8d", stream->tid));
		assert_int_equal(stream->pid, stream->tid < 1100 ? 10 : stream->tid);
		assert_int_equal(stream->first_time, stream->tid - 90);
		assert_string_equal(mapped_at(recording, stream->pid, 9999, 0x1000), "/parent");
	}
}

static void a_cpu_past_the_limit_is_refused(void **state)
{
	struct perf_file file = { .per_cpu = true };

	(void)state;
	add_switch(&file, 0, WHO(10, 10, 100, CPUS_MAX));
	add_trace_text(&file, 0, "trace", WHO(10, 10, 1));
	save_perf_file(&file, "cpus.data");
	assert_contains(refusal("cpus.data", NULL, PTTRACE_ELIMIT), "limit is 65536 CPUs");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_turn_begins_when_the_thread_before_has_left),
		cmocka_unit_test(a_thread_that_comes_back_has_a_new_turn),
		cmocka_unit_test(nothing_is_known_among_lost_records),
		cmocka_unit_test(lost_records_are_a_gap_for_threads_that_may_have_run_there),
		cmocka_unit_test(a_thread_may_have_run_where_a_cut_file_has_no_records),
		cmocka_unit_test(without_times_only_an_unshared_cpu_has_a_thread),
		cmocka_unit_test(mappings_follow_fork_exec_and_reused_pids),
		cmocka_unit_test(a_thread_that_execs_takes_over_the_process),
		cmocka_unit_test(build_ids_come_from_the_mapping_or_the_table),
		cmocka_unit_test(many_threads_and_children_keep_their_own_streams),
		cmocka_unit_test(a_cpu_past_the_limit_is_refused),
	};

	return run_in_scratch(tests);
}
