/* What an engine gives the recorder, and what it can ask of it.
 *
 * One engine and any number of add-ons run side by side, on one thread, in this order:
 * probe, open, (fork, in_child), attach, (exec), then tick, drain and on_wait many times, stop,
 * a last drain, finish, close. Only name and open are required.
 * Hooks that return int give 0, or -1 and fill the error. PTTRACE_EUNAVAILABLE from probe, open
 * or attach lets `--engine auto` try the next engine. A later failure ends the recording; the
 * program runs on. Open every descriptor with O_CLOEXEC. */
#pragma once

#include "decoder/perfdata/writer.h"
#include "src/record/host/command.h"
#include "src/record/host/plugin.h"
#include "src/record/host/proc.h"
#include "src/record/host/user.h"
#include "src/record/record.h"
#include "support/arena.h"
#include "support/error.h"

struct crash;
struct recorder;
struct ring;

enum engine_ability {
	/* Options that not every engine can honour. The recorder refuses the rest. */
	ENGINE_ATTACH = 1 << 0,   /* -p */
	ENGINE_SNAPSHOT = 1 << 1, /* -S, which needs no more than AUX rings */
	ENGINE_TRIGGER = 1 << 2,
	ENGINE_ONLY = 1 << 3,
	ENGINE_SKIP = 1 << 4,
	ENGINE_NO_TARGET = 1 << 5,     /* -a with neither a program nor -p */
	ENGINE_VALUES = 1 << 8,        /* -A and -R */
	ENGINE_MIN_DURATION = 1 << 6,  /* -t */
	ENGINE_PYTHON_STUBS = 1 << 7,  /* --python: it sees calls of code that has no symbol */
	ENGINE_TRIGGER_TIME = 1 << 10, /* --trigger 'GLOB>TIME' */

	/* What it records. `--engine auto` chooses among the native ones. */
	ENGINE_NATIVE_CALLS = 1 << 16,
	ENGINE_PYTHON_CALLS = 1 << 17,
	ENGINE_CALLS = ENGINE_NATIVE_CALLS | ENGINE_PYTHON_CALLS,

	/* Code outside --only runs untouched, so auto prefers it for -p with --only. */
	ENGINE_IN_PLACE = 1 << 18,
	/* Each call traps into the kernel, so auto does not take it for -p without --only. */
	ENGINE_TRAPS = 1 << 19,
};

struct engine {
	const char *name;
	uint32_t abilities;

	/* Auto's reason for taking it, where no other engine was passed over. */
	const char *merit;

	/* A note for the user if it would suit @command better than a native engine, or NULL. */
	const char *(*advise)(const struct command *command);

	/* Add-ons only: whether the options ask for it. */
	bool (*wanted)(const struct record_options *options);

	/* Whether it can run on this machine, as this user. Quick, and leaves nothing behind.
	 * The message is "CAUSE; REMEDY": `doctor` prints all of it, and auto the cause.
	 * An add-on's is for `doctor` alone. */
	int (*probe)(struct pttrace_error *error);

	/* Returns the state that the other hooks get, or NULL. May change recorder->command. */
	void *(*open)(struct recorder *recorder, struct pttrace_error *error);

	/* In the forked child, still with the recorder's privileges. */
	int (*in_child)(void *self, struct pttrace_error *error);

	/* recorder->pid is now the child, held before exec and already the program's user. With -p,
	 * it is for the engine to attach to each of recorder->attached. */
	int (*attach)(void *self, struct pttrace_error *error);

	/* In the child, in place of execve(), as the program's user. Returns only if it did not run
	 * anything: -1 to fail, or 0 to leave it to an ordinary execve(). */
	int (*exec)(void *self, const struct command *command, struct pttrace_error *error);

	/* Sees each result of waitpid(-1, __WALL | WUNTRACED) first, also after stop. Returns 1 if
	 * it was the engine's own ptrace stop, 0 to pass it on (all exits and group stops), or -1.
	 */
	int (*on_wait)(void *self, pid_t pid, int status, struct pttrace_error *error);

	/* Called before and after the rings are drained: at each wake-up, and at each tick. */
	int (*tick)(void *self, struct pttrace_error *error);
	int (*drain)(void *self, struct pttrace_error *error);

	/* Around a snapshot, for an engine whose rings overwrite; also after stop. */
	void (*pause)(void *self, bool paused);

	/* Stops tracing. The program or its descendants may still run: they must go on unharmed,
	 * with nobody draining, and also once the recorder has exited. */
	int (*stop)(void *self, struct pttrace_error *error);

