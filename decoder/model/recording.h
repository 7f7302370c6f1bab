/* An opened input, whatever its form: what ran where and when, and where the trace bytes lie.
 * The bytes stay in the file. Once opened, it does not change, so any thread may read it. */
#pragma once

#include "decoder/model/crash.h"
#include "support/arena.h"
#include "support/map.h"
#include "support/spill.h"
#include "support/vec.h"
#include "symbolize/spaces.h"

/* What is needed to read Intel PT packets. Zero means not known. */
struct pt_setup {
	bool is_intel;
	uint16_t family;
	uint8_t model, stepping;
	uint8_t mtc_period, nominal_ratio;
	uint32_t tsc_ratio_numerator, tsc_ratio_denominator; /* CPUID 15H: EBX, EAX */
	/* ns = time_zero + (tsc * time_mult >> time_shift); no timing if time_mult is 0 */
	uint64_t time_zero;
	uint32_t time_mult;
	uint16_t time_shift;
	bool filtered;    /* address filters were set */
	bool is_snapshot; /* older trace was overwritten */
};

static inline uint64_t pt_setup_time(const struct pt_setup *pt, uint64_t tsc)
{
	uint64_t low = tsc & ((1ULL << pt->time_shift) - 1);

	return pt->time_zero + (tsc >> pt->time_shift) * pt->time_mult +
	       (low * pt->time_mult >> pt->time_shift);
}

/* Tracing was limited to this part of a file, or stopped on reaching it. */
struct address_filter {
	const char *path;
	uint64_t offset, size;
	bool stops;
};

/* Trace bytes that lie together in the file. */
struct aux_extent {
	uint64_t position; /* in the stream, which is all its extents end to end */
	uint64_t file_offset, size;
	uint64_t reference; /* a TSC value from soon after; 0 where not known */
};

/* Trace was lost just before this position in the stream. */
struct aux_break {
	uint64_t position;
	const char *reason;
};

/* One buffer's trace, with padding and snapshot overlap removed. */
struct aux_stream {
	int32_t cpu;      /* -1 for a buffer that follows one thread */
	int32_t pid, tid; /* of that thread */
	uint64_t size;
	uint64_t first_time; /* none of its trace is earlier; 0 where not known */
	VEC(struct aux_extent) extents;
	VEC(struct aux_break) breaks; /* in order; one at @size says that the end was lost */
};

/* A time slice: the thread that a CPU ran from <= time < until; tid is -1 where that is not known.
 */
struct cpu_slice {
	int32_t pid, tid;
	uint64_t from, until;
	uint64_t arrived; /* when it was switched in; before that it may have run elsewhere */
};

enum task_change {
	TASK_FORK,  /* @value is the new process's id */
	TASK_START, /* of a further thread in a process */
	TASK_EXEC,
	TASK_EXIT,
	TASK_OFF_CPU,   /* switched in, after @value nanoseconds */
	TASK_PREEMPTED, /* the same, where it could have run all that time */
	TASK_CRASH,     /* @value is its index among the crashes */
	TASK_UNTRACED,  /* it may have run untraced; @value is an enum untraced_reason */
};

enum untraced_reason {
	UNTRACED_TOGGLE,
	UNTRACED_LOST_RECORDS,
	UNTRACED_LATE_FILTER,
	UNTRACED_REASON_COUNT,
};

struct task_event {
	uint64_t time;
	int64_t value;
	int32_t pid, tid;
	enum task_change change;
};

/* A piece of an event log; see decoder/log/format.h. */
struct log_chunk {
	uint32_t log; /* which one */
	uint32_t size;
	uint64_t file_offset;
};

/* A note of the translate engine; see decoder/log/call_format.h. */
struct call_note {
	uint32_t id;
	uint16_t size, kind;
	uint64_t file_offset;
};

struct recording {
	const char *path;
	int fd; /* seekable */
	uint64_t file_size;
	struct arena arena;
	struct symbolizer *symbolizer;
	struct spaces *spaces;

	const char *engine;
	const char *slowed;
	VEC(struct pttrace_fact) facts;
	VEC(const char *) warnings;
	bool timed, has_switches;
	/* The tracer ran on the program's threads, so what the kernel did for them outside the
	 * program's system calls may have been for the tracer. */
	bool has_tracer_work;
	bool syscalls_are_off_cpu, has_costs;
	bool has_python_stubs; /* see python.h */
	uint64_t min_duration; /* of record -t, in nanoseconds */
	uint16_t probe_cost;   /* nanoseconds */
	bool is_text;          /* ftrace text, with nothing from @pt on filled in */
	uint64_t start_time;   /* of the first timed record; 0 where there is none */

	const struct text_trace *text; /* for decoder/text/ */

	struct pt_setup pt;
	VEC(struct address_filter) filters;
	VEC(struct address_filter) chosen; /* by --only, in order of path and offset; or none */
	VEC(struct aux_stream) streams;
	VEC(struct log_chunk) log_chunks;     /* in file order */
	VEC(struct call_note) call_notes;     /* in file order */
	SPILL(struct task_event) task_events; /* in time order */
	VEC(struct crash) crashes;
	struct map signatures;  /* by number; see values.h */
	uint64_t values_serial; /* not that of any other recording in this process */
	struct tasks *tasks;
};

/* Accepts NULL. */
void recording_close(struct recording *recording);

/* Both read exactly @size bytes, and return 0 or -1. */
int recording_read(const struct recording *recording, uint64_t file_offset, void *bytes,
		   size_t size, struct pttrace_error *error);
int recording_read_aux(const struct recording *recording, const struct aux_stream *stream,
		       uint64_t position, void *bytes, size_t size, struct pttrace_error *error);

/* The extent that holds @position, which is less than the stream's size. */
const struct aux_extent *aux_extent_at(const struct aux_stream *stream, uint64_t position);

/* False if the address filters leave this code out. */
bool recording_traces(const struct recording *recording, const struct module *module,
		      uint64_t file_offset);

/* Whether the code is among the recording's chosen code. */
bool recording_chose(const struct recording *recording, const struct module *module,
		     uint64_t file_offset);

/* Trace time lags, so a slice begins as soon as the thread before it has left. Without timing the
 * thread is known only if the CPU ran no other. */
struct cpu_slice recording_cpu_slice(const struct recording *recording, int32_t cpu, uint64_t time);

/* The thread's last name; "" where not known. */
const char *recording_thread_name(const struct recording *recording, int32_t tid);

/* For the readers that fill a recording in. Each gives false if memory ran out. */

/* A later value replaces an earlier one. */
bool recording_set_fact(struct recording *recording, const char *key, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
bool recording_warn(struct recording *recording, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Both work at the stream's end. A position has one break at most: the first. */
bool aux_append(struct aux_stream *stream, uint64_t file_offset, uint64_t size, uint64_t reference);
bool aux_add_break(struct aux_stream *stream, const char *reason);
