/* Reads a job's bytes, finds its PSBs, and walks the segments between them. */
#include "decoder/pt/job.h"

#include "decoder/model/psb.h"
#include "decoder/pt/chosen.h"
#include "decoder/pt/walk.h"
#include "support/error.h"

#include <string.h>
#include <sys/param.h>
#include <wchar.h>

/* Room for a whole PSB+ with the padding and timing packets that can come inside it. */
enum {
	HEADER_MAX = 512,
	READ_STEP = 12 << 10,
	PSB_SEARCH_WORDS = 1024
};

/* Real code gives at most a return, a call and a jump for each of a byte's six bits. */
enum {
	BRANCHES_PER_BYTE = 32,
	BRANCHES_BASE = 16 << 10,
	BRANCHES_RESERVED_MAX = 56 << 10
};

struct pt_worker {
	struct decoding *decoding;
	VEC(uint8_t) bytes; /* from the job's start */
	struct cached_target targets[TARGET_CACHE_SIZE];
	struct cached_path paths[PATH_CACHE_SIZE];
};

/* NULL if memory ran out. */
static struct pt_worker *worker_of(struct pt_job *job)
{
	struct pt_worker **worker = &job->workers->of[job->base.work.worker];

	if (!*worker && (*worker = calloc(1, sizeof(**worker))))
		(*worker)->decoding = job->workers->decoding;
	return *worker;
}

void pt_workers_free(struct pt_workers *workers)
{
	for (size_t i = 0; i < WORKERS_MAX; i++) {
		if (workers->of[i])
			vec_free(&workers->of[i]->bytes);
		free(workers->of[i]);
	}
}

/* Reads on until the buffer holds @wanted bytes, or all of the span. */
static int fill(struct pt_job *job, struct pt_worker *worker, uint64_t wanted)
{
	size_t have = worker->bytes.count;

	if (wanted > job->span_end - job->from)
		wanted = job->span_end - job->from;
	if (wanted <= have)
		return 0;
	if (!vec_reserve(&worker->bytes, wanted + INPUT_SLACK))
		return error_nomem(&job->base.error);
	worker->bytes.count = wanted;
	memset(worker->bytes.items + wanted, 0, INPUT_SLACK);
	return recording_read_aux(worker->decoding->recording, job->stream, job->from + have,
				  worker->bytes.items + have, wanted - have, &job->base.error);
}

/* Skips bytes that can hold no PSB, many times faster than libipt. A PSB repeats two bytes, so it
 * has one of two aligned words. */
static size_t skip_to_psb(const struct pt_worker *worker, size_t from)
{
	const wchar_t *words = (const wchar_t *)(const void *)worker->bytes.items, *found;
	size_t first = from / sizeof(*words), end = worker->bytes.count / sizeof(*words);

	for (size_t stop; first < end; first = stop) {
		stop = MIN(first + PSB_SEARCH_WORDS, end);
		found = wmemchr(words + first, (wchar_t)0x82028202, stop - first);
		end = found ? stop = found - words : end;
		found = wmemchr(words + first, 0x02820282, stop - first);
		end = found ? stop = found - words : end;
	}
	return MAX(from + PSB_SIZE, end * sizeof(*words)) - PSB_SIZE;
}

/* Sets @found to the first PSB in the buffer at or after @from, or to the buffer's size. */
static int find_psb(struct pt_job *job, const struct pt_worker *worker, size_t from, size_t *found)
{
	const uint8_t *bytes = worker->bytes.items;
	struct pt_packet_decoder *packets;
	uint64_t offset;

	*found = worker->bytes.count;
	if (from + PSB_SIZE > worker->bytes.count)
		return 0;
	from = skip_to_psb(worker, from);
	packets = decoding_packets(worker->decoding, bytes + from, bytes + worker->bytes.count);
	if (!packets)
		return error_nomem(&job->base.error);
	if (pt_pkt_sync_forward(packets) >= 0 && pt_pkt_get_sync_offset(packets, &offset) >= 0)
		*found = from + offset;
	pt_pkt_free_decoder(packets);
	return 0;
}

static bool has_all(const struct pt_job *job, const struct pt_worker *worker)
{
	return job->from + worker->bytes.count == job->span_end;
}

/* The same, but reads on until that PSB+ is whole, or the buffer holds @limit bytes. */
static int read_to_psb(struct pt_job *job, struct pt_worker *worker, size_t from, size_t limit,
		       size_t *found)
{
	for (size_t ahead = READ_STEP;; ahead *= 2) {
		if (fill(job, worker, from + ahead < limit ? from + ahead : limit) ||
		    find_psb(job, worker, from, found))
			return -1;
		if (*found + HEADER_MAX <= worker->bytes.count || has_all(job, worker))
			return 0;
		if (*found < worker->bytes.count)
			limit = *found + HEADER_MAX > limit ? *found + HEADER_MAX : limit;
		else if (worker->bytes.count >= limit)
			return 0;
	}
}

