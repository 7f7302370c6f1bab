/* From AUXTRACE records to streams: padding, losses and snapshots. */
#include "decoder/model/psb.h"
#include "tests/input/opened.h"

#define ON_CPU(cpu, time) ((struct who){ 10, 10, time, cpu })

static void pieces_join_without_their_padding(void **state)
{
	struct perf_file file = { .per_cpu = true };
	const struct recording *recording;

	(void)state;
	add_trace_text(&file, 0, "abc", ON_CPU(1, 100));
	add_trace_text(&file, 64, "ABCDEFGH", ON_CPU(0, 110));
	add_trace(&file, 3, "de\0", 3, ON_CPU(1, 120));
	add_trace_text(&file, 72, "IJ", ON_CPU(0, 130));
	add_trace_text(&file, 6, "fghijklm", ON_CPU(1, 140));
	recording = open_built(&file);
	assert_int_equal(recording->streams.count, 2);
	assert_string_equal(stream_text(recording, 0), "ABCDEFGHIJ......");
	assert_string_equal(stream_text(recording, 1), "abcde.fghijklm");
	assert_int_equal(recording->streams.items[1].cpu, 1);
	assert_int_equal(aux_extent_at(&recording->streams.items[1], 5)->reference, 120);
	assert_int_equal(aux_extent_at(&recording->streams.items[1], 6)->reference, 140);
}

static void a_jump_in_the_offsets_is_a_break(void **state)
{
	struct perf_file file = { 0 };

	(void)state;
	add_trace_text(&file, 0, "abcdefgh", ON_CPU(0, 100));
	add_trace_text(&file, 9, "ijklmnop", ON_CPU(0, 200));
	assert_string_equal(stream_text(open_built(&file), 0), "abcdefgh|trace lost|ijklmnop");
}

static void truncation_breaks_its_own_buffer_at_the_exact_byte(void **state)
{
	struct perf_file file = { .per_cpu = true };
	const struct recording *recording;

	(void)state;
	add_aux_stop(&file, 0, 2, 0, ON_CPU(0, 10));
	add_aux_stop(&file, 2, 3, PERF_AUX_FLAG_TRUNCATED, ON_CPU(0, 20));
	add_aux_stop(&file, 5, 0, PERF_AUX_FLAG_TRUNCATED, ON_CPU(0, 30));
	add_trace_text(&file, 0, "abcde", ON_CPU(0, 100));
	add_trace_text(&file, 0, "ABCDEFGH", ON_CPU(1, 100));
	add_trace_text(&file, 5, "fghijklmnopqr", ON_CPU(0, 200));
	add_aux_stop(&file, 5, 2, PERF_AUX_FLAG_PARTIAL, ON_CPU(0, 110));
	add_aux_stop(&file, 7, 11, PERF_AUX_FLAG_TRUNCATED, ON_CPU(0, 120));
	recording = open_built(&file);
	assert_string_equal(stream_text(recording, 0),
			    "abcde|trace buffer full|fg|a hypervisor interrupted tracing|"
			    "hijklmnopqr|trace buffer full|");
	assert_string_equal(stream_text(recording, 1), "ABCDEFGH");
}

static void a_lost_record_may_have_hidden_a_truncation(void **state)
{
	struct perf_file file = { .per_cpu = true };
	const struct recording *recording;

	(void)state;
	add_aux_stop(&file, 0, 3, 0, ON_CPU(0, 10));
	add_trace_text(&file, 0, "abc", ON_CPU(0, 20));
	add_trace_text(&file, 3, "def", ON_CPU(0, 40));
	add_lost(&file, ON_CPU(0, 50));
	add_aux_stop(&file, 6, 8, 0, ON_CPU(0, 50));
	add_trace_text(&file, 6, "ghijklmn", ON_CPU(0, 60));
	recording = open_built(&file);
	assert_string_equal(stream_text(recording, 0), "abcdef|records lost|ghijklmn");
	assert_contains(warnings_of(recording), "lost 5 records, so mappings");
}

static void a_lost_record_casts_doubt_only_on_its_cpu_and_time(void **state)
{
	struct perf_file file = { .per_cpu = true };
	const struct recording *recording;

	(void)state;
	for (int i = 0; i < 6; i++) {
		if (i == 3)
			add_lost(&file, ON_CPU(0, 25));
		add_trace_text(&file, i, text("%d", i), ON_CPU(0, 10 * i));
		add_trace_text(&file, i, text("%d", i), ON_CPU(1, 10 * i));
	}
	recording = open_built(&file);
	assert_string_equal(stream_text(recording, 0), "012|records lost|3|records lost|45.......");
	assert_string_equal(stream_text(recording, 1), "012345.......");
}

static void a_reused_thread_id_gets_a_stream_for_each_life(void **state)
{
	struct perf_file file = { 0 };
	const struct recording *recording;
	const struct aux_stream *streams;

	(void)state;
	add_fork(&file, 10, (struct who){ 10, 11, 100 });
	add_exit(&file, (struct who){ 10, 11, 200 });
	add_trace_text(&file, 0, "oldthrea", (struct who){ 10, 11, 210, 0 });
	add_trace_text(&file, 0, "newchild", (struct who){ 11, 11, 400, 1 });
	add_fork(&file, 10, (struct who){ 11, 11, 300 });
	add_aux_stop(&file, 0, 8, PERF_AUX_FLAG_TRUNCATED, (struct who){ 11, 11, 390 });
	recording = open_built(&file);
	streams = recording->streams.items;
	assert_string_equal(stream_text(recording, 0), "oldthrea");
	assert_string_equal(stream_text(recording, 1), "newchild|trace buffer full|");
	assert_true(streams[0].pid == 10 && streams[0].tid == 11 && streams[0].cpu == -1);
	assert_true(streams[1].pid == 11 && streams[1].tid == 11);
	assert_int_equal(streams[0].first_time, 100);
	assert_int_equal(streams[1].first_time, 300);
}

