/* The kernel's records of threads and mappings. */
#include "decoder/model/limits.h"
#include "decoder/perfdata/note.h"
#include "decoder/perfdata/scan.h"
#include "support/sorted.h"

#include <sys/param.h>

#define WANTED_TYPES                                                                               \
	(1 << PERF_RECORD_MMAP | 1 << PERF_RECORD_MMAP2 | 1 << PERF_RECORD_LOST |                  \
	 1 << PERF_RECORD_COMM | 1 << PERF_RECORD_EXIT | 1 << PERF_RECORD_FORK |                   \
	 1 << PERF_RECORD_AUX | 1 << PERF_RECORD_ITRACE_START | 1 << PERF_RECORD_SWITCH |          \
	 1 << PERF_RECORD_SWITCH_CPU_WIDE)

bool sideband_is_wanted(uint32_t type)
{
	return type < 32 && WANTED_TYPES >> type & 1;
}

static void take_thread(struct sideband *record, struct cursor *body)
{
	record->pid = (int32_t)cursor_u32(body);
	record->tid = (int32_t)cursor_u32(body);
}

static void take_family(struct sideband *record, struct cursor *body)
{
	record->pid = (int32_t)cursor_u32(body);
	record->parent.pid = (int32_t)cursor_u32(body);
	record->tid = (int32_t)cursor_u32(body);
	record->parent.tid = (int32_t)cursor_u32(body);
}

static int keep(struct scan *scan, const struct sideband *record, const struct cursor *body)
{
	/* A record too short for its fields says nothing that can be trusted. */
	if (body->failed)
		return 0;
	return scan_allocated(scan, spill_push(&scan->sideband, *record));
}

static void take_file_identity(struct build_id *id, uint16_t misc, struct cursor *body)
{
	uint8_t size = (uint8_t)cursor_u32(body);
	const void *bytes = cursor_take(body, BUILD_ID_MAX);

	cursor_take(body, sizeof(uint64_t)); /* protection and flags */
	if (bytes && misc & PERF_RECORD_MISC_MMAP_BUILD_ID && size <= BUILD_ID_MAX) {
		id->size = size;
		memcpy(id->bytes, bytes, size);
	}
}

static int scan_mapping(struct scan *scan, const struct perf_event_header *header,
			struct sideband *record, struct cursor *body)
{
	unsigned mode = header->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct mapped_file *file;

	if (header->misc & PERF_RECORD_MISC_MMAP_DATA ||
	    (mode != PERF_RECORD_MISC_USER && mode != PERF_RECORD_MISC_CPUMODE_UNKNOWN))
		return 0;
	file = arena_alloc(&scan->arena, sizeof(*file));
	if (!file)
		return error_nomem(scan->error);
	take_thread(record, body);
	file->mapping.start = cursor_u64(body);
	file->mapping.end = file->mapping.start + cursor_u64(body);
	file->mapping.offset = cursor_u64(body);
	if (header->type == PERF_RECORD_MMAP2)
		take_file_identity(&file->build_id, header->misc, body);
	file->path = arena_printf(&scan->arena, "%s", cursor_string(body));
	if (file->mapping.end <= file->mapping.start || body->failed)
		return 0;
	if (!file->path || !vec_push(&scan->mapped_files, file))
		return error_nomem(scan->error);
	record->kind = SIDEBAND_MAP;
	record->mapping = &file->mapping;
	return keep(scan, record, body);
}

static int scan_name(struct scan *scan, uint16_t misc, struct sideband *record, struct cursor *body)
{
	take_thread(record, body);
	record->kind = misc & PERF_RECORD_MISC_COMM_EXEC ? SIDEBAND_EXEC : SIDEBAND_NAME;
	record->name = arena_printf(&scan->recording->arena, "%s", cursor_string(body));
	return record->name ? keep(scan, record, body) : error_nomem(scan->error);
}

static int scan_stop(struct scan *scan, const struct trailer *trailer, struct cursor *body)
{
	struct aux_stop stop = { cursor_u64(body), trailer->time, trailer->tid, trailer->cpu };

	stop.offset += cursor_u64(body);
	stop.flags = (uint32_t)cursor_u64(body);
	return scan_allocated(scan, body->failed || spill_push(&scan->stops, stop));
}

