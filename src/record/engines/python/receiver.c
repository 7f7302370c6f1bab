#include "src/record/engines/python/receiver.h"

#include "src/record/buffers/sieve.h"

#include <signal.h>
#include <string.h>

struct python_log {
	struct python_slot *slot;
	uint32_t id, saved, starts_read;
	int32_t pid;         /* as the process sees itself */
	struct sieve *sieve; /* NULL without -t */
	uint32_t sifted;     /* bytes of the page that is being written */
};

typedef VEC(struct python_log) log_list;

static log_list *logs_of(struct process_channel *channel)
{
	return (log_list *)channel->state;
}

static void save_page(struct receiver *receiver, struct python_log *log)
{
	static uint8_t copy[NOTE_PAYLOAD_MAX]; /* which the program cannot change meanwhile */
	const struct log_page *page = &log->slot->pages[log->saved % SLOT_PAGES];
	uint32_t size = page->size;

	if (size <= LOG_HEADER_SIZE || size > sizeof(page->bytes) || size == log->sifted)
		return;
	if (log->sieve) {
		sieve_add_chunk(log->sieve, memcpy(copy, page->bytes, size), size, log->sifted);
		log->sifted = size;
	} else {
		perf_writer_note(receiver->recorder->writer, NOTE_LOG, log->id, page->bytes, size);
	}
}

static void name_threads(struct receiver *receiver, struct python_log *log)
{
	uint32_t count = log->slot->starts_written - log->starts_read;

	if (!count || count > SLOT_STARTS)
		return;
	for (; count; count--) {
		struct thread_start start = log->slot->starts[log->starts_read++ % SLOT_STARTS];
		struct perf_trailer who = { start.pid, start.tid, start.time };

		start.name[sizeof(start.name) - 1] = 0;
		perf_writer_comm(receiver->recorder->writer, start.name, false, &who);
		log->pid = start.pid;
	}
	log->slot->starts_read = log->starts_read;
}

static void drain_log(struct receiver *receiver, struct python_log *log)
{
	uint32_t count = log->slot->filled - log->saved;

	name_threads(receiver, log);
	if (!count || count >= SLOT_PAGES)
		return;
	for (; count; count--) {
		save_page(receiver, log);
		log->slot->pages[log->saved++ % SLOT_PAGES].size = 0;
		log->sifted = 0;
	}
	log->slot->saved = log->saved;
}

/* False if memory ran out. */
static bool add_log(struct receiver *receiver, log_list *logs, struct python_slot *slot)
{
	const struct recorder *recorder = receiver->recorder;
	uint64_t least = recorder->options->min_duration;
	struct python_log log = { slot, receiver->log_count++ };

	if (!vec_reserve(logs, logs->count + 1) ||
	    (least && !(log.sieve = sieve_new(recorder->writer, log.id, 0, least))))
		return false;
	logs->items[logs->count++] = log;
	slot->log_id_plus_one = log.id + 1;
	return true;
}

/* With -t: writes the calls that have become long. */
static void catch_up(struct receiver *receiver, log_list *logs, uint64_t now)
{
	for (size_t i = 0; i < logs->count; i++) {
		save_page(receiver, &logs->items[i]);
		sieve_catch_up(logs->items[i].sieve, now);
	}
}

static int drain_process(struct receiver *receiver, struct process_channel *channel,
			 struct pttrace_error *error)
{
	log_list *logs = logs_of(channel);

	for (struct python_slot *slot; (slot = channel_reader_slot(channel->reader, logs->count));)
		if (!add_log(receiver, logs, slot))
			return error_nomem(error);
	for (size_t i = 0; i < logs->count; i++)
		drain_log(receiver, &logs->items[i]);
	return 0;
}

int receiver_drain(struct receiver *receiver, struct pttrace_error *error)
{
	uint64_t now = recorder_now(receiver->recorder);
	bool is_due = receiver->recorder->options->min_duration &&
		      now >= receiver->caught_up + SIEVE_PERIOD;

	if (is_due)
		receiver->caught_up = now;
	for (size_t i = 0; i < receiver->channels->open.count; i++) {
		struct process_channel *channel = receiver->channels->open.items[i];

		if (drain_process(receiver, channel, error))
			return -1;
		if (is_due)
			catch_up(receiver, logs_of(channel), now);
	}
	channels_wake(receiver->channels);
	return 0;
}

/* With @exited, frames still open end now, not at their last event. */
static int finish_process(void *context, struct process_channel *channel, bool exited,
			  struct pttrace_error *error)
{
	const struct python_header *header = channel_reader_header(channel->reader);
	struct receiver *receiver = context;
	struct recorder *recorder = receiver->recorder;
	int result = drain_process(receiver, channel, error);
	struct crash crash = header->crash;

	for (size_t i = 0; i < logs_of(channel)->count; i++) {
		struct python_log *log = &logs_of(channel)->items[i];
		struct perf_trailer who = { log->pid, log->slot->tid, recorder_now(recorder) };

		save_page(receiver, log);
		sieve_end(log->sieve);
		log->sieve = NULL;
		if (exited && who.tid)
			perf_writer_task(recorder->writer, PERF_RECORD_EXIT, who.pid, who.tid,
					 &who);
	}
	if (exited && crash.signal > 0 && crash.signal < NSIG)
		recorder_crash(recorder, &(struct crash){ crash.time, crash.ip, crash.address,
							  crash.pid, crash.tid, crash.signal,
							  crash.code, .has_ip = true });
	if (header->unrecorded_threads)
		recorder_say(
			recorder, MESSAGE_WARNING,
			"%u threads of process %d are not recorded: there was no trace buffer for them",
			header->unrecorded_threads, channel->pid);
	return result;
}

static void release_process(struct process_channel *channel)
{
	for (size_t i = 0; i < logs_of(channel)->count; i++)
		sieve_end(logs_of(channel)->items[i].sieve);
	vec_free(logs_of(channel));
}

int receiver_open(struct receiver *receiver, struct recorder *recorder, struct pttrace_error *error)
{
	struct channels_setup setup = {
		.layout = python_layout,
		.state_size = sizeof(log_list),
		.context = receiver,
		.finish = finish_process,
		.release = release_process,
	};

	*receiver = (struct receiver){ recorder, channels_new(recorder, &setup, error) };
	return receiver->channels ? 0 : -1;
}
