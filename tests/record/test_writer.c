/* Rings drained into a file, against what the reader and perf get out of it. */
#include "tests/record/common.h"

#include "decoder/model/recording.h"
#include "decoder/open.h"
#include "src/record/buffers/drain.h"
#include "src/record/buffers/history.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE 4096
#define AUX_SIZE (128 << 10)
#define RINGS 3

struct bench {
	int fd;
	struct perf_writer *writer;
	struct drain *drain;
	struct ring *rings[RINGS];
	struct pttrace_error error;
};

static uint64_t read_tsc(void *context)
{
	(void)context;
	return 1;
}

static struct bench open_bench(uint64_t max_size)
{
	static const struct perf_pt pt = { .attr = { .type = 8, .config = 0x2401 } };
	struct bench bench = { .fd = open("made.data", O_RDWR | O_CREAT | O_TRUNC, 0600) };

	bench.writer = perf_writer_new(bench.fd);
	bench.drain =
		drain_new(&(struct drain_setup){ .writer = bench.writer, .read_tsc = read_tsc });
	perf_writer_begin(bench.writer, &(struct perf_layout){ .pt = &pt, .max_size = max_size });
	for (int i = 0; i < RINGS; i++) {
		int memory = memfd_create("ring", 0);

		require(!ftruncate(memory, 2 * PAGE + AUX_SIZE));
		bench.rings[i] = ring_map_shared(memory, 0, PAGE, AUX_SIZE);
		require(bench.rings[i]);
		bench.rings[i]->tid = 100 + i;
		require(!drain_add(bench.drain, bench.rings[i], &bench.error));
		close(memory);
	}
	return bench;
}

static void close_bench(struct bench *bench)
{
	assert_int_equal(perf_writer_finish(bench->writer), 0);
	drain_free(bench->drain);
	perf_writer_free(bench->writer);
	close(bench->fd);
}

/* Never 0, which a reader may take for padding. */
static uint8_t byte_at(int32_t tid, uint64_t position)
{
	return 1 + (position * 7 + position / 251 + tid) % 255;
}

static void produce(struct bench *bench, uint64_t *seed)
{
	struct ring *ring = bench->rings[random_below(seed, RINGS)];
	uint64_t size = random_below(seed, random_below(seed, 4) ? 100 : AUX_SIZE + 1);

	for (uint64_t head = ring->control->aux_head; size--; ring->control->aux_head = ++head)
		ring->aux[head % AUX_SIZE] = byte_at(ring->tid, head);
	require(!drain_all(bench->drain, &bench->error));
}

/* Returns how many bytes of trace the file has. */
static uint64_t check_streams(void)
{
	struct pttrace_options options = { .size = sizeof(options) };
	struct pttrace_error error;
	struct recording *recording = recording_open("made.data", &options, &error);
	uint64_t total = 0;

	if (!recording)
		give_up("%s", error.message);
	for (size_t i = 0; i < recording->streams.count; i++) {
		const struct aux_stream *stream = &recording->streams.items[i];
		uint8_t *bytes = malloc(stream->size);
		uint64_t size = stream->size;

		require(bytes && !recording_read_aux(recording, stream, 0, bytes, size, &error));
		while (size && !bytes[size - 1])
			size--;
		for (uint64_t at = 0; at < size; at++)
			require(bytes[at] == byte_at(stream->tid, at));
		total += size;
		free(bytes);
	}
	recording_close(recording);
	return total;
}

static void trace_reaches_the_file_unchanged(void **state)
{
	(void)state;
	for (uint64_t round = 1; round <= 10; round++) {
		struct bench bench = open_bench(0);
		uint64_t seed = round, total;

		for (int i = 0; i < 60; i++)
			produce(&bench, &seed);
		total = drain_totals(bench.drain).trace_bytes;
		close_bench(&bench);
		assert_int_equal(check_streams(), total);
	}
}

