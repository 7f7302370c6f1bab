/* Records a program, or a running process, into a perf.data file. */
#pragma once

#include <pttrace/pttrace.h>

#include <limits.h>
#include <sys/types.h>

#define DEFAULT_RECORDING "pttrace.data"
#define RECORD_DEFAULT_MAX_SIZE (UINT64_C(4) << 30)
#define RECORD_DEFAULT_SNAPSHOT (UINT64_C(4) << 20)

/* Statuses of the recorder's own, as `env` and `timeout` have them. */
enum {
	RECORD_FAILED = 125,
	RECORD_CANNOT_RUN = 126,
	RECORD_NOT_FOUND = 127
};

enum record_timing {
	TIMING_DEFAULT,
	TIMING_COARSE,
	TIMING_NORMAL,
	TIMING_FINE,
};

enum record_section {
	SECTION_PREEMPTOFF = 1 << 0,
	SECTION_IRQSOFF = 1 << 1,
	SECTION_LOCKS = 1 << 2,
};

enum record_message {
	MESSAGE_NOTE,
	MESSAGE_WARNING,  /* also kept in the recording */
	MESSAGE_PROGRESS, /* only for a terminal; replaces the last one, and "" clears it */
};

/* Zero means the default. A list is NULL, or has at least one item and ends with NULL. */
struct record_options {
	char *const *argv; /* the program to run; NULL with @pids, and may be with @all_tasks */
	const pid_t *pids; /* -p; ends with 0 */
	bool children;     /* and their descendants that exist already */
	bool all_tasks;    /* -a: kernel events come from the whole system */

	const char *engine; /* NULL for auto */
	const char *output;
	const char *user;   /* a name or number; the default is the one who ran sudo */
	uint64_t ring_size; /* -m, and -S's size: bytes in each trace buffer, a power of two */
	uint64_t max_size;
	uint64_t duration;     /* nanoseconds */
	uint64_t min_duration; /* -t: store no shorter calls */
	enum record_timing timing;

	bool snapshot;         /* -S; also set by --trigger */
	const char *trigger;   /* a function */
	uint64_t trigger_time; /* nanoseconds: only a call that takes longer is the trigger */
	const char *trigger_time_text;                 /* that time as the user wrote it */
	const char *const *only;                       /* globs of functions or modules */
	const char *const *skip;                       /* globs of functions */
	const char *const *arguments, *const *results; /* -A and -R */

	bool python; /* Python frames among the native ones */
	bool markers;
	bool kernel;
	const char *kernel_target; /* what follows --kernel=, or NULL */
	const char *kernel_filter;
	uint32_t kernel_depth;
	uint32_t sections; /* enum record_section */

	/* Gets one line at a time, without its newline. May be NULL. */
	void (*on_message)(void *context, enum record_message kind, const char *text);
	void *context;
};

struct record_result {
	int status;         /* the program's, as a shell gives it; or one of those above */
	int signal;         /* that ended the program, or 0 */
	bool saved;         /* there is a new recording, even after a failure */
	const char *engine; /* that ran */

	/* These are set if it was saved. */
	char path[PATH_MAX]; /* not the one asked for, if another run was using that */
	uint64_t size;
	int lock; /* -1, or a descriptor to close: until then, other runs leave the file alone */
};

/* Returns 0, or -1 and fills @error; @result is filled either way. While it runs it takes over
 * the process's signals and reaps all its children, so the process must have no other threads. */
int recorder_run(const struct record_options *options, struct record_result *result,
		 struct pttrace_error *error);
