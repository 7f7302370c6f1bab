#include "src/record/engines/translate/translator.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

enum {
	SAMPLES_MAX = 200, /* for one chunk: what a note has room for */
	CALL_KEPT_MAX = 1 << 30,
	ENDED_MAX = 16, /* snapshots' worth of history is kept of threads that have ended */
};

static_assert(sizeof(struct call_chunk) + SAMPLES_MAX * sizeof(struct call_sample) + LOG_SIZE <=
		      NOTE_PAYLOAD_MAX,
	      "a chunk fits one note");

static uint64_t snapshot_size(const struct translator *translator)
{
	const struct record_options *options = translator->recorder->options;

	if (!options->snapshot)
		return 0;
	return options->ring_size ? options->ring_size : RECORD_DEFAULT_SNAPSHOT;
}

struct thread_chunks *chunks_new(struct traced_process *process, struct task_ids ids,
				 uint32_t sequence)
{
	struct thread_chunks *chunks = calloc(1, sizeof(*chunks));

	if (!chunks)
		return NULL;
	chunks->id = process->translator->log_count++;
	chunks->image = process->image;
	chunks->ids = ids;
	chunks->first_sequence = chunks->next_sequence = sequence;
	STAILQ_INIT(&chunks->kept);
	if (!process->translator->sifter || sifting_begin(chunks, process))
		return chunks;
	free(chunks);
	return NULL;
}

static void drop_oldest(struct thread_chunks *chunks)
{
	struct kept_chunk *oldest = STAILQ_FIRST(&chunks->kept);

	STAILQ_REMOVE_HEAD(&chunks->kept, next);
	chunks->kept_size -= oldest->size;
	free(oldest);
}

/* A call that may yet be the trigger is kept whole, with half a snapshot before it. */
static bool may_drop_oldest(const struct thread_chunks *chunks, uint64_t limit)
{
	const struct kept_chunk *oldest = STAILQ_FIRST(&chunks->kept);

	if (!oldest || chunks->kept_size - oldest->size < limit)
		return false;
	return !chunks->keep_from || chunks->kept_size > CALL_KEPT_MAX ||
	       oldest->sequence + 1 + limit / 2 / (LOG_FULL - LOG_START) < chunks->keep_from;
}

/* A chunk that there is no memory for leaves a gap in the sequence, which readers show. */
static void keep(struct thread_chunks *chunks, const struct iovec *parts, size_t count,
		 uint64_t limit)
{
	struct kept_chunk *chunk;
	size_t size = 0;

	for (size_t i = 0; i < count; i++)
		size += parts[i].iov_len;
	while (may_drop_oldest(chunks, limit))
		drop_oldest(chunks);
	chunk = malloc(sizeof(*chunk) + size);
	if (!chunk)
		return;
	chunk->sequence = chunks->next_sequence;
	chunk->size = 0;
	for (size_t i = 0; i < count; chunk->size += parts[i++].iov_len)
		if (parts[i].iov_len)
			memcpy(chunk->bytes + chunk->size, parts[i].iov_base, parts[i].iov_len);
	STAILQ_INSERT_TAIL(&chunks->kept, chunk, next);
	chunks->kept_size += size;
}

/* Copies the samples of one chunk, and forgets those of earlier ones. */
static uint32_t take_samples(struct thread_chunks *chunks, uint32_t sequence,
			     struct call_sample taken[SAMPLES_MAX])
{
	struct call_sample *samples = chunks->samples.items;
	size_t first = 0, count = 0, step;

	while (first < chunks->samples.count && (int32_t)(samples[first].reserved - sequence) < 0)
		first++;
	chunks->samples.count -= first;
	if (first)
		memmove(samples, samples + first, chunks->samples.count * sizeof(*samples));
	while (count < chunks->samples.count && samples[count].reserved == sequence)
		count++;
	step = count / SAMPLES_MAX + 1;
	for (size_t i = 0; i < count / step; i++)
		taken[i] =
			(struct call_sample){ samples[i * step].ticks, samples[i * step].offset };
	return count / step;
}

