#include "src/record/engines/uprobe/tracees.h"

#include "decoder/log/file.h"
#include "src/record/buffers/ring.h"
#include "src/record/session/events.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define LOST_REASON "probe hits lost"

struct tracee *tracee_get(struct tracees *tracees, pid_t tid)
{
	struct tracee *tracee = map_get(&tracees->by_tid, tid);

	if (tracee)
		return tracee;
	tracee = calloc(1, sizeof(*tracee));
	if (!tracee || !map_put(&tracees->by_tid, tid, tracee)) {
		free(tracee);
		return NULL;
	}
	tracee->tid = tid;
	tracee->tracees = tracees;
	return tracee;
}

static struct recorder *recorder_of(const struct tracee *tracee)
{
	return tracee->tracees->files->uprobes->recorder;
}

static void take_sample(struct tracee *tracee, const struct perf_event_header *record)
{
	struct hit hit;
	struct probe *probe = uprobes_read(tracee->tracees->files->uprobes, record, &hit);

	if (!probe)
		return;
	probe->hits++;
	tracee->hits_read++;
	if (tracee->last_probe)
		costs_add(&tracee->tracees->costs, tracee->last_probe,
			  hit.time - tracee->thread_log.time);
	tracee->last_probe = probe;
	thread_log_hit(&tracee->thread_log, &hit);
}

static void note_loss(struct tracee *tracee, uint64_t count)
{
	tracee->hits_read += count;
	tracee->tracees->hits_lost += count;
	thread_log_gap(&tracee->thread_log, tracee->thread_log.time, LOST_REASON);
}

static int take_record(void *context, const struct perf_event_header *record,
		       struct pttrace_error *error)
{
	struct tracee *tracee = context;

	log_thread(&tracee->thread_log.log, tracee->process->pid, tracee->tid);
	if (record->type == PERF_RECORD_SAMPLE)
		take_sample(tracee, record);
	else if (record->type == PERF_RECORD_LOST)
		note_loss(tracee, ((const uint64_t *)(record + 1))[1]);
	return tracee->thread_log.out_of_memory ? error_nomem(error) : 1;
}

static int on_record(struct ring *ring, const struct perf_event_header *record,
		     struct pttrace_error *error)
{
	return take_record(ring->context, record, error);
}

static void on_drained(struct ring *ring)
{
	struct tracee *tracee = ring->context;

	log_flush(&tracee->thread_log.log);
}

int tracee_drain(struct tracee *tracee, struct pttrace_error *error)
{
	int result = tracee->ring ? ring_read(tracee->ring, take_record, tracee, error) : 0;

	if (tracee->ring)
		log_flush(&tracee->thread_log.log);
	return result < 0 ? -1 : 0;
}

int tracee_gap(struct tracee *tracee, const char *reason, struct pttrace_error *error)
{
	if (tracee_drain(tracee, error))
		return -1;
	log_thread(&tracee->thread_log.log, tracee->process->pid, tracee->tid);
	thread_log_gap(&tracee->thread_log, recorder_now(recorder_of(tracee)), reason);
	log_flush(&tracee->thread_log.log);
	return 0;
}

/* Few threads can run at once, so with many of them each one fills its ring more slowly. */
static uint64_t ring_size(const struct tracee *tracee)
{
	uint64_t wanted = recorder_of(tracee)->options->ring_size;
	size_t threads = tracee->tracees->by_tid.count;

	return wanted ? wanted : threads <= 2 ? 8 << 20 : threads <= 128 ? 2 << 20 : 512 << 10;
}

static int open_ring(struct tracee *tracee, struct pttrace_error *error)
{
	uint64_t size = ring_size(tracee);
	int fd = uprobes_open_ring(tracee->tracees->files->uprobes, tracee->tid, size, error);
	struct ring *ring;

	if (fd < 0)
		return errno == ESRCH ? 0 : -1;
	ring = ring_map_event(fd, size, 0, false);
	if (!ring) {
		int result = errno == ENODEV ? 0 : event_explain_mapping(errno, size, error);

		close(fd);
		return result;
	}
	ring->fd = fd;
	ring->context = tracee;
	ring->on_record = on_record;
	ring->on_drained = on_drained;
	if (recorder_add_ring(recorder_of(tracee), ring, error))
		return -1;
	tracee->ring = ring;
	return 0;
}