static void the_size_limit_holds_and_is_used(void **state)
{
	(void)state;
	for (uint64_t round = 1; round <= 20; round++) {
		uint64_t seed = round, limit = 65536 + random_below(&seed, 500000);
		struct bench bench = open_bench(limit);
		struct stat file;

		while (!perf_writer_problem(bench.writer))
			produce(&bench, &seed);
		assert_int_equal(perf_writer_problem(bench.writer), EFBIG);
		produce(&bench, &seed);
		perf_writer_fact(bench.writer, "warning", "it still takes this");
		close_bench(&bench);
		require(!stat("made.data", &file));
		assert_in_range(file.st_size, check_streams(), limit);
		assert_true(check_streams() > limit - 24000);
	}
	assert_contains(run_ok("grep -ac 'it still takes this' made.data"), "1");
}

static void put_name(struct ring *ring, unsigned number)
{
	struct {
		struct perf_event_header header;
		int32_t pid, tid;
		char name[8];
		struct perf_trailer who;
	} record = {
		{ PERF_RECORD_COMM, 0, sizeof(record) }, 100, 100, "", { 100, 100, number + 1 }
	};

	memcpy(record.name, text("n%06u", number), sizeof(record.name));
	for (size_t i = 0; i < sizeof(record); i++)
		memcpy(ring->data + ring->control->data_head++ % PAGE, (char *)&record + i, 1);
}

static void records_that_wrap_reach_perf(void **state)
{
	struct bench bench = open_bench(0);
	const char *listing;

	(void)state;
	for (unsigned i = 0; i < 600; i++) {
		put_name(bench.rings[0], i);
		if (i % 50 == 49)
			require(!drain_all(bench.drain, &bench.error));
	}
	close_bench(&bench);
	listing = run_ok("perf script -i made.data --show-task-events");
	for (unsigned i = 0; i < 600; i++)
		assert_contains(listing, text("PERF_RECORD_COMM: n%06u:100/100\n", i));
}

/* An emulated program can write to its rings. */
static void a_damaged_ring_is_an_error(void **state)
{
	(void)state;
	for (int damage = 0; damage < 5; damage++) {
		struct bench bench = open_bench(0);
		struct ring *ring = bench.rings[1];
		static const uint16_t sizes[] = { 0, 8, 4000 };

		put_name(ring, 0);
		if (damage < 3)
			((struct perf_event_header *)ring->data)->size = sizes[damage];
		else
			*(damage == 3 ? &ring->control->data_head : &ring->control->aux_head) = -8;
		assert_int_equal(drain_all(bench.drain, &bench.error), -1);
		assert_contains(bench.error.message, "damaged");
		close_bench(&bench);
	}
}

static void history_is_the_end_of_the_stream(void **state)
{
	struct history history = { .size = 64 };
	uint64_t seed = 1, total = 0;

	(void)state;
	for (int i = 0; i < 500; i++) {
		uint64_t size = random_below(&seed, i % 5 ? 20 : 200), at;
		struct iovec parts[2];
		uint8_t bytes[200];

		for (uint64_t j = 0; j < size; j++)
			bytes[j] = byte_at(0, total++);
		require(history_add(&history, bytes, size));
		history_span(&history, parts);
		at = total < 64 ? 0 : total - 64;
		for (int part = 0; part < 2; part++)
			for (size_t j = 0; j < parts[part].iov_len; j++)
				require(((uint8_t *)parts[part].iov_base)[j] == byte_at(0, at++));
		assert_int_equal(at, total);
	}
	history_free(&history);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(trace_reaches_the_file_unchanged),
		cmocka_unit_test(the_size_limit_holds_and_is_used),
		cmocka_unit_test(records_that_wrap_reach_perf),
		cmocka_unit_test(a_damaged_ring_is_an_error),
		cmocka_unit_test(history_is_the_end_of_the_stream),
	};

	return run_in_scratch(tests);
}
