#include "src/record/engines/pt/filter.h"

#include "src/record/engines/pt/aux.h"
#include "src/record/engines/pt/ranges.h"
#include "src/record/host/libraries.h"
#include "support/sorted.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/vfs.h>

/* How soon a new mapping is noticed. */
#define TICK_MS 5

/* Until the code is first mapped, everything is traced, but only up to this much. */
#define WAITING_TRACE_MAX (32 << 20)

/* A mapping of chosen code that the ranges of addresses did not cover. */
struct late_mapping {
	uint64_t time;
	int32_t pid, tid;
};

struct pt_filter {
	struct recorder *recorder;
	const struct event_set *events;
	size_t range_count; /* that the processor has */
	const char *text;

	target_list chosen;
	path_list files;       /* of that code */
	VEC(bool) were_mapped; /* for each of them */
	bool has_overlay;

	struct ranges applied;
	/* Whether the ranges in files are known to be right for all threads. They are while only
	 * the first thread has mapped the files, before it started any other task. */
	bool trusts_files;
	uint64_t first_fork;

	id_list pids; /* may hold ended ones */
	VEC(struct late_mapping) late;
	bool has_begun;
	bool is_stale; /* the ranges may no longer be the best */
	uint64_t trace_size;
	bool has_run; /* code that the filters let through */
};

static int list_files(struct pt_filter *filter)
{
	for (size_t i = 0; i < filter->chosen.count; i++) {
		const char *path = filter->chosen.items[i].path;
		struct statfs system;

		if (i && !strcmp(path, filter->chosen.items[i - 1].path))
			continue;
		if (!vec_push(&filter->files, path) || !vec_push(&filter->were_mapped, false))
			return -1;
		filter->has_overlay |=
			statfs(path, &system) || system.f_type == OVERLAYFS_SUPER_MAGIC;
	}
	return 0;
}

static int describe(struct pt_filter *filter)
{
	struct ranges ranges = { 0 };
	int fits = ranges_add(&ranges, &filter->chosen, filter->range_count);

	if (fits <= 0)
		return fits;
	filter->text = targets_filter(&(target_list){ ranges.items, ranges.count },
				      &filter->recorder->arena);
	return filter->text ? 0 : -1;
}

struct pt_filter *pt_filter_new(struct recorder *recorder, uint32_t range_count,
				struct pttrace_error *error)
{
	struct pt_filter *filter = malloc(sizeof(*filter));

	if (!filter) {
		error_nomem(error);
		return NULL;
	}
	*filter = (struct pt_filter){ recorder, .range_count = MIN(range_count, RANGES_MAX),
				      .first_fork = UINT64_MAX };
	if (!targets_of_only(recorder, &filter->chosen, error)) {
		if (!list_files(filter) && !describe(filter))
			return filter;
		error_nomem(error);
	}
	pt_filter_free(filter);
	return NULL;
}

void pt_filter_free(struct pt_filter *filter)
{
	if (!filter)
		return;
	vec_free(&filter->chosen);
	vec_free(&filter->files);
	vec_free(&filter->were_mapped);
	vec_free(&filter->pids);
	vec_free(&filter->late);
	free(filter);
}

const char *pt_filter_text(const struct pt_filter *filter)
{
	return filter->trusts_files ? filter->text : NULL;
}

static int index_of(const path_list *files, const char *path)
{
	for (size_t i = 0; i < files->count; i++)
		if (!strcmp(files->items[i], path))
			return (int)i;
	return -1;
}

/* The addresses of the part of @target that @mapping holds; the size is 0 if it holds none. */
static struct target locate(const struct target *target, const struct perf_mapping *mapping)
{
	uint64_t from = MAX(target->offset, mapping->offset);
	uint64_t to = MIN(target->offset + target->size, mapping->offset + mapping->size);

	if (from >= to || strcmp(target->path, mapping->path) != 0)
		return (struct target){ "" };
	return (struct target){ "", mapping->start + from - mapping->offset, to - from };
}

/* Where the chosen code lies in the traced processes. */
struct layout {
	struct pt_filter *filter;
	target_list addresses;
	bool is_partial; /* some process lacks some file, and so may yet map it */
	bool is_unknown; /* some process may not be looked at */

