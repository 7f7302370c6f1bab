#include "src/record/buffers/ring.h"
#include "src/record/engines/translate/translator.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

enum {
	EDGES_IN_NOTE = (NOTE_PAYLOAD_MAX - sizeof(struct call_edges)) / sizeof(struct call_edge),
	PACKET_BODY_MAX = 256,
};

static struct perf_writer *writer_of(const struct traced_process *process)
{
	return process->translator->recorder->writer;
}

static int on_process_exit(void *context, int fd, struct pttrace_error *error)
{
	struct traced_process *process = context;

	recorder_unwatch(process->translator->recorder, fd);
	return process_finish(process, NULL, error);
}

struct traced_process *process_new(struct translator *translator, pid_t pid, int fd,
				   struct pttrace_error *error)
{
	struct channel_layout layout = shared_layout(translator->settings.ring_size);
	struct traced_process *process = calloc(1, sizeof(*process));

	if (!process || !vec_reserve(&translator->processes, translator->processes.count + 1)) {
		free(process);
		error_nomem(error);
		return NULL;
	}
	*process = (struct traced_process){ translator, .pid = pid,
					    .pidfd = (int)syscall(SYS_pidfd_open, pid, 0),
					    .image = ++translator->image_count,
					    .start_time = monotonic_now() };
	if (process->pidfd < 0 ||
	    getrandom(process->token, sizeof(process->token), 0) != sizeof(process->token))
		error_os(error, errno, "cannot follow process %d", pid);
	else
		process->channel = channel_reader_open(fd, &layout, translator->wake, error);
	if (!process->channel ||
	    recorder_watch(translator->recorder, process->pidfd, on_process_exit, process, error)) {
		process_free(process);
		return NULL;
	}
	process->shared = channel_reader_header(process->channel);
	process->shared->pid = pid;
	memcpy(process->shared->token, process->token, sizeof(process->token));
	translator->processes.items[translator->processes.count++] = process;
	return process;
}

void process_free(struct traced_process *process)
{
	for (size_t i = 0; i < process->threads.count; i++)
		chunks_free(process->threads.items[i]);
	vec_free(&process->threads);
	free(process->edges.known);
	channel_reader_close(process->channel);
	if (process->pidfd >= 0)
		close(process->pidfd);
	free(process);
}

bool process_has_exited(const struct traced_process *process)
{
	return poll(&(struct pollfd){ .fd = process->pidfd, .events = POLLIN }, 1, 0) > 0;
}

struct thread_chunks *process_thread(const struct traced_process *process, pid_t tid)
{
	for (size_t i = 0; i < process->threads.count; i++)
		if (process->threads.items[i] && process->threads.items[i]->ids.tid == tid)
			return process->threads.items[i];
	return NULL;
}

static void write_edges(const struct traced_process *process, uint32_t count)
{
	struct call_edges header = { process->edges_saved, process->parent_image, process->pid };
	const struct iovec parts[] = {
		{ &header, sizeof(header) },
		{ &process->shared->edges[header.first % EDGE_RING],
		  count * sizeof(struct call_edge) },
	};

	perf_writer_note_parts(writer_of(process), NOTE_EDGES, process->image, parts, 2);
}

/* Before any chunk that can use them, for the sake of a file that is cut short. */
int process_save_edges(struct traced_process *process, struct pttrace_error *error)
{
	uint32_t left = process->shared->edges_made - process->edges_saved;

	if (left > EDGE_RING)
		return ring_damaged(error);
	while (left || !process->has_edges) {
		uint32_t count =
			MIN(MIN(left, EDGES_IN_NOTE), EDGE_RING - process->edges_saved % EDGE_RING);

		if (!process->translator->sifter)
			write_edges(process, count);
		else if (!sifting_add_edges(
				 &process->edges,
				 &process->shared->edges[process->edges_saved % EDGE_RING], count))
			return error_nomem(error);
		process->has_edges = true;
		process->translator->has_edges |= count > 0;
		process->edges_saved += count;
		left -= count;
	}
	process->shared->edges_saved = process->edges_saved;
	return 0;
}

static void end_thread(struct traced_process *process, size_t index, uint64_t exit_time)
{
	struct thread_chunks *chunks = process->threads.items[index];
	struct perf_trailer who = { chunks->ids.pid, chunks->ids.tid, exit_time };

	if (exit_time && !chunks->is_in_exec && !process->translator->is_frozen)
		perf_writer_task(writer_of(process), PERF_RECORD_EXIT, who.pid, who.tid, &who);
	chunks_end(process->translator, chunks);
	process->threads.items[index] = NULL;
}