/* Bytes from 0 to 15, so that zeros are common, with a PSB every @period. */
static byte_list random_ring(uint64_t *seed, size_t size, size_t period)
{
	byte_list bytes = { 0 };

	while (bytes.count < size) {
		add_bytes(&bytes, PSB_BYTES, PSB_SIZE);
		for (size_t i = PSB_SIZE; i < period; i++)
			require(vec_push(&bytes, (uint8_t)random_below(seed, 16)));
	}
	return bytes;
}

static void check_stream_is(const struct recording *recording, const uint8_t *expected, size_t size)
{
	const struct aux_stream *stream = recording->streams.items;
	struct pttrace_error error;
	uint8_t *bytes = malloc(size);

	assert_int_equal(stream->breaks.count, 0);
	assert_in_range(stream->size, size, size + 7);
	assert_int_equal(recording_read_aux(recording, stream, 0, bytes, size, &error), 0);
	assert_memory_equal(bytes, expected, size);
	free(bytes);
}

static void overlapping_snapshots_give_each_byte_once(void **state)
{
	(void)state;
	for (uint64_t round = 0; round < 60; round++) {
		uint64_t seed = round;
		size_t period = 100 + random_below(&seed, round % 10 ? 500 : 90000);
		size_t ring = 4 * period + random_below(&seed, period), head = ring;
		byte_list trace = random_ring(&seed, 6 * ring, period);
		struct perf_file file = { .snapshot = true, .untimed = round % 2 };

		for (int i = 0; i < 5; i++) {
			/* At times nothing is new. */
			head += i && random_below(&seed, 5) ? random_below(&seed, 2 * period) : 0;
			add_trace(&file, head % ring, trace.items + head - ring, ring,
				  ON_CPU(0, 1));
		}
		check_stream_is(open_built(&file), trace.items, head);
		vec_free(&trace);
	}
}

static void snapshots_that_do_not_meet_have_a_break(void **state)
{
	struct perf_file file = { .snapshot = true };
	uint64_t seed = 1;
	byte_list trace = random_ring(&seed, 4000, 200);
	const struct aux_stream *stream;

	(void)state;
	add_trace(&file, 0, trace.items, 1000, ON_CPU(0, 1));
	add_trace(&file, 1000, trace.items + 2000, 1000, ON_CPU(0, 2));
	stream = open_built(&file)->streams.items;
	assert_int_equal(stream->size, 2000);
	assert_int_equal(stream->breaks.count, 1);
	assert_int_equal(stream->breaks.items[0].position, 1000);
	assert_string_equal(stream->breaks.items[0].reason, "between snapshots");
	vec_free(&trace);
}

static void every_cpu_of_a_cut_file_ends_in_a_break(void **state)
{
	struct perf_file file = { .per_cpu = true, .is_unfinished = true };
	const struct recording *recording;

	(void)state;
	add_switch(&file, 0, ON_CPU(0, 10));
	add_switch(&file, 0, ON_CPU(2, 20));
	add_trace_text(&file, 0, "abcdefgh", ON_CPU(0, 30));
	recording = open_built(&file);
	assert_int_equal(recording->streams.count, 2);
	assert_string_equal(stream_text(recording, 0), "abcdefgh|recording cut short|");
	assert_string_equal(stream_text(recording, 1), "|recording cut short|");
	assert_int_equal(recording->streams.items[1].cpu, 2);
}

#define SYNC_AT(tsc) PSB_BYTES "\x19" tsc "\0\0\0\0\0\0\x02\x23"

static void a_ring_that_reaches_less_far_back_begins_with_a_break(void **state)
{
	static const char earliest[] = "rest" SYNC_AT("\x10"), later[] = "rest" SYNC_AT("\x20"),
			  never_full[] = SYNC_AT("\x30"), full_from_sync[4096] = SYNC_AT("\x40");
	struct perf_file file = { .per_cpu = true, .snapshot = true };
	const struct aux_stream *streams;

	(void)state;
	add_trace(&file, 0, later, sizeof(later), ON_CPU(0, 100));
	add_trace(&file, 0, earliest, sizeof(earliest), ON_CPU(1, 100));
	add_trace(&file, 0, never_full, sizeof(never_full), ON_CPU(2, 100));
	add_trace(&file, 0, full_from_sync, sizeof(full_from_sync), ON_CPU(3, 100));
	streams = open_built(&file)->streams.items;
	assert_int_equal(streams[3].breaks.count, 1);
	assert_int_equal(streams[0].breaks.count, 1);
	assert_int_equal(streams[0].breaks.items[0].position, 0);
	assert_int_equal(streams[0].first_time, 0x10);
	assert_int_equal(streams[1].breaks.count + streams[2].breaks.count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pieces_join_without_their_padding),
		cmocka_unit_test(a_jump_in_the_offsets_is_a_break),
		cmocka_unit_test(truncation_breaks_its_own_buffer_at_the_exact_byte),
		cmocka_unit_test(a_lost_record_may_have_hidden_a_truncation),
		cmocka_unit_test(a_lost_record_casts_doubt_only_on_its_cpu_and_time),
		cmocka_unit_test(a_reused_thread_id_gets_a_stream_for_each_life),
		cmocka_unit_test(overlapping_snapshots_give_each_byte_once),
		cmocka_unit_test(snapshots_that_do_not_meet_have_a_break),
		cmocka_unit_test(every_cpu_of_a_cut_file_ends_in_a_break),
		cmocka_unit_test(a_ring_that_reaches_less_far_back_begins_with_a_break),
	};

	return run_in_scratch(tests);
}
