/* Passes the logs of a recording through a sieve. The times are then the same, so its long calls
 * must equal the recording's to the nanosecond, for any least duration. */
#include "src/record/buffers/sieve.h"
#include "support/map.h"
#include "support/vec.h"
#include "tests/lib/harness.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* In perf's file header. */
#define DATA_SECTION_AT 40

static void sift_note(struct perf_writer *writer, struct map *sieves, uint64_t least,
		      const struct note_header *note)
{
	const char *payload = (const char *)(note + 1);
	struct sieve *sieve = map_get(sieves, note->id);

	if (note->kind != NOTE_LOG) {
		perf_writer_note(writer, note->kind, note->id, payload, note->size);
		return;
	}
	if (!sieve)
		sieve = sieve_new(writer, note->id, (uint8_t)payload[1], least);
	require(sieve && map_put(sieves, note->id, sieve));
	sieve_add_chunk(sieve, payload, note->size, 0);
}

static void sift_file(const char *from, const char *to, uint64_t least)
{
	const char *file = read_file(from, NULL);
	int fd = open(to, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	struct perf_writer *writer = perf_writer_new(fd);
	struct map sieves = { 0 };
	struct sieve *sieve;
	uint64_t data[2];

	require(fd >= 0 && writer);
	perf_writer_begin(writer, &(struct perf_layout){ 0 });
	memcpy(data, file + DATA_SECTION_AT, sizeof(data));
	for (const char *at = file + data[0]; at < file + data[0] + data[1];) {
		const struct perf_event_header *record = (const void *)at;

		if (record->type == NOTE_RECORD_TYPE)
			sift_note(writer, &sieves, least, (const void *)(record + 1));
		else
			perf_writer_record(writer, record);
		at += record->size;
	}
	for (size_t at = 0; (sieve = map_next(&sieves, &at));)
		sieve_end(sieve);
	map_free(&sieves);
	assert_int_equal(perf_writer_finish(writer), 0);
	perf_writer_free(writer);
	close(fd);
}

static void list_calls(const char *path, uint64_t least, const char *listing)
{
	struct pttrace_options options = { sizeof(options), .all = true, .min_duration = least };
	struct pttrace_error error;
	struct pttrace *trace = pttrace_open(path, &options, &error);
	FILE *out = fopen(listing, "we");
	struct pttrace_batch batch;
	int result;

	require(trace && out);
	while ((result = pttrace_next(trace, &batch, &error)) > 0)
		for (const struct pttrace_event *event = batch.events;
		     event < batch.events + batch.count; event++)
			if (event->kind == PTTRACE_LEAVE)
				fprintf(out, "%d %" PRIu64 " %u %s %" PRIu64 " %#x\n",
					batch.thread->tid, event->time, event->depth,
					pttrace_function(trace, event->function).name,
					pttrace_call_duration(event), event->notes);
	assert_int_equal(result, 0);
	pttrace_close(trace);
	fclose(out);
	run_ok("test -s %s && sort -s -n -k1,1 -o %s %s", listing, listing, listing);
}

static void the_long_calls_stay_as_they_were(void **state)
{
	const char *source = *state;
	uint64_t seed = strlen(source);

	/* A call starts after a handler that ran in its PLT stub only if that handler is stored. */
	run_ok("%s -O2 -pthread %s " FIXTURES "/cases/%s -o case",
	       strstr(source, ".cpp") ? "g++" : "gcc", strstr(source, "signal") ? "-fno-plt" : "",
	       source);
	run_ok("rm -f all.data");
	/* No call is that short, so this gives event logs with all of them. */
	run(PTTRACE " record --engine translate -t 1ns -o all.data -- ./case %s >report",
	    strstr(source, "mutual") ? "3000" : "");
	for (uint64_t scale = 100; scale <= 100000; scale *= 4) {
		uint64_t least = scale + random_below(&seed, scale);
		struct outcome differences;

		sift_file("all.data", "long.data", least);
		list_calls("all.data", least, "wanted");
		list_calls("long.data", least, "found");
		differences = run("diff wanted found");
		if (differences.status)
			give_up("with -t %" PRIu64 "ns:\n%.2000s", least, differences.out);
	}
	run_ok("test $(stat -c %%s long.data) -lt $(stat -c %%s all.data)");
}

/* An argument chooses tests by a glob. */
int main(int argc, char **argv)
{
	static char sources[][24] = {
		"calls.c",        "jumps.c",      "tail_calls.c",   "mutual_tail_calls.c",
		"binding.c",      "longjmp.c",    "exceptions.cpp", "thread_exit.cpp",
		"signals.c",      "coroutines.c", "own_stacks.c",   "nested_signals.c",
		"signal_storm.c", "threads.c",    "other_stack.c",  "jit.c",
	};
	struct CMUnitTest tests[COUNT_OF(sources)];

	for (size_t i = 0; i < COUNT_OF(sources); i++)
		tests[i] = (struct CMUnitTest){ sources[i], the_long_calls_stay_as_they_were,
						.initial_state = sources[i] };
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return run_in_scratch(tests);
}