static bool save_in_sieve(struct log_writer *log, const void *bytes, size_t size)
{
	sieve_add_chunk(log->context, bytes, size, 0);
	return true;
}

/* False if memory ran out. */
static bool add_sieve(struct tracee *tracee)
{
	const struct recorder *recorder = recorder_of(tracee);
	struct log_writer *log = &tracee->thread_log.log;

	if (!recorder->options->min_duration)
		return true;
	tracee->sieve = sieve_new(recorder->writer, log->id, 0, recorder->options->min_duration);
	if (tracee->sieve) {
		log->context = tracee->sieve;
		log->save = save_in_sieve;
	}
	return tracee->sieve;
}

int tracees_catch_up(struct tracees *tracees, struct pttrace_error *error)
{
	uint64_t now = recorder_now(tracees->files->uprobes->recorder);
	size_t position = 0;

	if (now < tracees->caught_up + SIEVE_PERIOD)
		return 0;
	tracees->caught_up = now;
	for (struct tracee *tracee; (tracee = map_next(&tracees->by_tid, &position));) {
		if (tracee->sieve && tracee_drain(tracee, error))
			return -1;
		if (tracee->sieve)
			sieve_catch_up(tracee->sieve, now);
	}
	return 0;
}

int tracee_begin(struct tracee *tracee, struct probed_process *process, struct pttrace_error *error)
{
	struct probed_process *fresh = process ? NULL : calloc(1, sizeof(*fresh));
	struct tracees *tracees = tracee->tracees;
	const struct selection *selection = &tracees->files->selection;
	struct log_writer log = { tracees->log_count++, 0, &tracees->page, log_save_in_file,
				  recorder_of(tracee)->writer };

	if (fresh) {
		fresh->pid = tracee->tid;
		process = fresh;
	}
	if (!process || !vec_push(&process->threads, tracee)) {
		free(fresh);
		return error_nomem(error);
	}
	tracee->process = process;
	tracee->thread_log = thread_log_make(log, &process->placements,
					     selection->choices & (CHOICE_ONLY | CHOICE_SKIP),
					     selection->choices & CHOICE_ONLY);
	return add_sieve(tracee) ? open_ring(tracee, error) : error_nomem(error);
}

static int place(struct probed_process *process, const struct probed_files *files,
		 struct pttrace_error *error)
{
	process->placements.count = 0;
	for (size_t i = 0; i < process->mappings.count; i++) {
		const struct code_mapping *mapping = &process->mappings.items[i];

		if (mapping_is_probed(files, mapping) &&
		    !vec_push(&process->placements,
			      (struct placement){ mapping->start, mapping->end, mapping->bias,
						  &mapping->file->plan }))
			return error_nomem(error);
	}
	return 0;
}

int tracee_fork(struct tracee *child, struct tracee *parent, struct pttrace_error *error)
{
	const mapping_list *mappings = &parent->process->mappings;

	if (tracee_drain(parent, error) || tracee_begin(child, NULL, error))
		return -1;
	sieve_keep_open_calls(parent->sieve);
	child->process->loaded = parent->process->loaded;
	for (size_t i = 0; i < mappings->count; i++)
		if (!vec_push(&child->process->mappings, mappings->items[i]))
			return error_nomem(error);
	thread_log_inherit(&child->thread_log, &parent->thread_log);
	return place(child->process, child->tracees->files, error) ? -1
								   : tracee_arm(child, true, error);
}

static int arm_event(struct tracee *tracee, const struct code_mapping *mapping, enum role role,
		     bool inherited, struct pttrace_error *error)
{
	struct uprobe_request wanted = { &mapping->file->events[role], tracee->tid,
					 role_is_hook(role) ? -1 : tracee->ring->fd, inherited,
					 mapping->bias };
	struct armed armed = { mapping->file, role };

	for (size_t i = 0; i < tracee->armed.count; i++)
		if (tracee->armed.items[i].file == mapping->file &&
		    tracee->armed.items[i].role == role)
			return 0;
	armed.fd = uprobes_open(tracee->tracees->files->uprobes, &wanted, error);
	if (armed.fd < 0)
		return errno == ESRCH || errno == ENODEV ? 0 : -1;
	if (vec_push(&tracee->armed, armed))
		return 0;
	close(armed.fd);
	return error_nomem(error);
}