	size_t mapping_count; /* of the process at hand */
	VEC(bool) has_file;
};

/* Returns 1 if memory ran out, since -1 means that the mappings cannot be read. */
static int add_mapping(void *context, const struct perf_mapping *mapping,
		       struct pttrace_error *error)
{
	struct layout *layout = context;
	struct pt_filter *filter = layout->filter;
	int file = index_of(&filter->files, mapping->path);

	(void)error;
	layout->mapping_count++;
	if (file < 0)
		return 0;
	layout->has_file.items[file] = filter->were_mapped.items[file] = true;
	for (size_t i = 0; i < filter->chosen.count; i++) {
		struct target range = locate(&filter->chosen.items[i], mapping);

		if (range.size && !vec_push(&layout->addresses, range))
			return 1;
	}
	return 0;
}

/* Returns 1, 0 if the process has ended, or -1. */
static int add_process(struct layout *layout, pid_t pid, struct pttrace_error *error)
{
	id_list tids = { 0 };
	bool is_hidden;
	int result = 0;

	layout->mapping_count = layout->has_file.count = 0;
	if (!vec_extend(&layout->has_file, layout->filter->files.count))
		return error_nomem(error);
	if (proc_threads(pid, &tids, error))
		tids.count = 0;
	/* A main thread that has ended shows no mappings, but the others do. */
	for (size_t i = 0; !result && !layout->mapping_count && i < tids.count; i++)
		result = proc_mappings(tids.items[i], add_mapping, layout, error);
	vec_free(&tids);
	is_hidden = result < 0 && errno == EACCES;
	layout->is_unknown |= is_hidden;
	for (size_t i = 0; layout->mapping_count && i < layout->has_file.count; i++)
		layout->is_partial |= !layout->has_file.items[i];
	return result > 0 ? error_nomem(error) : layout->mapping_count > 0 || is_hidden;
}

static int compare_offsets(const void *left, const void *right)
{
	const struct target *a = left, *b = right;

	return COMPARE(a->offset, b->offset);
}

static int read_layout(struct pt_filter *filter, struct layout *layout, struct pttrace_error *error)
{
	size_t kept = 0;

	for (size_t i = 0; i < filter->pids.count; i++) {
		int is_alive = add_process(layout, filter->pids.items[i], error);

		if (is_alive < 0)
			return -1;
		if (is_alive)
			filter->pids.items[kept++] = filter->pids.items[i];
	}
	filter->pids.count = kept;
	if (layout->addresses.count)
		qsort(layout->addresses.items, layout->addresses.count, sizeof(struct target),
		      compare_offsets);
	targets_join(&layout->addresses, 0);
	return 0;
}

/* Ranges in files come beside the addresses where there is room, for whoever maps a file next.
 * Returns -1 if memory ran out. */
static int choose_ranges(const struct pt_filter *filter, const struct layout *layout,
			 struct ranges *ranges)
{
	size_t room = filter->range_count, files = filter->files.count;
	size_t addresses = layout->addresses.count;
	bool has_room = !filter->has_overlay && files < room;

	if (layout->is_unknown)
		return 0;
	if (!addresses)
		return filter->has_overlay || filter->trace_size < WAITING_TRACE_MAX
			       ? 0
			       : ranges_add(ranges, &filter->chosen, room);
	if (layout->is_partial && !has_room)
		return 0;
	if (has_room && (layout->is_partial || files + addresses <= room) &&
	    ranges_add(ranges, &filter->chosen, files) < 0)
		return -1;
	return ranges_add(ranges, &layout->addresses, room - ranges->count);
}

/* Tells readers which threads may have run the code untraced, up to @time. */
static void write_late_mappings(struct pt_filter *filter, uint64_t time)
{
	for (size_t i = 0; i < filter->late.count; i++) {
		const struct late_mapping *late = &filter->late.items[i];
		struct late_filter_note note = { late->time, time, late->pid,
						 filter->applied.has_files ? late->tid : -1 };

		perf_writer_note(filter->recorder->writer, NOTE_LATE_FILTER, 0, &note,
				 sizeof(note));
	}
	filter->late.count = 0;
}

