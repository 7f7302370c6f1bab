#include "decoder/model/values.h"
#include "src/record/engines/translate/translator.h"
#include "support/inline.h"

#include <string.h>
#include <sys/param.h>

struct sifter {
	struct symbolizer *symbolizer; /* only for the reasons of gaps */
	struct call_index index;
	struct job_output decoded;
	uint64_t caught_up;
	uint8_t chunk[NOTE_PAYLOAD_MAX + CHUNK_PADDING];
};

struct sifter *sifter_new(void)
{
	struct sifter *sifter = calloc(1, sizeof(*sifter));

	if (sifter && (sifter->symbolizer = symbolizer_new(&(struct symbolizer_options){ 0 })) &&
	    (sifter->index.places = places_new(sifter->symbolizer)))
		return sifter;
	sifter_free(sifter);
	return NULL;
}

void sifter_free(struct sifter *sifter)
{
	if (!sifter)
		return;
	vec_free(&sifter->decoded.branches);
	vec_free(&sifter->decoded.stack_pointers);
	places_free(sifter->index.places);
	symbolizer_free(sifter->symbolizer);
	free(sifter);
}

bool sifting_begin(struct thread_chunks *chunks, const struct traced_process *process)
{
	const struct recorder *recorder = process->translator->recorder;

	chunks->sifted = (struct sifted_log){ sieve_new(recorder->writer, chunks->id, LOG_ANY_CODE,
							recorder->options->min_duration),
					      &process->edges };
	if (chunks->sifted.sieve)
		sieve_thread(chunks->sifted.sieve, chunks->ids.pid, chunks->ids.tid);
	return chunks->sifted.sieve;
}

static bool make_room(struct process_edges *edges, uint32_t count)
{
	struct known_edge *known = reallocarray(edges->known, (size_t)count + 1, sizeof(*known));

	edges->known = known ? known : edges->known;
	return known;
}

bool sifting_add_edges(struct process_edges *edges, const struct call_edge *more, uint32_t count)
{
	if (!make_room(edges, edges->count + count))
		return false;
	for (uint32_t i = 0; i < count; i++)
		edge_make_bare(&edges->known[edges->count++], more[i]);
	return true;
}

bool sifting_inherit_edges(struct process_edges *child, const struct process_edges *parent,
			   uint32_t count)
{
	if (count > parent->count || !make_room(child, count))
		return false;
	child->count = count;
	if (count)
		memcpy(child->known, parent->known, count * sizeof(*child->known));
	return true;
}

/* The sieve's fast path. A call with no stack pointer returns in its chunk, as the runtime
 * expected. If one begins at @first and is short, adds up its cost and returns the index after it.
 * Otherwise returns @first. */
NEVER_INLINE size_t skip_short_call(const struct job_output *decoded, size_t first, uint64_t least,
				    uint64_t *cost)
{
	static const int8_t steps[UINT8_MAX + 1] = {
		[BRANCH_CALL] = 1, [BRANCH_CALL_IMPORT] = 1, [BRANCH_RETURN] = -1
	};
	const struct branch *branches = decoded->branches.items;
	const struct branch *at = branches + first, *end = branches + decoded->branches.count;
	uint64_t sum = 0, limit;
	int depth = 0;

	if (at->kind == BRANCH_VALUES)
		sum = at++->cost;
	if (at == end || steps[at->kind] != 1 || decoded->stack_pointers.items[at - branches])
		return first;
	for (limit = at->time + least; at < end && at->time < limit; at++) {
		sum += at->cost;
		depth += steps[at->kind];
		if (!depth) {
			*cost += sum;
			return at + 1 - branches;
		}
	}
	return first;
}

static void pass_on(struct sifter *sifter, const struct sifted_log *log, size_t index,
		    uint64_t cost)
{
	const struct branch *branch = &sifter->decoded.branches.items[index];
	struct log_branch plain = { branch->time, .kind = branch->kind, .detail = branch->detail };

	if (branch->kind == BRANCH_GAP) {
		sieve_add_gap(
			log->sieve, branch->time,
			symbolizer_describe(sifter->symbolizer, branch->to->function_id).name);
		return;
	}
	if (branch->kind == BRANCH_VALUES) {
		plain.values =
			sifter->chunk + (branch->value & ((INT64_C(1) << VALUES_OFFSET_BITS) - 1));
	} else if (log_kind_has_value(branch->kind)) {
		plain.value = branch->value;
	} else {
		plain.from = bare_address(branch->from);
		plain.branch_size = bare_branch_size(branch->from);
		plain.to = bare_address(branch->to);
		/* A call or jump must have a target. There is no code at 1 either. */
		if (!plain.to && branch->kind <= BRANCH_JUMP_IMPORT &&
		    branch->kind != BRANCH_RETURN)
			plain.to = 1;
		plain.stack_pointer = sifter->decoded.stack_pointers.items[index];
	}
	sieve_add(log->sieve, &plain, log->cost + cost);
}

/* Whether a longer copy of the chunk is sure to have the same. A pause's length and a call's
 * arguments are logged afterwards. */
static bool is_settled(const struct branch *branch)
{
	return branch->kind != BRANCH_PAUSE && branch->kind != BRANCH_VALUES;
}

