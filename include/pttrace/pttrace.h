/* libpttrace: opens a recording and yields its calls and returns as symbolized events.
 *
 * A struct pttrace is for one thread at a time. The library never prints or exits. A call that can
 * fail takes a struct pttrace_error, which must not be NULL and is filled only on failure.
 * Whatever a call returns belongs to the trace, and lasts until pttrace_close() unless its comment
 * says otherwise. Later versions may add values to enums, bits to notes, and members to the end of
 * structs that are returned by pointer. */
#ifndef PTTRACE_H
#define PTTRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PTTRACE_API __attribute__((visibility("default")))

enum pttrace_error_code {
	PTTRACE_ENOMEM = 1,
	PTTRACE_EIO,          /* a system call failed */
	PTTRACE_EFORMAT,      /* the input is damaged, or is not a recording */
	PTTRACE_ELIMIT,       /* the input is past a stated limit */
	PTTRACE_EINVAL,       /* an option is wrong */
	PTTRACE_EUNAVAILABLE, /* something is absent or not permitted on this machine */
	PTTRACE_ECANCELED,    /* by pttrace_cancel() */
};

struct pttrace_error {
	enum pttrace_error_code code;
	char message[1024]; /* the cause, and the remedy where one is known */
};

enum pttrace_demangle {
	PTTRACE_DEMANGLE_SIMPLE, /* without parameters or template arguments */
	PTTRACE_DEMANGLE_FULL,
	PTTRACE_DEMANGLE_NO,
};

/* Zero means the default. Lists end with NULL. Strings must last until pttrace_close(). */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is part of the ABI */
struct pttrace_options {
	size_t size; /* sizeof(struct pttrace_options) */

	/* Raw AUX dumps, which do not describe themselves. */
	const char *const *elf; /* FILE[:BASE] */
	const char *const *raw; /* FILE[:FROM[-TO]]:BASE */
	const char *maps;       /* a saved /proc/PID/maps */
	const char *cpu;        /* FAMILY/MODEL[/STEPPING] */
	uint32_t mtc_freq, nom_freq, cpuid_0x15_eax, cpuid_0x15_ebx;

	/* Names. */
	const char *symfs; /* look for the recorded paths under this folder */
	enum pttrace_demangle demangle;
	bool inlines; /* add a frame for each inlined function that a call was made from */

	/* Scope and filters; names are globs. */
	bool all;                        /* do not fold system libraries or hide start-up */
	const char *const *modules;      /* unfold these libraries */
	const char *const *only_modules; /* hide the functions of all other modules */
	const char *const *keep;         /* only these functions, with their children */
	const char *const *drop;         /* not these functions, nor their children */
	const char *const *hide;         /* not these functions; their children move up */
	uint32_t max_depth;              /* this many levels */
	uint64_t min_duration;           /* nanoseconds */
	uint64_t from, to;               /* nanoseconds since pttrace_info.start_time */
	const char *tids, *pids;         /* such as "7,10-12" */

	bool time_ordered; /* interleave threads event by event, not in stretches; slower */
	uint32_t threads;  /* decoding threads; the default is one for each core */

	bool seekable; /* keep checkpoints while reading, 32 MB at most, so that seeks are quick */
	/* Where filters or a seek drop everything, pttrace_next() returns every few milliseconds,
	 * with an empty batch. */
	bool empty_batches;

	/* Take what tracing itself cost off durations. Times stay those of the clock, so a leave
	 * event's duration is then less than the time since its enter event. */
	bool subtract_cost;
};

enum pttrace_event_kind {
	PTTRACE_ENTER,
	PTTRACE_LEAVE,
	PTTRACE_GAP,     /* not known for @duration, until @time; the function's name says why */
	PTTRACE_MARKER,  /* the function's name is the text */
	PTTRACE_OFF_CPU, /* the thread was switched out for @duration, until @time */
};

/* A leave event repeats the notes of its enter event. */
enum pttrace_note {
	PTTRACE_TAIL_CALL = 1 << 0,
	PTTRACE_SIGNAL = 1 << 1,
	PTTRACE_RESUMED = 1 << 2,
	PTTRACE_INHERITED = 1 << 3,
	PTTRACE_ENTERED_EARLIER = 1 << 4,
	PTTRACE_INLINED = 1 << 5,
	PTTRACE_UNWOUND = 1 << 6,
	PTTRACE_SUSPENDED = 1 << 7,
	PTTRACE_NEVER_RETURNED = 1 << 8,
	PTTRACE_UNCERTAIN = 1 << 9,    /* the trace cannot tell if it ended here */
	PTTRACE_LOST_IN_GAP = 1 << 10, /* it ended at an unknown time in the gap before */
	PTTRACE_SPANS_GAP = 1 << 11,   /* on leave: part of its inside is not known */
	PTTRACE_PREEMPTED = 1 << 12,   /* on an off-CPU event: it was not blocked, but had no CPU */
	PTTRACE_SAME_CALL = 1 << 13,   /* it is known which call is resumed; see @call_age */
	PTTRACE_HAS_VALUES = 1 << 14,  /* of this event alone; see pttrace_values() */