static struct aux_stop lost_stop(const struct scan *scan, const struct trailer *trailer)
{
	size_t count = scan->pieces.count;

	return (struct aux_stop){ count ? scan->pieces.items[count - 1].file_offset : 0,
				  trailer->time, trailer->tid, trailer->cpu, .is_unknown = true };
}

static int check_count(struct scan *scan)
{
	if (scan->sideband.count + scan->stops.count < SIDEBAND_RECORDS_MAX)
		return 0;
	return error_set(scan->error, PTTRACE_ELIMIT,
			 "%s is past the limit of %d thread, switch and mapping records",
			 scan->recording->path, SIDEBAND_RECORDS_MAX);
}

int scan_toggle(struct scan *scan, struct cursor payload)
{
	struct sideband record = { cursor_u64(&payload), .cpu = -1, .kind = SIDEBAND_TOGGLE };

	record.until = cursor_u64(&payload);
	return check_count(scan) ? -1 : keep(scan, &record, &payload);
}

int scan_late_filter(struct scan *scan, struct cursor payload)
{
	struct sideband record = { cursor_u64(&payload), .cpu = -1, .kind = SIDEBAND_LATE_FILTER };

	record.until = cursor_u64(&payload);
	take_thread(&record, &payload);
	return check_count(scan) ? -1 : keep(scan, &record, &payload);
}

int scan_crash(struct scan *scan, struct cursor payload)
{
	const void *bytes = cursor_take(&payload, sizeof(struct crash_note));
	struct recording *recording = scan->recording;
	struct crash_note note;
	struct crash crash;

	if (!bytes || recording->crashes.count == CRASHES_MAX)
		return 0;
	memcpy(&note, bytes, sizeof(note));
	crash = (struct crash){ note.time, note.ip,     note.address, note.pid,
				note.tid,  note.signal, note.code,    note.has_ip };
	if (!vec_push(&recording->crashes, crash))
		return error_nomem(scan->error);
	return keep(scan,
		    &(struct sideband){ note.time, .crash = recording->crashes.count - 1, note.pid,
					note.tid, -1, SIDEBAND_CRASH },
		    &payload);
}

int scan_sideband(struct scan *scan, const struct perf_event_header *header, struct cursor body)
{
	struct trailer trailer = scan_trailer(scan, &body);
	struct sideband record = {
		.time = trailer.time, .pid = trailer.pid, .tid = trailer.tid, .cpu = trailer.cpu
	};
	uint64_t lost;

	if (check_count(scan))
		return -1;
	switch (header->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return scan_mapping(scan, header, &record, &body);
	case PERF_RECORD_COMM:
		return scan_name(scan, header->misc, &record, &body);
	case PERF_RECORD_AUX:
		return scan_stop(scan, &trailer, &body);
	case PERF_RECORD_FORK:
		record.kind = SIDEBAND_FORK;
		take_family(&record, &body);
		/* perf lists the threads that were there before it, each with its own mappings. */
		if (header->misc & PERF_RECORD_MISC_FORK_EXEC)
			record.parent.pid = record.pid;
		break;
	case PERF_RECORD_EXIT:
		record.kind = SIDEBAND_EXIT;
		take_family(&record, &body);
		break;
	case PERF_RECORD_ITRACE_START:
		record.kind = SIDEBAND_TRACE_START;
		take_thread(&record, &body);
		break;
	case PERF_RECORD_LOST:
		record.kind = SIDEBAND_LOST;
		cursor_take(&body, sizeof(uint64_t));
		lost = cursor_u64(&body);
		scan->lost_records += lost;
		/* With a count of 0, a snapshot says that its older switches were overwritten. */
		record.only_switches = !lost;
		if (!spill_push(&scan->stops, lost_stop(scan, &trailer)))
			return error_nomem(scan->error);
		break;
	default:
		record.kind = header->misc & PERF_RECORD_MISC_SWITCH_OUT ? SIDEBAND_SWITCH_OUT
									 : SIDEBAND_SWITCH_IN;
		record.is_preempted = header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
	}
	return keep(scan, &record, &body);
}

static int compare_paths(const void *left, const void *right)
{
	const struct mapped_file *a = left, *b = right;

	return strcmp(a->path, b->path);
}