	/* Writes the last records and facts, and says what there is to say. */
	int (*finish)(void *self, struct pttrace_error *error);

	/* Called whenever open succeeded, with or without the hooks between. The recorder has
	 * freed all rings and watches by then. */
	void (*close)(void *self);
};

/* Looks in a list that ends with NULL. NULL if it is not there. */
const struct engine *engine_named(const struct engine *const *engines, const char *name);

/* Runs the engine's probe, if it has one. */
int engine_probe(const struct engine *engine, struct pttrace_error *error);

/* How much of a probe's message is the cause; the remedy follows after "; ". */
int engine_cause_length(const char *message);

struct recorder {
	const struct record_options *options;
	struct perf_writer *writer; /* usable from open on */
	struct arena arena;         /* lasts until after close */
	uint32_t abilities;         /* the engine's, for add-ons */
	struct record_user user;
	struct command command; /* all NULL without a program */
	id_list attached;       /* the processes of -p, from open on; empty for a program */
	pid_t pid;              /* the child, or the first of those, or 0 for -a alone */

	/* Times are CLOCK_MONOTONIC unless this is set, by the pt engine's open: then they are on
	 * perf's own clock, which tracefs calls "perf". Add-ons open after the engine. */
	bool perf_clock;

	/* An engine that fills AUX rings sets this by the end of attach. Without @perf_clock, its
	 * TSC packets may count in any unit that the time fields turn into CLOCK_MONOTONIC. */
	const struct perf_pt *pt;

	int tick_ms; /* the longest wait between drains; engines may lower it */
};

void recorder_say(struct recorder *recorder, enum record_message kind, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Nanoseconds on the recording's clock. */
uint64_t recorder_now(const struct recorder *recorder);

/* True once Ctrl-C or the like is pending; for set-up that takes long. Then just fail. */
bool recorder_interrupted(const struct recorder *recorder);

/* Sets a variable in recorder->command.envp. */
int recorder_setenv(struct recorder *recorder, const char *name, const char *value,
		    struct pttrace_error *error);

/* Calls @ready while @fd is readable or hung up, also after stop; a drain follows each time.
 * The descriptor stays the caller's, who unwatches it before closing it (except in close).
 * Without @ready, it only causes drains, until it hangs up or tracing stops. */
typedef int watch_callback(void *context, int fd, struct pttrace_error *error);
int recorder_watch(struct recorder *recorder, int fd, watch_callback *ready, void *context,
		   struct pttrace_error *error);
void recorder_unwatch(struct recorder *recorder, int fd);

/* Drains @ring from now on, and frees it in the end, or at once on failure. */
int recorder_add_ring(struct recorder *recorder, struct ring *ring, struct pttrace_error *error);

/* Drains all rings now. Another thread may call it, if the recorder's own keeps out meanwhile. */
int recorder_drain(struct recorder *recorder, struct pttrace_error *error);

/* Drains @ring a last time and frees it. Not to be called from the ring's own callbacks. */
int recorder_retire_ring(struct recorder *recorder, struct ring *ring, struct pttrace_error *error);

/* From attach: has the kernel report the mappings, names, forks, exits and context switches of
 * recorder->pid and its descendants. With -p, also writes what is there already.
 * Needs perf_event_open(). Further calls do nothing. */
int recorder_follow(struct recorder *recorder, struct pttrace_error *error);

/* The same with context switches alone, for an engine that reports the rest itself. */
int recorder_follow_switches(struct recorder *recorder, struct pttrace_error *error);

/* Writes a mapping with its file's build-id, and saves the file in the build-id cache. The MMAP2
 * records of rings take this way by themselves. A nonzero inode must match the file's. */
void recorder_add_mapping(struct recorder *recorder, const struct perf_mapping *mapping,
			  const struct perf_trailer *who);

/* The same, and changes @mapping to what was written. Returns its file, wherever that was found,
 * or NULL for generated code. The file can be read until the engine is closed. */
struct module *recorder_add_code(struct recorder *recorder, struct perf_mapping *mapping,
				 const struct perf_trailer *who);

/* Writes that a signal killed a process. For the program itself, the recorder writes what its exit
 * status tells if the engine has not called this by the end of finish. */
void recorder_crash(struct recorder *recorder, const struct crash *crash);

/* Warns that nothing was traced, and gives the likely reason. The recorder does so by itself for
 * an engine that fills AUX rings. */
void recorder_say_no_calls(struct recorder *recorder);

/* The trigger was reached: the recorder stops, and saves the snapshot. */
void recorder_trigger(struct recorder *recorder);