static int apply(struct pt_filter *filter, struct ranges ranges, struct pttrace_error *error)
{
	uint64_t time;

	/* Older kernels take no range of addresses, and a file may have been deleted. */
	if (!ranges_are_equal(&ranges, &filter->applied) && ranges_apply(&ranges, filter->events)) {
		recorder_say(filter->recorder, MESSAGE_NOTE,
			     "the kernel rejects the address filters (%s), so all code is traced",
			     strerror(errno));
		filter->range_count = ranges.count = 0;
		if (ranges_apply(&ranges, filter->events))
			return error_os(error, errno, "cannot clear the address filters");
	}
	time = recorder_now(filter->recorder);
	/* Mappings made so far are judged by the ranges that they met. */
	if (filter->has_begun && recorder_drain(filter->recorder, error))
		return -1;
	write_late_mappings(filter, time);
	filter->applied = ranges;
	return 0;
}

static int follow_layout(struct pt_filter *filter, struct pttrace_error *error)
{
	struct layout layout = { filter };
	struct ranges ranges = { 0 };
	int result = read_layout(filter, &layout, error);

	filter->is_stale = false;
	if (!result && choose_ranges(filter, &layout, &ranges) < 0)
		result = error_nomem(error);
	vec_free(&layout.addresses);
	vec_free(&layout.has_file);
	return result ? -1 : apply(filter, ranges, error);
}

/* A program that starts with all the files has them filtered from its first instruction. */
static int prepare_launch(struct pt_filter *filter, struct pttrace_error *error)
{
	struct recorder *recorder = filter->recorder;
	struct ranges ranges = { 0 };
	path_list own = { 0 };
	int result = libraries_of_command(&recorder->command, &recorder->user, &recorder->arena,
					  &own, error);

	filter->trusts_files = !filter->has_overlay && filter->text;
	for (size_t i = 0; i < filter->files.count; i++)
		filter->trusts_files &= index_of(&own, filter->files.items[i]) >= 0;
	vec_free(&own);
	if (result || !filter->trusts_files)
		return result;
	if (ranges_add(&ranges, &filter->chosen, filter->range_count) < 0)
		return error_nomem(error);
	return apply(filter, ranges, error);
}

static void write_chosen(const struct pt_filter *filter)
{
	for (size_t i = 0; i < filter->chosen.count; i++) {
		const struct target *target = &filter->chosen.items[i];
		struct {
			uint64_t offset, size;
			char path[PATH_MAX];
		} note = { target->offset, target->size };
		bool is_new_file = !i || strcmp(target->path, target[-1].path) != 0;

		snprintf(note.path, sizeof(note.path), "%s", is_new_file ? target->path : "");
		perf_writer_note(filter->recorder->writer, NOTE_CHOSEN_CODE, 0, &note,
				 2 * sizeof(uint64_t) + strlen(note.path) + 1);
	}
}

int pt_filter_attach(struct pt_filter *filter, const struct event_set *events,
		     struct pttrace_error *error)
{
	struct recorder *recorder = filter->recorder;
	int result;

	filter->events = events;
	write_chosen(filter);
	if (!filter->range_count)
		recorder_say(
			recorder, MESSAGE_NOTE,
			"this processor has no address filters, so --only does not make the recording smaller");
	else
		recorder->tick_ms = MIN(recorder->tick_ms, TICK_MS);
	for (size_t i = 0; i < MAX(recorder->attached.count, 1); i++)
		if (!vec_push(&filter->pids, recorder->attached.count ? recorder->attached.items[i]
								      : recorder->pid))
			return error_nomem(error);
	result = recorder->attached.count ? follow_layout(filter, error)
					  : prepare_launch(filter, error);
	filter->has_begun = true;
	return result;
}

static bool note_process(struct pt_filter *filter, int32_t pid)
{
	for (size_t i = filter->pids.count; i--;)
		if (filter->pids.items[i] == pid)
			return true;
	return vec_push(&filter->pids, pid);
}

