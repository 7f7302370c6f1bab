/* The forms that perf.data comes in, and the reasons for refusing one. */
#include "decoder/model/limits.h"
#include "decoder/perfdata/note.h"
#include "tests/input/opened.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct who me = { 10, 10, 100 };

static void add_sideband(struct perf_file *file)
{
	add_comm(file, "prog", MISC_EXEC, me);
	add_mmap(file, 0x1000, "/prog", "id", me);
	add_kernel(file, 31, 0, "a kernel record from the future", 32, me);
	add_plain(file, 200, "and one of perf's", 18);
}

static void save_example(struct perf_file file, const char *path)
{
	add_sideband(&file);
	add_trace_text(&file, 0, "abcdefgh", me);
	add_trace_text(&file, 8, "ijklmnop", me);
	save_perf_file(&file, path);
}

static void check_example(const struct recording *recording)
{
	assert_string_equal(recording->engine, "pt");
	assert_string_equal(stream_text(recording, 0), "abcdefghijklmnop");
	assert_string_equal(mapped_at(recording, 10, 200, 0x1000), "/prog id");
	assert_string_equal(recording_thread_name(recording, 10), "prog");
	assert_string_equal(warnings_of(recording), "");
	assert_true(recording->timed);
	assert_int_equal(recording->pt.mtc_period, 3);
	assert_int_equal(recording->pt.nominal_ratio, 32);
	assert_int_equal(recording->pt.tsc_ratio_numerator, 166);
	assert_int_equal(recording->pt.tsc_ratio_denominator, 2);
	assert_contains(facts_of(recording), "timing packets: TSC, MTC\n");
}

static void any_size_of_attributes_reads_the_same(void **state)
{
	static const uint32_t sizes[] = { 64, 112, 128, 136, 512 };

	(void)state;
	for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
		save_example((struct perf_file){ .is_pipe = i % 2, .attr_size = sizes[i / 2] },
			     "a");
		check_example(open_input("a", NULL));
	}
}

static void compressed_records_may_straddle_each_other(void **state)
{
	(void)state;
	for (uint32_t type = 81; type <= 83; type += 2) {
		for (size_t piece = 1; piece < 300; piece += 37) {
			struct perf_file file = { 0 };

			add_sideband(&file);
			for (int i = 0; i < 20000; i++)
				add_switch(&file, 0, me);
			compress_records(&file, type, piece);
			add_trace_text(&file, 0, "abcdefghijklmnop", me);
			check_example(open_built(&file));
		}
	}
}

static void records_that_unpack_past_the_limit_are_refused(void **state)
{
	static const char zeros[65000];
	struct perf_file file = { 0 };

	(void)state;
	for (int i = 0; i < 2000; i++)
		add_plain(&file, PERF_RECORD_SAMPLE, zeros, sizeof(zeros));
	compress_records(&file, 81, 60000);
	save_perf_file(&file, "bomb");
	assert_contains(refusal("bomb", NULL, PTTRACE_ELIMIT), "unpacks to more than");
}

static const struct recording *open_piped(const char *command)
{
	FILE *pipe = popen(command, "r");
	int saved = dup(STDIN_FILENO);
	const struct recording *recording;

	require(pipe && dup2(fileno(pipe), STDIN_FILENO) == STDIN_FILENO);
	recording = open_input("-", NULL);
	require(dup2(saved, STDIN_FILENO) == STDIN_FILENO);
	close(saved);
	pclose(pipe);
	return recording;
}

static void folders_and_pipes_open_and_leave_nothing_behind(void **state)
{
	(void)state;
	run_ok("mkdir folder spool");
	setenv("TMPDIR", "spool", 1);
	save_example((struct perf_file){ 0 }, "folder/data");
	check_example(open_input("folder", NULL));
	check_example(open_piped("head -c 100 folder/data; sleep 0.1; tail -c +101 folder/data"));
	assert_string_equal(run_ok("ls -A spool"), "");
	unsetenv("TMPDIR");
}

static void a_cut_file_opens_up_to_its_last_whole_record(void **state)
{
	(void)state;
	for (int form = 0; form < 3; form++) {
		struct perf_file file = { .is_pipe = form == 1, .is_unfinished = form == 2 };
		const struct recording *recording;
		size_t size;
		const char *bytes, *last;

		save_example(file, "whole");
		bytes = read_file("whole", &size);
		last = memmem(bytes, size, "ijklmnop", 8);
		for (const char *end = last - 47; end < last + 8; end++) {
			write_file("cut", bytes, (size_t)(end - bytes));
			recording = open_input("cut", NULL);
			assert_string_equal(stream_text(recording, 0), "abcdefgh");
			assert_contains(warnings_of(recording), "cut was cut short");
		}
		write_file("cut", bytes, 40);
		assert_contains(refusal("cut", NULL, PTTRACE_EFORMAT), "cut short");
	}
}

static void a_damaged_record_ends_the_file_with_a_warning(void **state)
{
	struct perf_file file = { 0 };

	(void)state;
	add_trace_text(&file, 0, "abcdefgh", me);
	add_bytes(&file.records, (uint64_t[]){ 0, 0 }, 16);
	assert_contains(warnings_of(open_built(&file)), "is damaged at offset 464");
}