	PTTRACE_HOW_BEGUN = (1 << 6) - 1,
	/* A frame that begins in one of these ways is not counted as a call. */
	PTTRACE_NOT_A_CALL =
		PTTRACE_RESUMED | PTTRACE_INHERITED | PTTRACE_ENTERED_EARLIER | PTTRACE_INLINED,
	/* The duration is not that of a whole, fully seen call. */
	PTTRACE_PARTIAL = PTTRACE_NOT_A_CALL | PTTRACE_SUSPENDED | PTTRACE_NEVER_RETURNED |
			  PTTRACE_UNCERTAIN | PTTRACE_LOST_IN_GAP | PTTRACE_SPANS_GAP,
};

enum pttrace_marker_kind {
	PTTRACE_MARKER_TEXT,
	PTTRACE_MARKER_BEGIN,   /* a span among calls; where there are no calls, spans are frames */
	PTTRACE_MARKER_END,     /* with @duration */
	PTTRACE_MARKER_COUNTER, /* with @value */
	PTTRACE_MARKER_ASYNC_BEGIN, /* with the cookie in @value */
	PTTRACE_MARKER_ASYNC_END,
	/* A signal, in @value, killed the process here. @site is the faulting instruction, or the
	 * call that left the code; it is NULL where not known. No filter on names removes it. */
	PTTRACE_MARKER_CRASH,
};

/* The name of a gap's function has the particulars. */
enum pttrace_gap_reason {
	PTTRACE_GAP_LOST,        /* trace was lost or damaged; anything may have happened */
	PTTRACE_GAP_NO_CODE,     /* the thread ran code that cannot be read */
	PTTRACE_GAP_EVENTS_LOST, /* markers, kernel or Python events were lost, but no native call
				  */
	PTTRACE_GAP_SKIPPED,     /* the trace before options.from was not decoded */
	PTTRACE_GAP_TOO_DEEP,    /* the stack passed the limit, and was cut off */
};

/* A call site; see pttrace_locate(). Equal sites have equal pointers. */
struct pttrace_site;

/* Enter and leave events balance within each thread, and its times never step back. */
struct pttrace_event {
	uint64_t time; /* nanoseconds on the recording's clock; 0 where it has no timing */
	union {
		uint64_t duration; /* leave, gap, off-CPU and span end */
		int64_t value;
	};
	const struct pttrace_site *site; /* enter and leave; NULL where not known */
	uint32_t function;               /* see pttrace_function() */
	uint32_t depth;                  /* 0 for an outermost frame */
	uint16_t notes;                  /* enum pttrace_note */
	uint8_t kind;                    /* enum pttrace_event_kind */
	union {
		uint8_t marker;     /* enum pttrace_marker_kind */
		uint8_t gap_reason; /* enum pttrace_gap_reason */
		uint8_t values_high;
	};
	union {
		/* Only with PTTRACE_SAME_CALL: nanoseconds from the call's start to this frame's.
		 */
		float call_age;
		uint32_t values_low; /* with @values_high, for pttrace_values() alone */
	};
};

/* Whether a leave event ends a call whose start was seen too, and that has no gap in it. */
static inline bool pttrace_ends_whole_call(const struct pttrace_event *leave)
{
	unsigned allowed = leave->notes & PTTRACE_SAME_CALL ? PTTRACE_RESUMED : 0;

	return !(leave->notes & PTTRACE_PARTIAL & ~allowed);
}

/* The time from a call's start to this leave event, with any time that it was suspended. */
static inline uint64_t pttrace_call_duration(const struct pttrace_event *leave)
{
	return leave->duration + (leave->notes & PTTRACE_SAME_CALL ? (uint64_t)leave->call_age : 0);
}

struct pttrace_thread {
	uint32_t index; /* dense, in order of appearance */
	int32_t pid, tid;
	const char *name;
};

/* Consecutive events of one thread. */
struct pttrace_batch {
	const struct pttrace_thread *thread;
	const struct pttrace_event *events;
	size_t count;
};

