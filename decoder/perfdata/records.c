/* Walks the records of the data section, and steps over bulk data without reading it. */
#include "decoder/model/limits.h"
#include "decoder/model/values.h"
#include "decoder/perfdata/note.h"
#include "decoder/perfdata/scan.h"
#include "symbolize/needed.h"

#include <inttypes.h>
#include <sys/param.h>
#include <zstd.h>

#define HEADER_SIZE sizeof(struct perf_event_header)

/* A window onto the file. It is small after a jump, and grows while records follow each other. */
#define WINDOW_MIN 512
#define WINDOW_MAX (256 << 10)

struct window {
	uint64_t offset;
	size_t size;
	uint8_t bytes[WINDOW_MAX];
};

/* The caller has checked that the file holds these bytes. */
static const void *peek(struct scan *scan, struct window *window, uint64_t offset, size_t size)
{
	uint64_t end = window->offset + window->size, left = scan->recording->file_size - offset;
	size_t ahead = offset <= end + WINDOW_MIN ? 2 * window->size : 0;

	if (offset + size > end) {
		ahead = ahead < WINDOW_MIN ? WINDOW_MIN : ahead;
		ahead = ahead > WINDOW_MAX ? WINDOW_MAX : ahead;
		ahead = ahead < size ? size : ahead;
		window->offset = offset;
		window->size = ahead < left ? ahead : left;
		if (recording_read(scan->recording, offset, window->bytes, window->size,
				   scan->error) < 0)
			return NULL;
	}
	return window->bytes + (offset - window->offset);
}

static int scan_attr(struct scan *scan, struct cursor body)
{
	struct cursor fields = body;
	const void *attr;
	uint32_t size;

	cursor_take(&fields, sizeof(uint32_t));
	size = cursor_u32(&fields);
	attr = cursor_take(&body, size);
	return attr ? scan_event_type(scan, cursor_over(attr, size), body) : 0;
}

/* The records that need no place in the file, and so may also be among compressed ones. */
static int scan_plain(struct scan *scan, const struct perf_event_header *header, struct cursor body)
{
	uint64_t feature;

	switch (header->type) {
	case RECORD_ATTR:
		return scan_attr(scan, body);
	case RECORD_BUILD_ID:
		return scan_build_id(scan, header->misc, body);
	case RECORD_AUXTRACE_INFO:
		return scan_aux_info(scan, body);
	case RECORD_FEATURE:
		feature = cursor_u64(&body);
		return scan_feature(scan, feature, body);
	default:
		return sideband_is_wanted(header->type) ? scan_sideband(scan, header, body) : 0;
	}
}

static int damaged_compression(struct scan *scan, const char *cause)
{
	return error_set(scan->error, PTTRACE_EFORMAT, "%s: its compressed records are damaged: %s",
			 scan->recording->path, cause);
}

/* Takes the whole records from the front of the inflated bytes. */
static int scan_inflated(struct scan *scan)
{
	struct cursor rest = cursor_over(scan->inflated.items, scan->inflated.count);
	struct perf_event_header header;

	while (cursor_left(&rest) >= HEADER_SIZE) {
		memcpy(&header, rest.at, HEADER_SIZE);
		if (header.size < HEADER_SIZE)
			return damaged_compression(scan, "one has no size");
		if (header.size > cursor_left(&rest))
			break;
		if (scan_plain(scan, &header,
			       cursor_over(rest.at + HEADER_SIZE, header.size - HEADER_SIZE)) < 0)
			return -1;
		cursor_take(&rest, header.size);
	}
	scan->inflated.count = cursor_left(&rest);
	memmove(scan->inflated.items, rest.at, scan->inflated.count);
	return 0;
}

/* All compressed records together are one zstd stream. */
static int scan_compressed(struct scan *scan, uint32_t type, struct cursor body, uint64_t offset)
{
	uint64_t size = type == RECORD_COMPRESSED ? cursor_left(&body) : cursor_u64(&body);
	ZSTD_inBuffer in = { cursor_take(&body, size), size, 0 };
	ZSTD_outBuffer out;

	if (body.failed)
		return damaged_compression(scan, "one is longer than its record");
	if (!scan->zstd)
		scan->zstd = ZSTD_createDCtx();
	if (!scan->zstd || !vec_reserve(&scan->inflated, WINDOW_MAX))
		return error_nomem(scan->error);
	do {
		size_t result;

		out = (ZSTD_outBuffer){ scan->inflated.items, WINDOW_MAX, scan->inflated.count };
		result = ZSTD_decompressStream(scan->zstd, &out, &in);
		if (ZSTD_isError(result))
			return damaged_compression(scan, ZSTD_getErrorName(result));
		scan->inflated_total += out.pos - scan->inflated.count;
		scan->inflated.count = out.pos;
		if (expansion_check(scan->recording->path, offset + in.pos, scan->inflated_total,
				    scan->error) < 0 ||
		    scan_inflated(scan) < 0)
			return -1;
	} while (in.pos < in.size || out.pos == out.size);
	return 0;
}

static int scan_file(struct scan *scan, struct window *window, uint64_t offset, size_t size)
{
	struct recording *recording = scan->recording;
	size_t name_max = MIN(size, PATH_MAX), taken;
	const char *name = peek(scan, window, offset, name_max);

	if (!name)
		return -1;
	taken = strnlen(name, name_max) + 1;
	return scan_allocated(scan, taken > name_max ||
					    symbolizer_add_piece(recording->symbolizer, name,
								 recording->fd, offset + taken,
								 size - taken));
}

static int scan_fact_note(struct scan *scan, struct cursor payload)
{
	const char *key = cursor_string(&payload);

	return scan_fact(scan, key, cursor_string(&payload));
}

