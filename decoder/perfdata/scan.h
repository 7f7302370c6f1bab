/* What the parts of the reader share. One pass over the file gathers what its records say, in file
 * order; the recording is built from that afterwards. Functions that return int give 0 or -1. */
#pragma once

#include "decoder/model/tasks.h"
#include "decoder/perfdata/format.h"
#include "support/cursor.h"
#include "support/error.h"

#include <linux/perf_event.h>

struct event_type {
	uint32_t pmu;
	uint64_t config;
	uint64_t trailer; /* the sample_type bits that end its records */
	bool samples_aux, excludes_user, excludes_kernel;
};

/* Where and when the kernel wrote a record. */
struct trailer {
	int32_t pid, tid, cpu; /* -1 where not known */
	uint64_t time;
};

struct mapped_file {
	struct mapping mapping;
	const char *path;
	struct build_id build_id;
};

#define PADDING_MAX 7

/* The payload of one AUXTRACE record, with the zeros that pad it to 8 bytes. */
struct aux_piece {
	uint64_t file_offset, size;
	uint64_t offset; /* in all that its buffer was given */
	uint64_t reference;
	uint32_t buffer;
	int32_t tid, cpu;
};

/* A PERF_RECORD_AUX: the hardware stopped at this offset. */
struct aux_stop {
	uint64_t offset, time;
	int32_t tid, cpu;
	uint32_t flags;
	/* It stands for a LOST record, which may hide stops. @offset is then the file offset of the
	 * last piece before that record. */
	bool is_unknown;
};

/* The words of Intel PT's AUXTRACE_INFO record. */
enum pt_info {
	PT_INFO_PMU,
	PT_INFO_TIME_SHIFT,
	PT_INFO_TIME_MULT,
	PT_INFO_TIME_ZERO,
	PT_INFO_HAS_TIME_ZERO,
	PT_INFO_TSC_MASK,
	PT_INFO_NORETCOMP_MASK,
	PT_INFO_SWITCHES,
	PT_INFO_SNAPSHOT,
	PT_INFO_PER_CPU,
	PT_INFO_MTC_MASK,
	PT_INFO_MTC_PERIOD_MASK,
	PT_INFO_TSC_NUMERATOR,
	PT_INFO_TSC_DENOMINATOR,
	PT_INFO_CYC_MASK,
	PT_INFO_NOMINAL_RATIO,
	PT_INFO_FILTER_LENGTH,
	PT_INFO_COUNT,
};

struct scan {
	struct recording *recording;
	struct pttrace_error *error;
	struct arena arena; /* for what the recording does not keep */

	VEC(struct event_type *) event_types;
	struct map event_ids;
	uint32_t aux_type; /* 0 until an AUXTRACE_INFO record */
	uint64_t pt_info[PT_INFO_COUNT];

	SPILL(struct sideband) sideband;
	VEC(struct mapped_file *) mapped_files;
	VEC(struct mapped_file) build_ids; /* without mappings */
	VEC(struct aux_piece) pieces;
	SPILL(struct aux_stop) stops;
	uint64_t lost_records;
	bool after_snapshot;      /* the last one has ended */
	size_t snapshot_sideband; /* how much of @sideband came before that end */
	bool is_cut_short;
	bool lacks_records; /* at its end, for being cut short or damaged */
	bool is_full;       /* it lacks some since the recorder could write no more */

	struct ZSTD_DCtx_s *zstd;
	VEC(uint8_t) inflated; /* begins with a record that is not yet whole */
	uint64_t inflated_total;
};

/* Turns the result of a call that only needs memory into 0 or -1. */
static inline int scan_allocated(struct scan *scan, bool done)
{
	return done ? 0 : error_nomem(scan->error);
}

/* events.c */
int scan_event_type(struct scan *scan, struct cursor attr, struct cursor ids);
/* Takes the trailer off the end of a kernel record. */
struct trailer scan_trailer(const struct scan *scan, struct cursor *body);

/* features.c */
bool feature_is_wanted(uint64_t feature);
int scan_feature(struct scan *scan, uint64_t feature, struct cursor body);
int scan_build_id(struct scan *scan, uint16_t misc, struct cursor body);
int scan_fact(struct scan *scan, const char *key, const char *value);

/* filters.c */
int scan_filters(struct scan *scan, const char *text);
int scan_chosen_code(struct scan *scan, struct cursor payload);

/* records.c: reads the records from @from up to @to, or to the last whole one before that. */
int scan_records(struct scan *scan, uint64_t from, uint64_t to);

/* sideband.c */
bool sideband_is_wanted(uint32_t type);
int scan_sideband(struct scan *scan, const struct perf_event_header *header, struct cursor body);
int scan_toggle(struct scan *scan, struct cursor payload);
int scan_late_filter(struct scan *scan, struct cursor payload);
int scan_crash(struct scan *scan, struct cursor payload);
int replay_sideband(struct scan *scan);

/* setup.c: fills in the PT setup, or fails with the reason why there is nothing to decode. */
int scan_aux_info(struct scan *scan, struct cursor body);
int settle_setup(struct scan *scan);

/* streams.c: needs the setup and the replayed sideband. */
int build_streams(struct scan *scan);

/* edges.c: needs the streams. */
int mark_stream_edges(struct scan *scan);

/* overlap.c: if @next repeats the end of @last, trims both so that they join, and returns 1. */
int join_snapshots(struct scan *scan, struct aux_piece *last, struct aux_piece *next);
