/* One recording, as the files of this folder see it. */
#pragma once

#include "src/record/buffers/drain.h"
#include "src/record/buffers/waits.h"
#include "src/record/engine.h"
#include "src/record/files/destination.h"
#include "src/record/host/machine.h"
#include "src/record/host/process.h"
#include "src/record/host/units.h"
#include "src/record/session/events.h"
#include "support/map.h"

#define PARTS_MAX 3

/* The engine or an add-on, once it is open. */
struct part {
	const struct engine *engine;
	void *self;
};

enum phase {
	PHASE_SETUP,
	PHASE_STARTING, /* the child was let go, and has not yet run exec */
	PHASE_TRACING,
	PHASE_STOPPED, /* the file is finished; the program may run on */
};

struct session {
	struct recorder recorder;
	struct record_options options; /* with the defaults filled in */
	struct record_result *result;
	const struct engine *const *engines, *const *addons;
	struct machine machine;
	struct process_state process;
	struct destination output;
	struct command command; /* before an engine changed it */
	enum phase phase;

	/* These are made anew for each engine that is tried. */
	struct part parts[PARTS_MAX];
	size_t part_count;
	struct drain *drain;
	struct binaries *binaries;
	uint32_t signature_count;
	struct event_set *sideband;
	struct waits waits; /* with -t */
	int epoll;
	struct map watches; /* by descriptor */
	int gate;           /* to the child until its exec, then -1 */
	pid_t child;        /* until it is reaped, then 0 */

	const char *stop_reason; /* once tracing is to stop; "" if that needs no message */
	bool wants_snapshot, triggered;
	int exit_status; /* of the child, from waitpid() */
	uint64_t exit_time;
	bool crash_noted; /* of the child, by the engine */
	id_list pidfds;   /* of the attached processes */
	size_t attached_left;
	bool descendants_left;
	bool saw_stop_signal;
	bool failed;
	struct pttrace_error failure; /* the first one since the program was let go */
};

static inline struct session *session_of(const struct recorder *recorder)
{
	return (struct session *)recorder;
}

/* Each of the files below calls only those before it. */

/* status.c */
void session_stop(struct session *session, const char *reason);
void session_fail(struct session *session, const struct pttrace_error *error);

/* watch.c: waits for up to @milliseconds, and calls the watches that are ready. */
void watch_wait(struct session *session, int milliseconds);
void watch_drop_all(struct session *session);

/* recorder.c: makes what each engine that is tried gets anew. */
int session_prepare(struct session *session, struct pttrace_error *error);

/* job.c: the session's watch for signals; handles them and the children's changes of state. */
int job_attend(void *context, int signals, struct pttrace_error *error);
/* The pending signal that asks the recorder to end, or 0. */
int job_interruption(void);

/* attach.c: fills recorder.attached. */
int attach_find_processes(struct session *session, struct pttrace_error *error);

/* launch.c */
int launch_find_program(struct session *session, struct pttrace_error *error);
int launch_hold(struct session *session, struct pttrace_error *error);
int launch_release(struct session *session, struct pttrace_error *error);
/* Once the gate is readable after the release: 0 if the program has started. */
int launch_outcome(struct session *session, struct pttrace_error *error);
void launch_abandon(struct session *session);

/* engines.c: opens the engine and the add-ons, and attaches them to the held child or the process.
 * Undoing it kills a child that is still held. */
int engines_start(struct session *session, struct pttrace_error *error);
void engines_undo(struct session *session);

/* loop.c: from the child's release to its end. */
void loop_run(struct session *session);