static void notes_give_facts_and_logs(void **state)
{
	struct note_header log[] = { { NOTE_MAGIC, NOTE_VERSION, NOTE_LOG, 5, 42 }, { "chunk" } };
	struct note_header unknown = { NOTE_MAGIC, NOTE_VERSION, 99 };
	struct perf_file file = { 0 };
	const struct recording *recording;
	struct pttrace_error error;
	char chunk[5];

	(void)state;
	add_fact(&file, "engine", "python");
	add_fact(&file, "slowed", "by a hook");
	add_fact(&file, "cpuid", "GenuineIntel,6,85,4");
	add_fact(&file, "exit", "running");
	add_fact(&file, "warning", "one");
	add_fact(&file, "warning", "two");
	add_fact(&file, "exit", "3");
	add_plain(&file, NOTE_RECORD_TYPE, log, sizeof(log));
	add_plain(&file, NOTE_RECORD_TYPE, &unknown, sizeof(unknown));
	add_plain(&file, NOTE_RECORD_TYPE, "what old perf put in this type", 31);
	recording = open_built(&file);
	assert_string_equal(recording->engine, "python");
	assert_string_equal(recording->slowed, "by a hook");
	assert_string_equal(facts_of(recording), "cpu: Intel 6/85/4\nexit: 3\n");
	assert_string_equal(warnings_of(recording), "one\ntwo\n");
	assert_true(recording->pt.is_intel && recording->pt.model == 85);
	assert_int_equal(recording->log_chunks.count, 1);
	assert_int_equal(recording->log_chunks.items[0].log, 42);
	assert_int_equal(recording->log_chunks.items[0].size, sizeof(chunk));
	require(recording_read(recording, recording->log_chunks.items[0].file_offset, chunk,
			       sizeof(chunk), &error) == 0);
	assert_memory_equal(chunk, "chunk", sizeof(chunk));

	unknown.version++;
	add_plain(&file, NOTE_RECORD_TYPE, &unknown, sizeof(unknown));
	save_perf_file(&file, "newer");
	assert_contains(refusal("newer", NULL, PTTRACE_EFORMAT), "needs a newer pttrace");
}

static void address_filters_say_what_was_traced(void **state)
{
	const struct module a = { .path = "/a a" }, b = { .path = "/b" };
	const struct recording *recording;

	(void)state;
	save_example(
		(struct perf_file){ .filter = "filter 0x100/0x20@/a?a,tracestop 0x110/1@/a?a" },
		"a");
	recording = open_input("a", NULL);
	assert_true(recording->pt.filtered);
	assert_true(recording_traces(recording, &a, 0x100) &&
		    recording_traces(recording, &a, 0x11f));
	assert_false(recording_traces(recording, &a, 0xff) ||
		     recording_traces(recording, &a, 0x120));
	assert_false(recording_traces(recording, &a, 0x110) ||
		     recording_traces(recording, &b, 0x100));

	save_example((struct perf_file){ .filter = "stop 0x100/0x20@/a?a" }, "a");
	recording = open_input("a", NULL);
	assert_false(recording_traces(recording, &a, 0x100));
	assert_true(recording_traces(recording, &b, 0x100));
}

static void a_file_without_calls_says_why(void **state)
{
	(void)state;
	save_example((struct perf_file){ .config = 0x401 }, "a");
	assert_contains(refusal("a", NULL, PTTRACE_EFORMAT), "recorded with branch=0");
	save_perf_file(&(struct perf_file){ .snapshot = true }, "a");
	assert_contains(refusal("a", NULL, PTTRACE_EFORMAT), "no snapshot was taken");
	save_perf_file(&(struct perf_file){ 0 }, "a");
	assert_contains(refusal("a", NULL, PTTRACE_EFORMAT), "produced no trace");

	/* With both bits clear, the kernel traces branches. */
	save_example((struct perf_file){ .config = 0x400 }, "a");
	assert_int_equal(open_input("a", NULL)->streams.count, 1);
}

static void what_is_no_recording_is_refused_without_waiting(void **state)
{
	(void)state;
	run_ok("mkdir -p odd && mkfifo odd/data && : >empty");
	assert_contains(refusal("absent", NULL, PTTRACE_EIO), "cannot open absent: No such file");
	assert_contains(refusal("empty", NULL, PTTRACE_EFORMAT), "empty is empty");
	assert_contains(refusal("odd", NULL, PTTRACE_EFORMAT), "odd is empty");
	assert_contains(refusal(".", NULL, PTTRACE_EIO), ". is a folder");
	assert_contains(refusal("/dev/zero", NULL, PTTRACE_EFORMAT), "is a device");
	assert_contains(refusal("/bin/sh", NULL, PTTRACE_EFORMAT), "is not a recording");
	write_file("swapped", "2ELIFREP\0\0\0\0\0\0\0\x10", 16);
	assert_contains(refusal("swapped", NULL, PTTRACE_EFORMAT), "big-endian");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_size_of_attributes_reads_the_same),
		cmocka_unit_test(compressed_records_may_straddle_each_other),
		cmocka_unit_test(records_that_unpack_past_the_limit_are_refused),
		cmocka_unit_test(folders_and_pipes_open_and_leave_nothing_behind),
		cmocka_unit_test(a_cut_file_opens_up_to_its_last_whole_record),
		cmocka_unit_test(a_damaged_record_ends_the_file_with_a_warning),
		cmocka_unit_test(notes_give_facts_and_logs),
		cmocka_unit_test(address_filters_say_what_was_traced),
		cmocka_unit_test(a_file_without_calls_says_why),
		cmocka_unit_test(what_is_no_recording_is_refused_without_waiting),
	};

	return run_in_scratch(tests);
}
