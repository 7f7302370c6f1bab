/* What engines ask of the recorder: its clock, rings and mappings. */
#include "src/record/files/binaries.h"
#include "src/record/session/session.h"
#include "support/now.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#define TICK_MS 100

uint64_t recorder_now(const struct recorder *recorder)
{
	const struct perf_pt *pt = recorder->pt;

	if (!recorder->perf_clock || !pt)
		return monotonic_now();
	return pt->time_zero + (uint64_t)((__uint128_t)tsc_now() * pt->time_mult >> pt->time_shift);
}

static uint64_t read_tsc(void *context)
{
	const struct recorder *recorder = context;
	const struct perf_pt *pt = recorder->pt;

	if (recorder->perf_clock || !pt || !pt->time_mult)
		return tsc_now();
	return ((__uint128_t)(monotonic_now() - pt->time_zero) << pt->time_shift) / pt->time_mult;
}

int recorder_add_ring(struct recorder *recorder, struct ring *ring, struct pttrace_error *error)
{
	if (drain_add(session_of(recorder)->drain, ring, error))
		return -1;
	return ring->fd < 0 ? 0 : recorder_watch(recorder, ring->fd, NULL, NULL, error);
}

int recorder_drain(struct recorder *recorder, struct pttrace_error *error)
{
	return drain_all(session_of(recorder)->drain, error);
}

int recorder_retire_ring(struct recorder *recorder, struct ring *ring, struct pttrace_error *error)
{
	recorder_unwatch(recorder, ring->fd);
	return drain_retire(session_of(recorder)->drain, ring, error);
}

struct module *recorder_add_code(struct recorder *recorder, struct perf_mapping *mapping,
				 const struct perf_trailer *who)
{
	struct module *module =
		binaries_identify(session_of(recorder)->binaries, mapping, who->pid);

	perf_writer_mmap(recorder->writer, mapping, who);
	return module;
}

void recorder_add_mapping(struct recorder *recorder, const struct perf_mapping *mapping,
			  const struct perf_trailer *who)
{
	struct perf_mapping copy = *mapping;

	recorder_add_code(recorder, &copy, who);
}

static void on_mapping(void *recorder, const struct perf_mapping *mapping,
		       const struct perf_trailer *who)
{
	recorder_add_mapping(recorder, mapping, who);
}

int session_prepare(struct session *session, struct pttrace_error *error)
{
	struct recorder *recorder = &session->recorder;
	const struct record_options *options = &session->options;
	struct drain_setup setup = { .context = recorder,
				     .read_tsc = read_tsc,
				     .on_mapping = on_mapping };

	recorder->command = session->command;
	recorder->pid = recorder->attached.count ? recorder->attached.items[0] : 0;
	recorder->perf_clock = false;
	recorder->pt = NULL;
	recorder->tick_ms = TICK_MS;
	session->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (session->epoll < 0)
		return error_os(error, errno, "cannot wait for events");
	setup.writer = recorder->writer = perf_writer_new(session->output.fd);
	if (options->snapshot)
		setup.snapshot_size =
			options->ring_size ? options->ring_size : RECORD_DEFAULT_SNAPSHOT;
	session->drain = drain_new(&setup);
	session->binaries =
		binaries_new(recorder->writer, &recorder->user, recorder->attached.count);
	return recorder->writer && session->drain && session->binaries ? 0 : error_nomem(error);
}