/* Names come from the traced program: they can hold any byte but NUL. They last until the close. */
struct pttrace_function {
	const char *name;
	const char *module; /* file name without folders; "" for gaps and markers */
	const char *file;   /* where a Python function is defined, otherwise NULL */
	uint32_t line;
};

enum pttrace_function_kind {
	PTTRACE_FUNCTION_NATIVE,    /* in the program or a library */
	PTTRACE_FUNCTION_GENERATED, /* machine code that no file holds, as from a JIT compiler */
	PTTRACE_FUNCTION_PYTHON,    /* written in Python, or built in */
	PTTRACE_FUNCTION_KERNEL,
	PTTRACE_FUNCTION_SECTION, /* a span that the kernel reported, such as a wait for a lock */
	PTTRACE_FUNCTION_LABEL, /* just a name: a marker, a gap, an import from no known library */
};

struct pttrace_function_details {
	enum pttrace_function_kind kind;
	uint64_t address;         /* as in the module's symbol table; 0 where not known */
	const char *symbol;       /* not demangled; NULL where there is none */
	const char *module_path;  /* as recorded */
	const char *build_id;     /* of the module, in hex; "" where none was recorded */
	const char *kernel_stack; /* of a section: "outermost;...;innermost"; otherwise NULL */
};

struct pttrace_location {
	const char *function, *module;
	uint64_t address; /* of the call instruction, as in the module's symbol table */
	uint64_t offset;  /* from the start of the function */
	const char *file; /* NULL where not known or not asked for */
	uint32_t line;
};

/* A file whose code the trace needed, but that could not be used. */
struct pttrace_missing {
	const char *path;
	const char *build_id; /* hex; "" where none was recorded */
	const char *reason;
};

/* A signal that killed a process. In a timed recording it is a marker too. */
struct pttrace_crash {
	int32_t pid, tid;
	int32_t signal;
	bool has_address;
	uint64_t address;                /* that could not be accessed */
	const char *description;         /* such as "SIGSEGV at address 0x8" */
	const struct pttrace_site *site; /* the faulting instruction; NULL where not known */
};

struct pttrace_fact {
	const char *key, *value;
};

struct pttrace_info {
	const char *engine; /* its name, for people */
	const char *slowed; /* how tracing slowed the times; NULL where it did not */
	bool timed;
	bool has_branches; /* the instruction counts below apply */
	bool has_switches; /* there are off-CPU events */
	uint64_t start_time;

	const struct pttrace_fact *facts; /* whatever else the recording says of itself */
	size_t fact_count;

	/* These grow as events are read, and count what came before scope and filters. */
	uint64_t bytes_read, bytes_total;
	uint64_t end_time;
	uint64_t threads, gaps, gap_time;
	uint64_t call_instructions, return_instructions;
	const struct pttrace_missing *missing;
	size_t missing_count;
	const char *const *warnings; /* a file cut short, a filter that matched nothing, ... */
	size_t warning_count;

	const struct pttrace_crash *crashes;
	size_t crash_count;

	/* With subtract_cost: the estimated cost of the events, in nanoseconds, which durations
	 * leave out. Measured pauses are not in it. It grows too. */
	uint64_t subtracted_cost;
	bool off_cpu_is_syscalls; /* the kernel gave no switches, so time in system calls stands in
				   */

	/* Nanoseconds of CPU time in work that any thread could have done; 0 with one thread. */
	uint64_t parallel_time;

	bool has_values; /* it was recorded with -A or -R; see pttrace_values() */
};

struct pttrace;

/* Opens perf.data in any form, an archive, ftrace text or a raw AUX dump; "-" is standard
 * input. @options may be NULL. Returns NULL and fills @error on failure. */
PTTRACE_API struct pttrace *pttrace_open(const char *path, const struct pttrace_options *options,
					 struct pttrace_error *error);

/* Accepts NULL. Everything that the trace handed out ends with it. */
PTTRACE_API void pttrace_close(struct pttrace *trace);

/* Returns 1 and fills @batch, 0 at the end, or -1 and fills @error.
 * The events last until the next call that reads or seeks. */
PTTRACE_API int pttrace_next(struct pttrace *trace, struct pttrace_batch *batch,
			     struct pttrace_error *error);

/* Reading on all threads. The events are cut into parts, which together are exactly what
 * pttrace_next() gives. Where the cuts fall differs from run to run. */

#define PTTRACE_SLOTS 4

struct pttrace_part {
	uint64_t index;  /* in the order of the events */
	uint32_t worker; /* below pttrace_workers(); each reads its parts one by one, in order */
	uint32_t
		slot; /* below PTTRACE_SLOTS; not used again by that worker until it is collected */

