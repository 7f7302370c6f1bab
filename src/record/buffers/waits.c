#include "src/record/buffers/waits.h"

#include "support/error.h"
#include "support/sorted.h"

#include <string.h>

int waits_take(struct waits *waits, const struct perf_event_header *record,
	       struct pttrace_error *error)
{
	struct switch_record copy;

	if (record->type != PERF_RECORD_SWITCH || record->size != sizeof(copy))
		return 0;
	memcpy(&copy, record, sizeof(copy));
	return vec_push(&waits->unsorted, copy) ? 1 : error_nomem(error);
}

static int compare_times(const void *a, const void *b)
{
	const struct switch_record *first = a, *second = b;

	return COMPARE(first->who.time, second->who.time);
}

/* False if memory ran out. */
static bool pair_up(struct waits *waits, const struct switch_record *record,
		    struct perf_writer *file, uint64_t least)
{
	uint32_t tid = (uint32_t)record->who.tid;
	struct switch_record *out = map_remove(&waits->switched_out, tid);

	if (record->header.misc & PERF_RECORD_MISC_SWITCH_OUT) {
		out = out ? out : malloc(sizeof(*out));
		if (out && map_put(&waits->switched_out, tid, out)) {
			*out = *record;
			return true;
		}
		free(out);
		return false;
	}
	if (out && record->who.time - out->who.time >= least) {
		perf_writer_record(file, &out->header);
		perf_writer_record(file, &record->header);
	}
	free(out);
	return true;
}

int waits_write(struct waits *waits, struct perf_writer *file, uint64_t least, uint64_t drained,
		struct pttrace_error *error)
{
	struct switch_record *records = waits->unsorted.items;
	size_t done = 0;

	if (!waits->unsorted.count)
		return 0;
	qsort(records, waits->unsorted.count, sizeof(*records), compare_times);
	/* A thread's earlier records were in their rings before a later one got its time. */
	for (; done < waits->unsorted.count && records[done].who.time < drained; done++)
		if (!pair_up(waits, &records[done], file, least))
			return error_nomem(error);
	waits->unsorted.count -= done;
	memmove(records, records + done, waits->unsorted.count * sizeof(*records));
	return 0;
}

void waits_free(struct waits *waits)
{
	void *record;

	for (size_t at = 0; (record = map_next(&waits->switched_out, &at));)
		free(record);
	map_free(&waits->switched_out);
	vec_free(&waits->unsorted);
}