static int start_thread(struct traced_process *process, size_t index, const struct packet *packet,
			const struct packet_start *start, struct pttrace_error *error)
{
	struct perf_trailer who = { start->ids.pid, start->ids.tid,
				    clock_time(process->translator, packet->ticks) };

	chunks_end(process->translator, process->threads.items[index]);
	process->threads.items[index] = chunks_new(process, start->ids, packet->value);
	if (!process->threads.items[index])
		return error_nomem(error);
	if (start->parent.pid)
		perf_writer_task(writer_of(process), PERF_RECORD_FORK, start->parent.pid,
				 start->parent.tid, &who);
	who.time++;
	perf_writer_comm(writer_of(process), start->name, false, &who);
	return 0;
}

static void write_crash(const struct traced_process *process, const struct perf_trailer *who,
			const struct packet_crash *crash)
{
	recorder_crash(process->translator->recorder, &(struct crash){ .time = who->time,
								       .pid = who->pid,
								       .tid = who->tid,
								       .signal = crash->signal,
								       .code = crash->code,
								       .has_ip = true,
								       .ip = crash->instruction,
								       .address = crash->address });
}

/* Any packet but a chunk. */
static int take_event(struct traced_process *process, size_t index, const struct packet *packet,
		      const struct iovec parts[2], struct pttrace_error *error)
{
	struct translator *translator = process->translator;
	struct thread_chunks *chunks = process->threads.items[index];
	union {
		struct packet_start start;
		struct packet_crash crash;
		char text[PACKET_BODY_MAX + 1];
	} body;
	struct perf_trailer who;

	if (packet->size > PACKET_BODY_MAX)
		return ring_damaged(error);
	memset(&body, 0, sizeof(body));
	memcpy(mempcpy(&body, parts[0].iov_base, parts[0].iov_len), parts[1].iov_base,
	       parts[1].iov_len);
	if (packet->kind == PACKET_START)
		return start_thread(process, index, packet, &body.start, error);
	if (!chunks)
		return 0;
	who = (struct perf_trailer){ chunks->ids.pid, chunks->ids.tid,
				     clock_time(translator, packet->ticks) };
	chunks->last_ticks = packet->ticks;
	if (packet->kind == PACKET_NAME)
		perf_writer_comm(writer_of(process), body.text, false, &who);
	else if (packet->kind == PACKET_END)
		end_thread(process, index, who.time + EXIT_MARGIN);
	else if (packet->kind == PACKET_FORK)
		sieve_keep_open_calls(chunks->sifted.sieve);
	else if (packet->kind == PACKET_CRASH)
		write_crash(process, &who, &body.crash);
	else if (!translator->is_stopping)
		chunks_add_gap(translator, chunks,
			       report_obstacle(translator, who.pid, body.text, packet->value));
	return 0;
}

static int drain_slot(struct traced_process *process, size_t index, struct thread_slot *slot,
		      struct pttrace_error *error)
{
	uint64_t size = process->translator->settings.ring_size;
	uint64_t head = slot->head, tail = slot->tail;

	if (head - tail > size || tail % sizeof(struct packet))
		return ring_damaged(error);
	if (head != tail && process_save_edges(process, error))
		return -1;
	while (tail != head) {
		struct thread_chunks *chunks = process->threads.items[index];
		struct packet packet;
		struct iovec parts[2];

		memcpy(&packet, slot->ring + (tail & (size - 1)), sizeof(packet));
		if (packet_span(&packet) > head - tail || packet.size > LOG_SIZE)
			return ring_damaged(error);
		ring_span(slot->ring, size, tail + sizeof(packet),
			  tail + sizeof(packet) + packet.size, parts);
		if (packet.kind != PACKET_CHUNK &&
		    take_event(process, index, &packet, parts, error))
			return -1;
		if (packet.kind == PACKET_CHUNK && chunks) {
			chunks->keep_from = slot->keep_from;
			chunks_add(process->translator, chunks, &packet, parts);
			chunks->next_sequence = packet.value + 1;
		}
		tail += packet_span(&packet);
		slot->tail = tail;
	}
	return 0;
}