void chunks_add(struct translator *translator, struct thread_chunks *chunks,
		const struct packet *packet, const struct iovec parts[2])
{
	struct call_sample samples[SAMPLES_MAX];
	struct call_chunk header = {
		.ticks = packet->ticks,
		.image = chunks->image,
		.sequence = packet->value - chunks->first_sequence + 1,
		.pid = chunks->ids.pid,
		.tid = chunks->ids.tid,
		.sample_count = take_samples(chunks, packet->value, samples),
		.flags = translator->settings.coarse ? CALL_CHUNK_COARSE : 0,
	};
	const struct iovec all[] = { { &header, sizeof(header) },
				     { samples, header.sample_count * sizeof(*samples) },
				     parts[0],
				     parts[1] };

	if (translator->is_frozen)
		return;
	if (translator->sifter)
		sift_chunk(translator, &chunks->sifted, all, COUNT_OF(all));
	else if (snapshot_size(translator))
		keep(chunks, all, COUNT_OF(all), snapshot_size(translator));
	else
		perf_writer_note_parts(translator->recorder->writer, NOTE_CALLS, chunks->id, all,
				       COUNT_OF(all));
}

void chunks_add_gap(struct translator *translator, struct thread_chunks *chunks, const char *reason)
{
	uint8_t tag = CALL_GAP;
	const struct iovec parts[] = { { &tag, 1 }, { (char *)reason, strlen(reason) + 1 } };

	/* The numbers of the chunks that the thread may yet make move up. */
	chunks_add(translator, chunks,
		   &(struct packet){ chunks->last_ticks, chunks->next_sequence }, parts);
	chunks->first_sequence--;
}

/* Of samples at one position, only the first and the last tell anything. */
void chunks_sample(struct thread_chunks *chunks, const struct thread_slot *slot)
{
	uint32_t sequence = slot->sequence;
	struct call_sample sample = { .offset = cursor_log_size(slot->cursor),
				      .reserved = sequence };
	size_t count = chunks->samples.count;
	struct call_sample *samples = chunks->samples.items;

	sample.ticks = __builtin_ia32_rdtsc();
	if (slot->sequence != sequence || slot->in_syscall)
		return;
	if (count > 1 && samples[count - 2].offset == sample.offset &&
	    samples[count - 2].reserved == sequence)
		samples[count - 1] = sample;
	else
		(void)vec_push(&chunks->samples, sample);
}

void chunks_save(struct translator *translator, struct thread_chunks *chunks)
{
	for (const struct kept_chunk *chunk; (chunk = STAILQ_FIRST(&chunks->kept));
	     drop_oldest(chunks))
		perf_writer_note(translator->recorder->writer, NOTE_CALLS, chunks->id, chunk->bytes,
				 chunk->size);
}

void chunks_end(struct translator *translator, struct thread_chunks *chunks)
{
	struct thread_chunks **ended;

	if (!chunks || !chunks->kept_size || !vec_push(&translator->ended, chunks)) {
		chunks_free(chunks);
		return;
	}
	ended = translator->ended.items;
	translator->ended_size += chunks->kept_size;
	while (translator->ended_size > ENDED_MAX * snapshot_size(translator) &&
	       translator->ended.count > 1 && !translator->is_stopping) {
		translator->ended_size -= ended[0]->kept_size;
		chunks_free(ended[0]);
		memmove(ended, ended + 1, --translator->ended.count * sizeof(*ended));
	}
}

void chunks_free(struct thread_chunks *chunks)
{
	if (!chunks)
		return;
	while (!STAILQ_EMPTY(&chunks->kept))
		drop_oldest(chunks);
	sieve_end(chunks->sifted.sieve);
	vec_free(&chunks->samples);
	free(chunks);
}