/* Passes over @count settled branches, and adds up the cost. Returns the next index. */
static size_t skip(const struct sifter *sifter, size_t count, uint64_t *cost)
{
	const struct branch *branches = sifter->decoded.branches.items;
	size_t at = 0;

	for (; count && at < sifter->decoded.branches.count; at++) {
		count -= is_settled(&branches[at]);
		*cost += branches[at].cost;
	}
	return at;
}

void sift_chunk(struct translator *translator, struct sifted_log *log, const struct iovec *parts,
		size_t count)
{
	struct sifter *sifter = translator->sifter;
	const struct chunk_options options = { true, translator->syscalls_are_off_cpu };
	const struct call_chunk *header = parts[0].iov_base;
	struct source_totals totals = { 0 };
	uint64_t least = translator->recorder->options->min_duration;
	size_t size = 0;
	uint64_t cost = 0;

	for (size_t i = 0; i < count; size += parts[i++].iov_len)
		if (parts[i].iov_len)
			memcpy(sifter->chunk + size, parts[i].iov_base, parts[i].iov_len);
	if (header->sequence != log->sequence) {
		log->sequence = header->sequence;
		log->cost += log->chunk_cost;
		log->taken = log->chunk_cost = log->cursor = 0;
	}
	clock_update(translator, 0);
	sifter->index.readings.items = translator->readings.items;
	sifter->index.readings.count = translator->readings.count;
	sifter->index.costs = translator->costs;
	if (chunk_decode(&sifter->index, (struct process_edges *)log->edges, &options,
			 sifter->chunk, size, 0, &sifter->decoded, &totals)) {
		sieve_add_gap(log->sieve, 0, "damaged trace");
		return;
	}
	for (size_t at = skip(sifter, log->taken, &cost), next; at < sifter->decoded.branches.count;
	     at = next) {
		next = skip_short_call(&sifter->decoded, at, least, &cost);
		if (next > at)
			continue;
		cost += sifter->decoded.branches.items[next++].cost;
		pass_on(sifter, log, at, cost);
	}
	log->chunk_cost = cost;
}

/* Appends the record that the runtime would, if it finished the chunk now. */
static size_t add_stack_pointers(const struct thread_slot *slot, uint64_t cursor, uint8_t *record)
{
	uint16_t count = 0;

	for (size_t i = (uint16_t)cursor / sizeof(struct open_call); i < CALL_DEPTH_MAX - 1; i++) {
		if (slot->calls[i].status == CALL_UNLOGGED)
			continue;
		if (slot->calls[i].status < CALL_LOGGED)
			break;
		memcpy(record + 3 + count++ * sizeof(uint64_t), &slot->calls[i].sp,
		       sizeof(uint64_t));
	}
	record[0] = CALL_STACK;
	memcpy(record + 1, &count, sizeof(count));
	return 3 + count * sizeof(uint64_t);
}

/* Sifts the chunk that the thread is writing. False if the thread was too busy for that, and then
 * it will soon have filled the chunk. */
static bool take_open_chunk(struct traced_process *process, struct thread_chunks *chunks,
			    const struct thread_slot *slot)
{
	static uint8_t log[LOG_SIZE + 3 + CALL_DEPTH_MAX * sizeof(uint64_t)];
	const struct job_output *decoded = &process->translator->sifter->decoded;
	struct packet packet = { .value = slot->sequence };
	uint64_t cursor = slot->cursor;
	size_t size = MIN(cursor_log_size(cursor), LOG_SIZE);
	struct pttrace_error ignored; /* the next drain meets it again */

	if (packet.value != chunks->next_sequence)
		return false;
	if (!size || (cursor == chunks->sifted.cursor &&
		      chunks->sifted.sequence == packet.value - chunks->first_sequence + 1))
		return true;
	packet.ticks = slot->chunk_ticks;
	memcpy(log, slot->log, size);
	size += add_stack_pointers(slot, cursor, log + size);
	atomic_thread_fence(memory_order_acquire);
	if (slot->cursor != cursor || slot->sequence != packet.value || size > LOG_SIZE ||
	    process_save_edges(process, &ignored))
		return false;
	chunks_add(process->translator, chunks, &packet, (struct iovec[]){ { log, size }, { 0 } });
	chunks->sifted.cursor = cursor;
	chunks->sifted.taken = 0;
	for (size_t i = 0; i < decoded->branches.count; i++)
		chunks->sifted.taken += is_settled(&decoded->branches.items[i]);
	return true;
}

int sifting_catch_up(struct translator *translator, struct pttrace_error *error)
{
	uint64_t now = monotonic_now();

	if (now < translator->sifter->caught_up + SIEVE_PERIOD)
		return 0;
	translator->sifter->caught_up = now;
	for (size_t i = 0; i < translator->processes.count; i++) {
		struct traced_process *process = translator->processes.items[i];

		if (process_drain(process, error))
			return -1;
		for (size_t k = 0; k < process->threads.count; k++) {
			struct thread_chunks *chunks = process->threads.items[k];
			const struct thread_slot *slot = channel_reader_slot(process->channel, k);

			if (chunks)
				sieve_catch_up(chunks->sifted.sieve,
					       take_open_chunk(process, chunks, slot) ? now : 0);
		}
	}
	return 0;
}