static bool on_mapping(struct pt_filter *filter, const struct perf_event_header *record)
{
	const struct perf_mmap2 *body = (const void *)(record + 1);
	struct perf_mapping mapping = { .start = body->start,
					.size = body->size,
					.offset = body->offset,
					.path = (const char *)(body + 1) };
	struct late_mapping late = { perf_trailer_of(record)->time, body->pid, body->tid };
	int file = index_of(&filter->files, mapping.path);

	if (file < 0)
		return true;
	filter->were_mapped.items[file] = filter->is_stale = true;
	if (!note_process(filter, body->pid))
		return false;
	for (size_t i = 0; i < filter->chosen.count; i++) {
		struct target range = locate(&filter->chosen.items[i], &mapping);

		if (range.size && !ranges_cover(&filter->applied, range.offset, range.size))
			return vec_push(&filter->late, late);
	}
	return true;
}

/* An exec clears the first thread's ranges in files, which its children's new threads would copy.
 */
static bool on_exec(struct pt_filter *filter, const struct perf_trailer *who)
{
	filter->is_stale = true;
	if (!filter->trusts_files || who->pid != filter->recorder->pid)
		return true;
	for (size_t i = 0; i < filter->pids.count; i++) {
		int32_t pid = filter->pids.items[i];

		if (pid != who->pid &&
		    !vec_push(&filter->late, (struct late_mapping){ who->time, pid, pid }))
			return false;
	}
	return true;
}

static void on_trace(struct pt_filter *filter, const struct ring *ring,
		     const struct perf_aux_record *record)
{
	struct pt_packet packet;

	if (ring->overwrites) {
		filter->has_run = true; /* for all that is known */
		return;
	}
	filter->is_stale |= filter->trace_size < WAITING_TRACE_MAX &&
			    filter->trace_size + record->size >= WAITING_TRACE_MAX;
	filter->trace_size += record->size;
	filter->has_run = filter->has_run || record->flags ||
			  aux_find_packet(ring, record, UINT64_MAX, ppt_tip_pge, &packet);
}

int pt_filter_on_record(struct pt_filter *filter, const struct ring *ring,
			const struct perf_event_header *record, struct pttrace_error *error)
{
	const struct perf_trailer *who = perf_trailer_of(record);
	const struct {
		int32_t pid, parent_pid, tid, parent_tid;
	} *task = (const void *)(record + 1);
	bool has_memory = true;

	switch (record->type) {
	case PERF_RECORD_MMAP2:
		has_memory = on_mapping(filter, record);
		break;
	case PERF_RECORD_AUX:
		on_trace(filter, ring, (const void *)record);
		break;
	case PERF_RECORD_FORK:
		filter->first_fork = MIN(filter->first_fork, who->time);
		has_memory = task->pid != task->tid || note_process(filter, task->pid);
		break;
	case PERF_RECORD_COMM:
		if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
			has_memory = on_exec(filter, who);
		break;
	case PERF_RECORD_EXIT:
		filter->is_stale |= task->pid == task->tid;
		break;
	case PERF_RECORD_LOST:
		filter->is_stale = true;
		break;
	default:
		break;
	}
	return has_memory ? 0 : error_nomem(error);
}

static void drop_trusted_mappings(struct pt_filter *filter)
{
	size_t kept = 0;

	for (size_t i = 0; filter->trusts_files && i < filter->late.count; i++)
		if (filter->late.items[i].tid != filter->recorder->pid ||
		    filter->late.items[i].time > filter->first_fork)
			filter->late.items[kept++] = filter->late.items[i];
	if (filter->trusts_files)
		filter->late.count = kept;
	filter->trusts_files &= !kept;
}

int pt_filter_update(struct pt_filter *filter, struct pttrace_error *error)
{
	drop_trusted_mappings(filter);
	return filter->is_stale && filter->range_count && !filter->trusts_files
		       ? follow_layout(filter, error)
		       : 0;
}

void pt_filter_report(struct pt_filter *filter)
{
	bool all_were_mapped = true;

	drop_trusted_mappings(filter);
	write_late_mappings(filter, recorder_now(filter->recorder));
	for (size_t i = 0; i < filter->files.count; i++) {
		if (!filter->were_mapped.items[i])
			recorder_say(filter->recorder, MESSAGE_WARNING,
				     "--only: %s was never loaded", filter->files.items[i]);
		all_were_mapped &= filter->were_mapped.items[i];
	}
	if (all_were_mapped && !filter->has_run)
		recorder_say_no_calls(filter->recorder);
}
