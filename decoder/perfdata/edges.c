/* Threads move between CPUs, so where one CPU's trace begins later or ends sooner than another's,
 * a thread's history has holes. A break there makes them gaps. */
#include "decoder/perfdata/scan.h"

#include <intel-pt.h>
#include <sys/param.h>

/* Holds a whole PSB+ at any period that perf or pttrace choose by default. */
#define START_SIZE ((size_t)256 << 10)
#define RING_MIN 4096
#define TSC_TOP_BITS (UINT64_MAX << 56)

struct start {
	uint64_t time; /* at the first PSB; UINT64_MAX where not known */
	bool is_overwritten;
};

static struct start parse_start(const struct pt_setup *setup, struct pt_packet_decoder *packets,
				uint64_t reference)
{
	struct start start = { UINT64_MAX, true };
	struct pt_packet packet;
	uint64_t offset;

	if (pt_pkt_sync_forward(packets) < 0 || pt_pkt_get_sync_offset(packets, &offset) < 0)
		return start;
	start.is_overwritten = offset > 0;
	while (pt_pkt_next(packets, &packet, sizeof(packet)) > 0 && packet.type != ppt_psbend)
		if (packet.type == ppt_tsc)
			start.time = pt_setup_time(setup, (reference & TSC_TOP_BITS) |
								  packet.payload.tsc.tsc);
	return start;
}

/* A ring that has wrapped can begin at a PSB by chance, but it is saved whole. */
static bool is_whole_ring(const struct aux_stream *stream)
{
	uint64_t size = stream->extents.count ? roundup(stream->extents.items[0].size, 8) : 0;

	return size >= RING_MIN && powerof2(size);
}

static int read_start(struct scan *scan, const struct aux_stream *stream, uint8_t *bytes,
		      struct start *start)
{
	size_t size = stream->size < START_SIZE ? stream->size : START_SIZE;
	struct pt_config config = { sizeof(config), bytes, bytes + size };
	struct pt_packet_decoder *packets;

	if (recording_read_aux(scan->recording, stream, 0, bytes, size, scan->error) < 0)
		return -1;
	packets = pt_pkt_alloc_decoder(&config);
	if (!packets)
		return error_nomem(scan->error);
	*start = parse_start(&scan->recording->pt, packets,
			     size ? stream->extents.items[0].reference : 0);
	start->is_overwritten |= is_whole_ring(stream);
	pt_pkt_free_decoder(packets);
	return 0;
}

static bool break_at_start(struct aux_stream *stream)
{
	if (!vec_extend(&stream->breaks, stream->breaks.count + 1))
		return false;
	memmove(stream->breaks.items + 1, stream->breaks.items,
		(stream->breaks.count - 1) * sizeof(struct aux_break));
	stream->breaks.items[0] = (struct aux_break){ 0, "overwritten before the snapshot" };
	return true;
}

/* A busy CPU's ring reaches less far back than an idle one's. */
static int mark_late_starts(struct scan *scan)
{
	struct aux_stream *streams = scan->recording->streams.items;
	size_t count = scan->recording->streams.count;
	struct start *starts = calloc(count, sizeof(*starts));
	uint8_t *bytes = malloc(START_SIZE);
	int result = scan_allocated(scan, starts && bytes);
	uint64_t earliest = UINT64_MAX;

	for (size_t i = 0; result == 0 && i < count; i++) {
		result = read_start(scan, &streams[i], bytes, &starts[i]);
		earliest = starts[i].time < earliest ? starts[i].time : earliest;
	}
	for (size_t i = 0; result == 0 && i < count; i++) {
		if (!starts[i].is_overwritten || starts[i].time == earliest)
			continue;
		streams[i].first_time = earliest;
		result = scan_allocated(scan, break_at_start(&streams[i]));
	}
	free(starts);
	free(bytes);
	return result;
}

/* What the recorder had not yet drained is lost, which for some CPUs may be everything. */
static bool mark_early_ends(struct recording *recording)
{
	size_t cpu_count = tasks_cpu_count(recording->tasks);
	bool *has_stream = calloc(cpu_count + 1, sizeof(*has_stream)), done = has_stream;

	for (size_t i = 0; done && i < recording->streams.count; i++)
		if ((size_t)recording->streams.items[i].cpu < cpu_count)
			has_stream[recording->streams.items[i].cpu] = true;
	for (int32_t cpu = 0; done && (size_t)cpu < cpu_count; cpu++)
		if (!has_stream[cpu] && recording_cpu_slice(recording, cpu, 0).tid >= 0)
			done = vec_push(&recording->streams, (struct aux_stream){ cpu, -1, -1 });
	for (size_t i = 0; done && i < recording->streams.count; i++)
		done = aux_add_break(&recording->streams.items[i], "recording cut short");
	free(has_stream);
	return done;
}

int mark_stream_edges(struct scan *scan)
{
	struct recording *recording = scan->recording;

	if (!recording->streams.count || recording->streams.items[0].cpu < 0 || !recording->timed)
		return 0;
	if (recording->pt.is_snapshot && mark_late_starts(scan) < 0)
		return -1;
	return scan_allocated(scan, !scan->lacks_records || mark_early_ends(recording));
}
