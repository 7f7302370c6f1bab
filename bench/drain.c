/* drain [FOLDER [MB/S [SECONDS]]]: whether the recorder's drain keeps up with a PMU.
 *
 * A thread plays the hardware: it publishes trace at a fixed rate, wakes the drain at each quarter
 * of the ring, and loses what does not fit. It writes no bytes, as hardware uses no CPU for that.
 * A last run with no pacing gives the drain's top rate. FOLDER defaults to /dev/shm. */
#include "src/record/buffers/drain.h"
#include "support/now.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#define DATA_SIZE (64 << 10)
#define AUX_SIZE (32 << 20) /* the pt engine's default on up to four CPUs */
#define STEP (256 << 10)

struct hardware {
	struct ring *ring;
	int wake;
	double bytes_per_ns;
	uint64_t total, lost;
	bool done;
};

static void *produce(void *context)
{
	struct hardware *hardware = context;
	struct perf_event_mmap_page *control = hardware->ring->control;
	uint64_t start = monotonic_now(), head = 0;

	for (uint64_t made = STEP; made <= hardware->total; made += STEP) {
		uint64_t due = start + (uint64_t)((double)made / hardware->bytes_per_ns);
		struct timespec when = { due / 1000000000, due % 1000000000 };

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &when, NULL);
		if (head + STEP - __atomic_load_n(&control->aux_tail, __ATOMIC_ACQUIRE) >
		    AUX_SIZE) {
			hardware->lost += STEP;
			continue;
		}
		head += STEP;
		if (head % (AUX_SIZE / 4))
			continue;
		__atomic_store_n(&control->aux_head, head, __ATOMIC_RELEASE);
		eventfd_write(hardware->wake, 1);
	}
	__atomic_store_n(&control->aux_head, head, __ATOMIC_RELEASE);
	__atomic_store_n(&hardware->done, true, __ATOMIC_RELEASE);
	eventfd_write(hardware->wake, 1);
	return NULL;
}

static uint64_t read_tsc(void *context)
{
	(void)context;
	return monotonic_now();
}

static void check(bool condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "drain: cannot %s\n", what);
	exit(1);
}

static void follow_hardware(struct drain *drain, struct hardware *hardware)
{
	struct pttrace_error error;
	pthread_t thread;
	eventfd_t count;
	bool done;

	check(!pthread_create(&thread, NULL, produce, hardware), "start a thread");
	do {
		eventfd_read(hardware->wake, &count);
		done = __atomic_load_n(&hardware->done, __ATOMIC_ACQUIRE);
		check(!drain_all(drain, &error), "drain");
	} while (!done);
	pthread_join(thread, NULL);
}

static void drain_flat_out(struct drain *drain, struct hardware *hardware)
{
	struct pttrace_error error;

	for (uint64_t head = AUX_SIZE / 4; head <= hardware->total; head += AUX_SIZE / 4) {
		hardware->ring->control->aux_head = head;
		check(!drain_all(drain, &error), "drain");
	}
}

/* Returns the megabytes per second that reached the file. */
static double run(const char *folder, struct hardware *hardware,
		  void (*drive)(struct drain *, struct hardware *))
{
	int file = open(folder, O_TMPFILE | O_RDWR, 0600), memory = memfd_create("ring", 0);
	struct perf_writer *writer = perf_writer_new(file);
	struct drain *drain =
		drain_new(&(struct drain_setup){ .writer = writer, .read_tsc = read_tsc });
	static const struct perf_pt pt = { .per_cpu = true };
	struct pttrace_error error;
	uint64_t start;
	double rate;

	check(file >= 0 && writer && drain, "make the file");
	check(!ftruncate(memory, getpagesize() + DATA_SIZE + AUX_SIZE), "make the ring");
	hardware->ring = ring_map_shared(memory, 0, DATA_SIZE, AUX_SIZE);
	check(hardware->ring && !drain_add(drain, hardware->ring, &error), "map the ring");
	memset(hardware->ring->aux, 0x06, AUX_SIZE);
	perf_writer_begin(writer, &(struct perf_layout){ .pt = &pt });

	start = monotonic_now();
	drive(drain, hardware);
	check(!perf_writer_problem(writer) && !perf_writer_finish(writer), "write the file");
	rate = 1e3 * (double)perf_writer_size(writer) / (double)(monotonic_now() - start);

	drain_free(drain);
	perf_writer_free(writer);
	close(memory);
	close(file);
	return rate;
}

int main(int argc, char **argv)
{
	const char *folder = argc > 1 ? argv[1] : "/dev/shm";
	double wanted = argc > 2 ? strtod(argv[2], NULL) : 500;
	double seconds = argc > 3 ? strtod(argv[3], NULL) : 2, rate;
	struct hardware hardware = { .wake = eventfd(0, 0),
				     .bytes_per_ns = wanted / 1e3,
				     .total = (uint64_t)(wanted * seconds * 1e6) };

	check(wanted > 0 && seconds > 0, "run at that rate");
	rate = run(folder, &hardware, follow_hardware);
	printf("paced at %.0f MB/s: %.0f MB/s written, %.2f%% lost\n", wanted, rate,
	       100.0 * (double)hardware.lost / (double)hardware.total);
	printf("flat out: %.0f MB/s\n", run(folder, &hardware, drain_flat_out));
	return hardware.lost != 0;
}