	/* Set by pttrace_part_next(), and mostly NULL. If not, the batch has no new events: this
	 * worker takes the batch's thread over from another, the batch has the enter events of its
	 * open frames, and this is the thread's last event so far, an enter or a leave. */
	const struct pttrace_event *previous;
};

/* Both functions return 0, or -1 and fill @error, which ends the reading. */
struct pttrace_reader {
	size_t size; /* sizeof(struct pttrace_reader) */
	void *context;
	/* Runs on any thread. Of the library, it may call only pttrace_part_next(),
	 * pttrace_function(), pttrace_function_details(), pttrace_locate() and pttrace_cancel(). */
	int (*read)(void *context, struct pttrace_part *part, struct pttrace_error *error);
	/* Optional. Runs on the calling thread, for each part in order, after @read. It may call
	 * pttrace_info() too. */
	int (*collect)(void *context, const struct pttrace_part *part, struct pttrace_error *error);
	/* If not 0, a thread changes worker only after an event whose depth is less than this. */
	uint32_t handover_depth;
};

PTTRACE_API uint32_t pttrace_workers(struct pttrace *trace);

/* Reads the whole trace, from its start. Returns 0 or -1. */
PTTRACE_API int pttrace_read_parts(struct pttrace *trace, const struct pttrace_reader *reader,
				   struct pttrace_error *error);

/* As pttrace_next(), within a part. */
PTTRACE_API int pttrace_part_next(struct pttrace_part *part, struct pttrace_batch *batch,
				  struct pttrace_error *error);

/* Reads to the end without building events, for the totals in pttrace_info(). Returns 0 or -1. */
PTTRACE_API int pttrace_skip(struct pttrace *trace, struct pttrace_error *error);

/* The position of what pttrace_next() gives next. It is 0 at the start, and means nothing to a
 * trace that was opened with other options. */
PTTRACE_API uint64_t pttrace_tell(struct pttrace *trace);

/* These three return 0 or -1. Threads, function ids and sites stay valid, and the totals in
 * pttrace_info() go back too. Without options.seekable, with options.time_ordered, or in ftrace
 * text, pttrace_next() then has to decode from the start. */

/* The same events follow as did after pttrace_tell() gave @position, though perhaps in other
 * batches. */
PTTRACE_API int pttrace_seek(struct pttrace *trace, uint64_t position, struct pttrace_error *error);

/* Each thread goes on with its first event at or after @time. Before that come the enter events of
 * the frames that were open then, so events still balance. */
PTTRACE_API int pttrace_seek_time(struct pttrace *trace, uint64_t time,
				  struct pttrace_error *error);

/* Starts again from the first event. */
PTTRACE_API int pttrace_rewind(struct pttrace *trace, struct pttrace_error *error);

/* Makes the call that is reading, or else the next one, fail with PTTRACE_ECANCELED. No event is
 * lost, and reading can go on. Any thread or signal handler may call this. */
PTTRACE_API void pttrace_cancel(struct pttrace *trace);

/* Never NULL. The result and its lists last until the next call of this, or a seek. */
PTTRACE_API const struct pttrace_info *pttrace_info(struct pttrace *trace);

/* Ids are small and dense, so they can index an array, but they differ from run to run.
 * An id that no event had gives empty names. */
PTTRACE_API struct pttrace_function pttrace_function(struct pttrace *trace, uint32_t id);

/* NULL if there is no such id, or memory ran out. */
PTTRACE_API const struct pttrace_function_details *pttrace_function_details(struct pttrace *trace,
									    uint32_t id);

/* Room for the text of any values, but for some with very long names. */
#define PTTRACE_VALUES_MAX 32768

/* What -A or -R recorded: the arguments of an enter event, such as text="a=1", length=3; or the
 * result of a leave event, such as -1 ENOENT. Writes UTF-8 without control characters, and a NUL,
 * into @capacity bytes. Returns the length, which is 0 without PTTRACE_HAS_VALUES. @event may be a
 * copy, and any thread may call this. */
PTTRACE_API size_t pttrace_values(struct pttrace *trace, const struct pttrace_event *event,
				  char *text, size_t capacity);

/* Debug information is read only if @with_line is set. A NULL @site gives empty names. */
PTTRACE_API struct pttrace_location pttrace_locate(struct pttrace *trace,
						   const struct pttrace_site *site, bool with_line);

PTTRACE_API const char *pttrace_version(void);

#ifdef __cplusplus
}
#endif

#endif
