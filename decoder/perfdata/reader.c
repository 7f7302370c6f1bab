#include "decoder/perfdata/reader.h"

#include "decoder/model/limits.h"
#include "decoder/perfdata/scan.h"

#include <inttypes.h>
#include <zstd.h>

#define PIPE_HEADER_SIZE 16

bool perfdata_recognize(const void *start, size_t size)
{
	return size >= PERF_MAGIC_SIZE && (memcmp(start, PERF_MAGIC, PERF_MAGIC_SIZE) == 0 ||
					   memcmp(start, "2ELIFREP", PERF_MAGIC_SIZE) == 0 ||
					   memcmp(start, "PERFFILE", PERF_MAGIC_SIZE) == 0);
}

static bool is_in_file(const struct scan *scan, struct file_section section)
{
	uint64_t size = scan->recording->file_size;

	return section.offset <= size && section.size <= size - section.offset;
}

static int damaged_header(struct scan *scan)
{
	return error_set(scan->error, PTTRACE_EFORMAT,
			 "%s: the perf.data header is damaged or cut short", scan->recording->path);
}

/* @budget is shared by all sections, so that many entries cannot name the same large one. */
static int load(struct scan *scan, struct file_section section, uint64_t *budget,
		struct cursor *cursor)
{
	void *bytes;

	if (!is_in_file(scan, section))
		return damaged_header(scan);
	if (section.size > *budget)
		return error_set(scan->error, PTTRACE_ELIMIT,
				 "%s: its header sections are past the limit of %d MiB",
				 scan->recording->path, FEATURE_BYTES_MAX >> 20);
	*budget -= section.size;
	bytes = arena_alloc(&scan->arena, section.size);
	if (!bytes)
		return error_nomem(scan->error);
	*cursor = cursor_over(bytes, section.size);
	return recording_read(scan->recording, section.offset, bytes, section.size, scan->error);
}

static int read_event_types(struct scan *scan, const struct file_header *header, uint64_t *budget)
{
	struct cursor entries;

	if (header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct file_section))
		return damaged_header(scan);
	if (load(scan, header->attrs, budget, &entries) < 0)
		return -1;
	while (cursor_left(&entries) >= header->attr_size) {
		size_t size = header->attr_size - sizeof(struct file_section);
		struct cursor attr = cursor_over(cursor_take(&entries, size), size), ids;
		struct file_section section;

		section.offset = cursor_u64(&entries);
		section.size = cursor_u64(&entries);
		if (load(scan, section, budget, &ids) < 0 || scan_event_type(scan, attr, ids) < 0)
			return -1;
	}
	return 0;
}

static int read_features(struct scan *scan, const struct file_header *header, uint64_t *budget)
{
	struct file_section entry = { header->data.offset + header->data.size, sizeof(entry) };

	for (unsigned feature = 0; feature < FEATURE_COUNT; feature++) {
		struct file_section section = { 0, UINT64_MAX };
		struct cursor body;

		if (!(header->features[feature / 64] >> feature % 64 & 1))
			continue;
		if (is_in_file(scan, entry) &&
		    recording_read(scan->recording, entry.offset, &section, sizeof(section),
				   scan->error) < 0)
			return -1;
		entry.offset += sizeof(section);
		if (!is_in_file(scan, section))
			scan->is_cut_short = true;
		else if (feature_is_wanted(feature) && (load(scan, section, budget, &body) < 0 ||
							scan_feature(scan, feature, body) < 0))
			return -1;
	}
	return 0;
}

static int read_file_form(struct scan *scan, const struct file_header *header)
{
	uint64_t file_size = scan->recording->file_size, budget = FEATURE_BYTES_MAX;
	struct file_section data = header->data;

	if (header->size < offsetof(struct file_header, features) || header->size > file_size ||
	    data.offset < header->size)
		return damaged_header(scan);
	if (read_event_types(scan, header, &budget) < 0)
		return -1;
	/* The size is written last, so a killed recorder leaves it at 0. */
	if (!data.size || !is_in_file(scan, data)) {
		scan->is_cut_short = scan->lacks_records = true;
		if (scan_records(scan, data.offset, file_size) < 0)
			return -1;
		/* What came later has no trace to go with it. */
		if (scan->after_snapshot) {
			scan->sideband.count = scan->snapshot_sideband;
			scan->is_cut_short = scan->lacks_records = false;
		}
		return 0;
	}
	if (header->size >= sizeof(*header) && read_features(scan, header, &budget) < 0)
		return -1;
	return scan_records(scan, data.offset, data.offset + data.size);
}

static int read_file(struct scan *scan)
{
	const struct recording *recording = scan->recording;
	struct file_header header = { 0 };
	size_t size = recording->file_size < sizeof(header) ? recording->file_size : sizeof(header);

	if (recording_read(recording, 0, &header, size, scan->error) < 0)
		return -1;
	if (memcmp(header.magic, PERF_MAGIC, PERF_MAGIC_SIZE) != 0)
		return error_set(scan->error, PTTRACE_EFORMAT,
				 "%s is from a big-endian machine or a perf older than Intel PT",
				 recording->path);
	if (header.size == PIPE_HEADER_SIZE)
		return scan_records(scan, PIPE_HEADER_SIZE, recording->file_size);
	return read_file_form(scan, &header);
}

static bool warn_of_losses(const struct scan *scan)
{
	struct recording *recording = scan->recording;

	if (scan->is_cut_short &&
	    !recording_warn(recording, "%s was cut short; it is read up to its last whole record",
			    recording->path))
		return false;
	return !scan->lost_records ||
	       recording_warn(recording,
			      "the kernel lost %" PRIu64 " records, so mappings or thread switches "
			      "may be missing; record with larger buffers",
			      scan->lost_records);
}

int perfdata_read(struct recording *recording, struct pttrace_error *error)
{
	struct scan scan = { recording, error };
	bool failed = read_file(&scan) < 0 || settle_setup(&scan) < 0 ||
		      replay_sideband(&scan) < 0 || build_streams(&scan) < 0 ||
		      mark_stream_edges(&scan) < 0 ||
		      scan_allocated(&scan, warn_of_losses(&scan)) < 0;

	vec_free(&scan.event_types);
	map_free(&scan.event_ids);
	spill_free(&scan.sideband);
	vec_free(&scan.mapped_files);
	vec_free(&scan.build_ids);
	vec_free(&scan.pieces);
	spill_free(&scan.stops);
	vec_free(&scan.inflated);
	ZSTD_freeDCtx(scan.zstd);
	arena_free(&scan.arena);
	return failed ? -1 : 0;
}
