/* Replays what the kernel said of threads, to learn what ran where and with which mappings. */
#pragma once

#include "decoder/model/recording.h"

enum sideband_kind {
	SIDEBAND_MAP,
	SIDEBAND_NAME,
	SIDEBAND_EXEC,
	SIDEBAND_FORK,
	SIDEBAND_EXIT,
	SIDEBAND_TRACE_START,
	SIDEBAND_SWITCH_IN,
	SIDEBAND_SWITCH_OUT,
	SIDEBAND_CRASH,
	SIDEBAND_LOSS_BEGINS, /* some CPU's records are missing, @until then */
	SIDEBAND_LOST,        /* this CPU's were */
	SIDEBAND_LATE_FILTER, /* the process's threads, except @tid, are filtered out @until then */
	SIDEBAND_TOGGLE,      /* some CPUs are traced and others are not, @until then */
};

struct sideband {
	uint64_t time; /* 0 for what was so before recording began */
	union {
		const struct mapping *mapping;
		const char *name;
		uint64_t until;
		uint64_t since;     /* of a loss, as tasks_replay() takes it */
		size_t crash;       /* among the recording's */
		bool is_preempted;  /* of a switch out */
		bool only_switches; /* of a loss, as it is read: other records are all there */
		struct {
			int32_t pid, tid;
		} parent;
	};
	int32_t pid, tid;
	int32_t cpu; /* -1 where not known */
	enum sideband_kind kind;
};

/* One thread, from its creation to the reuse of its id. */
struct thread_life {
	int32_t pid, tid;
	uint64_t born; /* 0 if before the recording */
};

/* Takes records in time order, and fills in the recording's spaces, tasks and task events. */
int tasks_replay(struct recording *recording, const struct sideband *record,
		 struct pttrace_error *error);
void tasks_free(struct tasks *tasks);

/* One more than the highest CPU that a record named. */
size_t tasks_cpu_count(const struct tasks *tasks);

/* The thread that had the id at @time, or else the first to get it. NULL if none ever did. */
const struct thread_life *tasks_life(const struct tasks *tasks, int32_t tid, uint64_t time);
