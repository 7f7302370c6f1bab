/* Files that perf itself wrote. Its software events give the same sideband as Intel PT does. */
#include "decoder/perfdata/note.h"
#include "tests/input/opened.h"

#include <inttypes.h>
#include <stdio.h>

#define RECORD                                                                                     \
	"perf record -q -N --no-bpf-event -e cpu-clock:u -e dummy:u --switch-events --sample-cpu"
#define WORKLOAD "sh -c 'sleep 0.02; /bin/true'"

static void record(const char *options, const char *output)
{
	if (run(RECORD " -B -o /dev/null true").status != 0)
		skip_because("perf is not installed, or may not record here");
	run_ok("rm -rf p.data*; " RECORD " %s -- " WORKLOAD " %s", options, output);
}

/* Names an engine in place of perf's thread map, so that the file opens without a trace. */
static void claim(const char *path)
{
	static const char fact[] = "engine\0x";
	struct note_header note = { NOTE_MAGIC, NOTE_VERSION, NOTE_FACT, sizeof(fact) };
	struct perf_event_header header = { 73, 0, 40 };
	size_t size;
	char *bytes = read_file(path, &size), *at = memmem(bytes, size, &header, sizeof(header));

	require(at);
	header.type = NOTE_RECORD_TYPE;
	at = mempcpy(at, &header, sizeof(header));
	memcpy(mempcpy(at, &note, sizeof(note)), fact, sizeof(fact));
	write_file("claimed.data", bytes, size);
}

static size_t count_events(const struct recording *recording, enum task_change change)
{
	size_t count = 0;

	for (size_t i = 0; i < recording->task_events.count; i++)
		count += recording->task_events.items[i].change == change;
	return count;
}

/* perf prints such as: 12/12 [001] 5.000000007: PERF_RECORD_MMAP2 12/12: [0x1000(...]: r-xp /x */
static void check_record(const struct recording *recording, const char *line)
{
	const char *mapping = strstr(line, "]: r-xp ");
	uint64_t seconds, time;
	int pid, tid, cpu;

	require(sscanf(line, "%d/%d [%d] %" SCNu64 ".%" SCNu64, &pid, &tid, &cpu, &seconds,
		       &time) == 5);
	time += seconds * 1000000000;
	if (mapping)
		assert_contains(mapped_at(recording, pid, time,
					  strtoull(strstr(line, "[0x") + 1, NULL, 16)),
				mapping + strlen("]: r-xp "));
	if (strstr(line, "SWITCH IN"))
		assert_int_equal(recording_cpu_slice(recording, cpu, time).tid, tid);
}

static const struct recording *check_against_perf(const char *perf_input)
{
	const char *lines = run_ok("perf script -i %s --ns -F pid,tid,cpu,time --show-task-events "
				   "--show-mmap-events --show-switch-events",
				   perf_input);
	const struct recording *recording;
	char *copy = strdup(lines), *rest = copy;

	assert_contains(refusal("p.data", NULL, PTTRACE_EFORMAT), "it has no Intel PT event");
	claim("p.data");
	recording = open_input("claimed.data", NULL);
	assert_string_equal(warnings_of(recording), "");
	assert_contains(facts_of(recording), "-e cpu-clock:u -e dummy:u");
	assert_true(count_of(lines, "]: r-xp ") >= 9);
	assert_int_equal(count_events(recording, TASK_EXEC), count_of(lines, "COMM exec"));
	assert_int_equal(count_events(recording, TASK_FORK), count_of(lines, "RECORD_FORK"));
	assert_int_equal(count_events(recording, TASK_EXIT), count_of(lines, "RECORD_EXIT"));
	assert_true(count_events(recording, TASK_OFF_CPU) >= 2);
	for (const char *line; *(line = strsep(&rest, "\n"));)
		check_record(recording, line);
	free(copy);
	return recording;
}

static void the_file_form(void **state)
{
	(void)state;
	record("-o p.data", "");
	check_against_perf("p.data");
}

static void the_pipe_form(void **state)
{
	(void)state;
	record("-o -", ">p.data");
	check_against_perf("- <p.data");
}

static void the_compressed_form(void **state)
{
	(void)state;
	record("-z -o p.data", "");
	check_against_perf("p.data");
}

static void the_compressed_pipe_form(void **state)
{
	(void)state;
	record("-z -o -", ">p.data");
	check_against_perf("- <p.data");
}

static void the_directory_form(void **state)
{
	(void)state;
	record("--threads -o p.data", "");
	assert_contains(refusal("p.data", NULL, PTTRACE_EFORMAT), "it has no Intel PT event");
}

static void check_build_ids(const char *options)
{
	const struct recording *recording;
	const struct module *module;
	struct space_view view;
	const char *hex = "";

	record(options, "");
	recording = check_against_perf("p.data");
	view = spaces_view(recording->spaces, recording->task_events.items[0].pid,
			   recording->task_events.items[1].time);
	module = space_executable(&view);
	require(module && module->build_id.size);
	for (size_t i = 0; i < module->build_id.size; i++)
		hex = text("%s%02x", hex, module->build_id.bytes[i]);
	assert_string_equal(run_ok("perf buildid-list -i /bin/sh"), text("%s\n", hex));
}

static void build_ids_in_the_header(void **state)
{
	(void)state;
	check_build_ids("--buildid-all -o p.data");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_file_form),       cmocka_unit_test(the_pipe_form),
		cmocka_unit_test(the_compressed_form), cmocka_unit_test(the_compressed_pipe_form),
		cmocka_unit_test(the_directory_form),  cmocka_unit_test(build_ids_in_the_header),
	};

	return run_in_scratch(tests);
}
