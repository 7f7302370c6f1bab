#include "src/record/engines/python/receiver.h"

#include <signal.h>

struct python_log {
	struct python_slot *slot;
	uint32_t id, saved, starts_read;
	int32_t pid; /* as the process sees itself */
};

typedef VEC(struct python_log) log_list;

static log_list *logs_of(struct process_channel *channel)
{
	return (log_list *)channel->state;
}

static void save_page(struct receiver *receiver, const struct python_log *log)
{
	const struct log_page *page = &log->slot->pages[log->saved % SLOT_PAGES];
	uint32_t size = page->size;

	if (size > LOG_HEADER_SIZE && size <= sizeof(page->bytes))
		perf_writer_note(receiver->recorder->writer, NOTE_LOG, log->id, page->bytes, size);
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
	}
	log->slot->saved = log->saved;
}

static int drain_process(struct receiver *receiver, struct process_channel *channel,
			 struct pttrace_error *error)
{
	log_list *logs = logs_of(channel);

	for (struct python_slot *slot; (slot = channel_reader_slot(channel->reader, logs->count));)
		if (!vec_push(logs, (struct python_log){ slot, receiver->log_count++ }))
			return error_nomem(error);
	for (size_t i = 0; i < logs->count; i++)
		drain_log(receiver, &logs->items[i]);
	return 0;
}

int receiver_drain(struct receiver *receiver, struct pttrace_error *error)
{
	for (size_t i = 0; i < receiver->channels->open.count; i++)
		if (drain_process(receiver, receiver->channels->open.items[i], error))
			return -1;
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
		const struct python_log *log = &logs_of(channel)->items[i];
		struct perf_trailer who = { log->pid, log->slot->tid, recorder_now(recorder) };

		save_page(receiver, log);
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