/* Build-ids by path come at the end of the file, so modules cannot be made as records are read. */
static bool find_modules(struct scan *scan)
{
	struct mapped_file *ids = scan->build_ids.items;
	size_t id_count = scan->build_ids.count;

	if (id_count)
		qsort(ids, id_count, sizeof(*ids), compare_paths);
	for (size_t i = 0; i < scan->mapped_files.count; i++) {
		struct mapped_file *file = scan->mapped_files.items[i];
		const struct mapped_file *source = file;

		if (!file->build_id.size && id_count)
			source = bsearch(file, ids, id_count, sizeof(*ids), compare_paths);
		file->mapping.module = symbolizer_module(
			scan->recording->symbolizer, file->path,
			source && source->build_id.size ? &source->build_id : NULL);
		if (!file->mapping.module)
			return false;
	}
	return true;
}

struct last_times {
	uint64_t of_record, of_switch;
};

/* The kernel says that records were lost only when there is room again. They are missing from the
 * CPU's last record on, or its last switch. Takes the records in time order, and leaves them so. */
static bool add_loss_beginnings(struct scan *scan)
{
	VEC(struct last_times) cpus = { 0 };
	size_t count = scan->sideband.count;
	bool done = true;

	for (size_t i = 0; done && i < count; i++) {
		struct sideband *record = &scan->sideband.items[i];
		struct last_times *last;
		uint64_t since;

		spill_visit(&scan->sideband, i);
		if (record->cpu < 0 || record->cpu >= CPUS_MAX)
			continue;
		done = vec_extend(&cpus, (size_t)record->cpu + 1);
		if (!done)
			break;
		last = &cpus.items[record->cpu];
		since = last->of_record;
		last->of_record = record->time;
		if (record->kind == SIDEBAND_SWITCH_IN || record->kind == SIDEBAND_SWITCH_OUT)
			last->of_switch = record->time;
		if (record->kind != SIDEBAND_LOST)
			continue;
		if (record->only_switches)
			since = last->of_switch;
		record->since = since;
		done = spill_push(&scan->sideband,
				  (struct sideband){ since, .until = last->of_record, .cpu = -1,
						     .kind = SIDEBAND_LOSS_BEGINS });
	}
	vec_free(&cpus);
	return done && (scan->sideband.count == count || spill_sort_by_key(&scan->sideband));
}

/* A recorder drains one CPU after another, so a file that ends early can lack the last records of
 * any. It has all from before a piece of trace whose CPU was drained again later. */
static bool add_loss_at_end(struct scan *scan)
{
	VEC(uint64_t) drained = { 0 }; /* by CPU */
	struct sideband loss = { .until = UINT64_MAX, .cpu = -1, .kind = SIDEBAND_LOSS_BEGINS };
	bool done = true;

	for (size_t i = 0; done && i < scan->pieces.count; i++) {
		const struct aux_piece *piece = &scan->pieces.items[i];

		if (piece->cpu < 0 || piece->cpu >= CPUS_MAX)
			continue;
		done = vec_extend(&drained, (size_t)piece->cpu + 1);
		if (done) {
			loss.time = MAX(loss.time, drained.items[piece->cpu]);
			drained.items[piece->cpu] =
				pt_setup_time(&scan->recording->pt, piece->reference);
		}
	}
	done = done && (!drained.count || spill_push(&scan->sideband, loss));
	vec_free(&drained);
	return done;
}

int replay_sideband(struct scan *scan)
{
	struct recording *recording = scan->recording;

	if ((scan->lacks_records || scan->is_full) && recording->timed && !add_loss_at_end(scan))
		return error_nomem(scan->error);
	/* By time; records with the same one keep the order of the file. */
	if (!find_modules(scan) || !spill_sort_by_key(&scan->sideband) ||
	    !add_loss_beginnings(scan))
		return error_nomem(scan->error);
	for (size_t i = 0; i < scan->sideband.count; i++) {
		const struct sideband *record = &scan->sideband.items[i];

		spill_visit(&scan->sideband, i);
		if (!recording->start_time && recording->timed)
			recording->start_time = record->time;
		if (tasks_replay(recording, record, scan->error) < 0)
			return -1;
	}
	return scan_allocated(scan, spill_sort_by_key(&recording->task_events));
}