/* Copies the chunk that the thread is writing. False if it has moved on to the next meanwhile. */
static bool copy_open_chunk(const struct thread_slot *slot, struct packet *packet, uint8_t *log,
			    uint64_t ticks)
{
	struct __attribute__((packed)) {
		uint8_t time_tag;
		uint64_t ticks;
		uint8_t branch_tag, kind, no_place[16];
	} end = { CALL_TIME, 0, CALL_BRANCH, CALL_BRANCH_RESUME };

	packet->value = slot->sequence;
	packet->ticks = slot->chunk_ticks;
	packet->size = MIN(cursor_log_size(slot->cursor), LOG_SIZE);
	memcpy(log, slot->log, packet->size);
	/* Without switches, a wait shows only once its system call has ended. */
	if (slot->in_syscall && packet->size <= LOG_SIZE - sizeof(end)) {
		end.ticks = ticks;
		memcpy(log + packet->size, &end, sizeof(end));
		packet->size += sizeof(end);
	}
	return slot->sequence == packet->value;
}

static int drain_whole_slot(struct traced_process *process, size_t index, struct thread_slot *slot,
			    struct pttrace_error *error)
{
	static uint8_t log[LOG_SIZE];
	struct packet packet = { 0 };
	uint64_t exit_ticks = process->shared->exit_ticks;
	bool is_copied = copy_open_chunk(slot, &packet, log,
					 exit_ticks ? exit_ticks : __builtin_ia32_rdtsc());
	struct thread_chunks *chunks;

	if (drain_slot(process, index, slot, error) || process_save_edges(process, error))
		return -1;
	chunks = process->threads.items[index];
	if (!chunks)
		return 0;
	chunks->last_ticks = MAX(chunks->last_ticks, ~slot->not_last_stamp);
	chunks->has_open_chunk = is_copied && packet.value == chunks->next_sequence;
	if (chunks->has_open_chunk)
		chunks_add(process->translator, chunks, &packet,
			   (struct iovec[]){ { log, packet.size }, { 0 } });
	return 0;
}

typedef int slot_visitor(struct traced_process *process, size_t index, struct thread_slot *slot,
			 struct pttrace_error *error);

static int for_each_slot(struct traced_process *process, slot_visitor *visit,
			 struct pttrace_error *error)
{
	struct thread_slot *slot;

	for (uint32_t i = 0;
	     !process->end_time && (slot = channel_reader_slot(process->channel, i)); i++) {
		if (!vec_extend(&process->threads, (size_t)i + 1))
			return error_nomem(error);
		if (visit(process, i, slot, error))
			return -1;
	}
	return 0;
}

int process_drain(struct traced_process *process, struct pttrace_error *error)
{
	if (!process->end_time &&
	    (process_save_edges(process, error) || for_each_slot(process, drain_slot, error)))
		return -1;
	channel_reader_wake(process->channel);
	return 0;
}

int process_drain_all(struct traced_process *process, struct pttrace_error *error)
{
	return for_each_slot(process, drain_whole_slot, error);
}

void process_sample(struct traced_process *process)
{
	for (size_t i = 0; i < process->threads.count; i++)
		if (process->threads.items[i])
			chunks_sample(process->threads.items[i],
				      channel_reader_slot(process->channel, i));
}

void process_save_snapshot(struct traced_process *process)
{
	for (size_t i = 0; i < process->threads.count; i++)
		if (process->threads.items[i])
			chunks_save(process->translator, process->threads.items[i]);
}

int process_finish(struct traced_process *process, const char *reason, struct pttrace_error *error)
{
	struct translator *translator = process->translator;
	bool has_exited = process_has_exited(process);
	uint64_t exit_ticks = process->shared->exit_ticks;
	int result = process_drain_all(process, error);

	if (process->end_time)
		return 0;
	process->end_time = monotonic_now();
	for (size_t i = 0; i < process->threads.count; i++) {
		struct thread_chunks *chunks = process->threads.items[i];
		uint64_t time = process->end_time;

		if (!chunks)
			continue;
		chunks->next_sequence += chunks->has_open_chunk;
		if (reason)
			chunks_add_gap(translator, chunks, reason);
		if (exit_ticks)
			time = clock_time(translator, MAX(exit_ticks, chunks->last_ticks));
		end_thread(process, i, has_exited ? time + EXIT_MARGIN : 0);
	}
	return result;
}