static int start_walk(struct walk *walk, struct pt_job *job, struct pt_worker *worker)
{
	const uint8_t *bytes = worker->bytes.items;

	*walk = (struct walk){
		.link = LINK_NOWHERE,
		.state = WALK_OFF,
		.targets = worker->targets,
		.paths = worker->paths,
		.begin = bytes,
		.last_byte = bytes + worker->bytes.count,
		.begin_position = job->from,
		.branch_budget = BRANCHES_BASE + worker->bytes.count * BRANCHES_PER_BYTE,
		.decoding = worker->decoding,
		.job = job,
	};
	/* Enough for most jobs: to grow a buffer interrupts all other workers. */
	if (!vec_reserve(&job->base.out.branches, MIN(worker->bytes.count, BRANCHES_RESERVED_MAX) +
							  OUTPUT_STEP + OUTPUT_SLACK))
		return error_nomem(&job->base.error);
	walk->out = job->base.out.branches.items;
	walk->limit = walk->out + OUTPUT_STEP;
	walk->packets = decoding_packets(worker->decoding, walk->begin, walk->last_byte);
	return walk->packets ? 0 : error_nomem(&job->base.error);
}

static int walk_segments(struct walk *walk, struct pt_worker *worker, size_t first, size_t last)
{
	struct pt_job *job = walk->job;

	for (size_t at = first, next; at < last && !walk->failed; at = next) {
		if (find_psb(job, worker, at + PSB_SIZE, &next))
			return -1;
		walk->at = walk->begin + at;
		walk->end = walk->begin + (next < last ? next : last);
		read_header(walk, false);
		if (at == first)
			job->begins_on = walk->state == WALK_ON;
		walk_segment(walk);
	}
	/* Direct calls after the last packet show only in where the next PSB says it is. */
	if (last < worker->bytes.count && walk->state == WALK_ON) {
		walk->at = walk->begin + last;
		walk->end = walk->last_byte;
		read_header(walk, true);
		job->ends_on = walk->state == WALK_ON;
	} else if (last == worker->bytes.count && !has_all(job, worker)) {
		lose_position(walk, "more than 16 MiB of trace without a sync point");
	}
	return walk->failed ? error_nomem(&job->base.error) : 0;
}

/* Sets @first to the job's first PSB, or to its size if it has none. */
static int find_start(struct pt_job *job, struct pt_worker *worker, size_t *first)
{
	size_t size = job->to - job->from;

	if (!worker)
		return error_nomem(&job->base.error);
	worker->bytes.count = 0;
	if (read_to_psb(job, worker, 0, size + HEADER_MAX, first))
		return -1;
	job->has_trace = *first < size;
	return 0;
}

int pt_job_decode(struct job *base)
{
	struct pt_job *job = (struct pt_job *)base;
	const struct recording *recording = job->workers->decoding->recording;
	struct pt_worker *worker = worker_of(job);
	size_t size = job->to - job->from, first, last;
	struct walk walk;
	int result;

	base->totals.bytes_read = size;
	if (find_start(job, worker, &first))
		return -1;
	if (!job->has_trace)
		return 0;
	if (read_to_psb(job, worker, size, size + SEGMENT_MAX, &last) ||
	    start_walk(&walk, job, worker))
		return -1;
	result = walk_segments(&walk, worker, first, last);
	pt_pkt_free_decoder(walk.packets);
	job->base.out.branches.count = walk.out - job->base.out.branches.items;
	base->totals.call_instructions = walk.calls;
	base->totals.return_instructions = walk.returns;
	if (!result && recording->chosen.count && !keep_chosen_code(job, recording))
		return error_nomem(&base->error);
	return result;
}

int pt_job_peek_time(struct pt_job *job, uint64_t *time)
{
	struct pt_worker *worker = worker_of(job);
	struct walk walk;
	size_t first;

	*time = 0;
	if (find_start(job, worker, &first))
		return -1;
	if (!job->has_trace)
		return 0;
	if (start_walk(&walk, job, worker))
		return -1;
	walk.at = walk.begin + first;
	walk.end = walk.last_byte;
	read_header(&walk, true);
	pt_pkt_free_decoder(walk.packets);
	vec_free(&job->base.out.branches);
	vec_free(&job->base.out.runs);
	*time = walk.clock.ns;
	return 0;
}
