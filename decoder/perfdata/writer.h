/* Writes a perf.data that perf reads too. Whatever a reader needs goes in-band, so a file whose
 * writer was killed opens up to its last whole record.
 *
 * Nothing here fails on the spot: once the file can take no more, later records are dropped and
 * perf_writer_problem() says why; some room is kept for facts and marks of lost trace.
 * A writer is for one thread at a time. */
#pragma once

#include "decoder/model/crash.h"
#include "decoder/perfdata/note.h"
#include "symbolize/symbolizer.h"

#include <linux/perf_event.h>
#include <sys/uio.h>

/* Every event in the file has this sample type, and sample_id_all. */
#define WRITER_SAMPLE_TYPE                                                                         \
	(PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |                   \
	 PERF_SAMPLE_IDENTIFIER)

/* So every kernel record ends with this. The writer fills in @identifier. */
struct perf_trailer {
	int32_t pid, tid;
	uint64_t time;
	uint32_t cpu, reserved;
	uint64_t identifier;
};

/* NULL if the record is too short to have one. */
static inline const struct perf_trailer *perf_trailer_of(const struct perf_event_header *record)
{
	if (record->size < sizeof(*record) + sizeof(struct perf_trailer))
		return NULL;
	return (const struct perf_trailer *)((const char *)record + record->size) - 1;
}

/* The body of PERF_RECORD_MMAP2, up to the path. */
struct perf_mmap2 {
	int32_t pid, tid;
	uint64_t start, size, offset;
	union {
		struct {
			uint32_t major, minor;
			uint64_t inode, generation;
		} file;
		struct {
			uint8_t size, reserved[3], bytes[BUILD_ID_MAX];
		} id; /* with PERF_RECORD_MISC_MMAP_BUILD_ID */
	};
	uint32_t protection, flags;
};

/* How the Intel PT packets in a file were made. */
struct perf_pt {
	struct perf_event_attr attr; /* at least .type and .config */
	bool per_cpu;                /* otherwise each buffer follows one thread */
	/* ns = time_zero + (tsc * time_mult >> time_shift); no timing if time_mult is 0 */
	uint64_t time_zero;
	uint32_t time_mult;
	uint16_t time_shift;
	uint8_t nominal_ratio;
	uint32_t tsc_ratio_numerator, tsc_ratio_denominator;
	const char *filter; /* as given to the kernel, or NULL */
};

struct perf_layout {
	const struct perf_pt *pt; /* NULL in a file without PT */
	bool snapshot;
	bool has_switches;
	const char *cpuid;    /* such as GenuineIntel,6,85,4; may be NULL */
	char *const *command; /* for perf's header; may be NULL */
	uint64_t max_size;    /* of the file; 0 for no limit */
	uint64_t keep_free;   /* bytes of the disk to leave alone */
};

struct perf_mapping {
	uint64_t start, size, offset;
	const char *path;
	struct build_id build_id;
	uint32_t major, minor; /* these three are written where there is no build-id */
	uint64_t inode;
};

/* A piece of one trace buffer. It must begin and end between packets, unless in a snapshot. */
struct perf_aux {
	uint32_t index; /* of the buffer */
	int32_t cpu, tid;
	uint64_t position;     /* in the buffer's stream */
	uint64_t reference;    /* a recent TSC value; not 0 */
	struct iovec parts[2]; /* a ring that wraps has two */
};

struct perf_writer;

/* @fd is an empty, seekable file, and stays the caller's. NULL if memory ran out. */
struct perf_writer *perf_writer_new(int fd);
void perf_writer_free(struct perf_writer *writer);

/* Writes the header; what @layout points to must last until the end. Records given earlier are held
 * in memory until then. */
void perf_writer_begin(struct perf_writer *writer, const struct perf_layout *layout);

/* A kernel record other than a sample, which ends with a struct perf_trailer. */
void perf_writer_record(struct perf_writer *writer, const struct perf_event_header *record);

/* Builds such a record; @body is padded to 8 bytes. */
void perf_writer_event(struct perf_writer *writer, uint32_t type, uint16_t misc, const void *body,
		       size_t size, const struct perf_trailer *who);
void perf_writer_mmap(struct perf_writer *writer, const struct perf_mapping *mapping,
		      const struct perf_trailer *who);
void perf_writer_comm(struct perf_writer *writer, const char *name, bool is_exec,
		      const struct perf_trailer *who);
/* @type is PERF_RECORD_FORK or PERF_RECORD_EXIT; @who is the new or ending thread. */
void perf_writer_task(struct perf_writer *writer, uint32_t type, int32_t parent_pid,
		      int32_t parent_tid, const struct perf_trailer *who);

/* Returns how many bytes of trace the file took. */
uint64_t perf_writer_aux(struct perf_writer *writer, const struct perf_aux *aux);

/* Says that trace was lost at @position of the buffer of @who's CPU or thread. */
void perf_writer_lost_trace(struct perf_writer *writer, uint64_t position,
			    const struct perf_trailer *who);

/* @size is at most NOTE_PAYLOAD_MAX. */
void perf_writer_note(struct perf_writer *writer, enum note_kind kind, uint32_t id,
		      const void *payload, size_t size);
/* The same for a payload in up to four parts. */
void perf_writer_note_parts(struct perf_writer *writer, enum note_kind kind, uint32_t id,
			    const struct iovec *parts, size_t count);
void perf_writer_fact(struct perf_writer *writer, const char *key, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Once for each process that a signal killed. The time may be after the thread's exit. */
void perf_writer_crash(struct perf_writer *writer, const struct crash *crash);

/* Lists a file in perf's table of build-ids, which `perf archive` reads. */
void perf_writer_list_file(struct perf_writer *writer, const char *path,
			   const struct build_id *build_id);

/* Hands the buffered records to the kernel. */
void perf_writer_flush(struct perf_writer *writer);

/* 0 while the file takes records; EFBIG at the size limit, ENOSPC, or another errno. */
int perf_writer_problem(const struct perf_writer *writer);
uint64_t perf_writer_size(const struct perf_writer *writer);

/* Marks the file whole, and drops all later records.
 * Returns 0 or an errno; the file still opens after a failure, as one that was cut short. */
int perf_writer_finish(struct perf_writer *writer);