int tracee_arm(struct tracee *tracee, bool inherited, struct pttrace_error *error)
{
	const struct probed_process *process = tracee->process;

	for (size_t i = 0; tracee->ring && !tracee->exiting && i < process->mappings.count; i++) {
		const struct code_mapping *mapping = &process->mappings.items[i];
		bool probed = process->loaded && mapping_is_probed(tracee->tracees->files, mapping);

		for (enum role role = probed            ? ROLE_PROBES
				      : process->loaded ? ROLE_UNWIND
							: ROLE_LOADER;
		     role < ROLE_COUNT; role++)
			if (mapping->file->events[role].id &&
			    arm_event(tracee, mapping, role, inherited, error))
				return -1;
	}
	return 0;
}

int probed_process_arm(struct probed_process *process, struct pttrace_error *error)
{
	/* Earlier hits belong to the files that were there before. */
	for (size_t i = 0; i < process->threads.count; i++)
		if (tracee_drain(process->threads.items[i], error))
			return -1;
	if (place(process, process->threads.items[0]->tracees->files, error))
		return -1;
	for (size_t i = 0; i < process->threads.count; i++)
		if (tracee_arm(process->threads.items[i], false, error))
			return -1;
	return 0;
}

void tracee_silence(struct tracee *tracee)
{
	for (size_t i = 0; i < tracee->armed.count; i++)
		ioctl(tracee->armed.items[i].fd, PERF_EVENT_IOC_DISABLE, 0);
}

void tracee_disarm(struct tracee *tracee, const struct probed_file *file)
{
	struct drain_thread *drain_thread = &tracee->tracees->files->uprobes->drain_thread;

	drain_thread_resume(drain_thread);
	for (size_t i = tracee->armed.count; i--;) {
		const struct armed *armed = &tracee->armed.items[i];
		uint64_t count;

		if (file && armed->file != file)
			continue;
		if (!role_is_hook(armed->role) && read(armed->fd, &count, sizeof(count)) > 0)
			tracee->hits_counted += count;
		close(armed->fd);
		tracee->armed.items[i] = tracee->armed.items[--tracee->armed.count];
	}
	drain_thread_pause(drain_thread);
}

static void leave_process(struct tracee *tracee)
{
	struct probed_process *process = tracee->process;
	size_t i = 0;

	while (process->threads.items[i] != tracee)
		i++;
	process->threads.items[i] = process->threads.items[--process->threads.count];
	if (process->threads.count)
		return;
	vec_free(&process->threads);
	vec_free(&process->mappings);
	vec_free(&process->placements);
	free(process);
}

static void tracee_free(struct tracee *tracee)
{
	tracee_disarm(tracee, NULL);
	tracee->tracees->costs.calls += tracee->thread_log.calls;
	if (tracee->process)
		leave_process(tracee);
	thread_log_reset(&tracee->thread_log);
	sieve_end(tracee->sieve);
	vec_free(&tracee->armed);
	free(tracee);
}

int tracee_end(struct tracee *tracee, struct pttrace_error *error)
{
	int result = 0;

	tracee_disarm(tracee, NULL);
	if (tracee->ring)
		result = recorder_retire_ring(recorder_of(tracee), tracee->ring, error);
	/* The kernel tells of lost hits only with the next one that fits. */
	if (tracee->ring && tracee->hits_counted > tracee->hits_read) {
		note_loss(tracee, tracee->hits_counted - tracee->hits_read);
		log_flush(&tracee->thread_log.log);
	}
	map_remove(&tracee->tracees->by_tid, tracee->tid);
	tracee_free(tracee);
	return result;
}

void tracees_free(struct tracees *tracees)
{
	size_t position = 0;

	for (struct tracee *tracee; (tracee = map_next(&tracees->by_tid, &position));)
		tracee_free(tracee);
	map_free(&tracees->by_tid);
}