static int (*const note_readers[])(struct scan *scan, struct cursor payload) = {
	[NOTE_FACT] = scan_fact_note,
	[NOTE_TOGGLE] = scan_toggle,
	[NOTE_CRASH] = scan_crash,
	[NOTE_CHOSEN_CODE] = scan_chosen_code,
	[NOTE_LATE_FILTER] = scan_late_filter,
};

static int scan_note(struct scan *scan, struct window *window, uint64_t offset, size_t size)
{
	struct recording *recording = scan->recording;
	struct note_header note;
	const void *bytes;

	if (size < sizeof(note))
		return 0;
	bytes = peek(scan, window, offset, sizeof(note));
	if (!bytes)
		return -1;
	memcpy(&note, bytes, sizeof(note));
	offset += sizeof(note);
	if (memcmp(note.magic, NOTE_MAGIC, sizeof(note.magic)) != 0)
		return 0;
	if (note.version > NOTE_VERSION)
		return error_set(scan->error, PTTRACE_EFORMAT,
				 "%s has format version %u, and needs a newer pttrace",
				 recording->path, note.version);
	if (note.size > size - sizeof(note))
		return error_set(scan->error, PTTRACE_EFORMAT,
				 "%s: the note at offset %" PRIu64 " is longer than its record",
				 recording->path, offset);
	if (note.kind >= NOTE_CALLS && note.kind <= NOTE_COSTS)
		return scan_allocated(scan, vec_push(&recording->call_notes,
						     (struct call_note){ note.id, note.size,
									 note.kind, offset }));
	if (note.kind == NOTE_LOG)
		return scan_allocated(scan,
				      vec_push(&recording->log_chunks,
					       (struct log_chunk){ note.id, note.size, offset }));
	if (note.kind == NOTE_SIGNATURE) {
		bytes = peek(scan, window, offset, note.size);
		return bytes ? scan_allocated(scan, recording_add_signature(recording, note.id,
									    bytes, note.size))
			     : -1;
	}
	if (note.kind == NOTE_FILE)
		return scan_file(scan, window, offset, note.size);
	if (note.kind == NOTE_SNAPSHOT) {
		scan->after_snapshot = note.id == SNAPSHOT_ENDS;
		scan->snapshot_sideband = scan->sideband.count;
	}
	if (note.kind >= COUNT_OF(note_readers) || !note_readers[note.kind])
		return 0;
	bytes = peek(scan, window, offset, note.size);
	if (!bytes)
		return -1;
	return note_readers[note.kind](scan, cursor_over(bytes, note.size));
}

static int scan_auxtrace(struct scan *scan, struct cursor body, uint64_t payload_offset)
{
	struct aux_piece piece = { .file_offset = payload_offset };

	piece.size = cursor_u64(&body);
	piece.offset = cursor_u64(&body);
	piece.reference = cursor_u64(&body);
	piece.buffer = cursor_u32(&body);
	piece.tid = (int32_t)cursor_u32(&body);
	piece.cpu = (int32_t)cursor_u32(&body);
	return scan_allocated(scan, body.failed || !piece.size || vec_push(&scan->pieces, piece));
}

/* Two types of record are followed by data that their size leaves out. */
static uint64_t payload_size(uint32_t type, struct cursor body)
{
	if (type == RECORD_AUXTRACE)
		return cursor_u64(&body);
	return type == RECORD_TRACING_DATA ? ((uint64_t)cursor_u32(&body) + 7) & ~7ULL : 0;
}

/* Returns 1 and moves *@offset on, 0 if there is no whole record before @end, or -1. */
static int scan_record(struct scan *scan, struct window *window, uint64_t *offset, uint64_t end)
{
	uint64_t body_offset = *offset + HEADER_SIZE, payload;
	struct perf_event_header header;
	struct cursor body;
	const void *bytes;
	int result;

	if (end - *offset < HEADER_SIZE)
		return 0;
	bytes = peek(scan, window, *offset, HEADER_SIZE);
	if (!bytes)
		return -1;
	memcpy(&header, bytes, HEADER_SIZE);
	if (header.size < HEADER_SIZE || header.size > end - *offset)
		return 0;
	if (header.type == NOTE_RECORD_TYPE) {
		*offset += header.size;
		return scan_note(scan, window, body_offset, header.size - HEADER_SIZE) < 0 ? -1 : 1;
	}
	bytes = peek(scan, window, body_offset, header.size - HEADER_SIZE);
	if (!bytes)
		return -1;
	body = cursor_over(bytes, header.size - HEADER_SIZE);
	payload = payload_size(header.type, body);
	if (payload > end - *offset - header.size)
		return 0;
	if (header.type == RECORD_AUXTRACE)
		result = scan_auxtrace(scan, body, *offset + header.size);
	else if (header.type == RECORD_COMPRESSED || header.type == RECORD_COMPRESSED_SIZED)
		result = scan_compressed(scan, header.type, body, body_offset);
	else
		result = scan_plain(scan, &header, body);
	*offset += header.size + payload;
	return result < 0 ? -1 : 1;
}

int scan_records(struct scan *scan, uint64_t from, uint64_t to)
{
	struct window *window = malloc(sizeof(*window));
	int result = 1;

	if (!window)
		return error_nomem(scan->error);
	window->offset = window->size = 0;
	while (result > 0 && from < to)
		result = scan_record(scan, window, &from, to);
	free(window);
	if (result != 0)
		return result < 0 ? -1 : 0;
	scan->lacks_records = true;
	if (to == scan->recording->file_size) {
		scan->is_cut_short = true;
		return 0;
	}
	return scan_allocated(scan, recording_warn(scan->recording,
						   "%s is damaged at offset %" PRIu64
						   "; it is read up to there",
						   scan->recording->path, from));
}
