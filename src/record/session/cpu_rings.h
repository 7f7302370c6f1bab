/* A ring for each CPU, for the events of all traced threads to share. */
#pragma once

#include "src/record/buffers/ring.h"
#include "src/record/engine.h"

/* Where the traced threads may run. */
struct traced_cpus {
	/* A thread can change its affinity and a CPU can come online, so these are all that exist.
	 */
	id_list all;
	VEC(bool) is_likely; /* by number: it is in some thread's affinity now */
	size_t likely_count;
	bool by_affinity; /* descriptors are short, so each thread has events only for its own CPUs
			   */
};

/* Makes sure of descriptors for @set_count event sets. Free @cpus also after a failure. */
int traced_cpus_find(struct recorder *recorder, unsigned set_count, struct traced_cpus *cpus,
		     struct pttrace_error *error);
void traced_cpus_free(struct traced_cpus *cpus);

/* The threads of the held child, or of the processes of -p. Replaces the list's contents. */
int traced_threads(const struct recorder *recorder, id_list *tids, struct pttrace_error *error);

/* Sets @allowed[N] for each CPU N below @count that the thread may run on. */
void thread_affinity(pid_t tid, bool *allowed, size_t count);

struct ring_plan {
	/* For a likely CPU: what is wanted, and then what was obtained. The others get less. */
	uint64_t data_size, aux_size;
	const struct perf_event_attr *aux_event; /* with an AUX ring: an event of its PMU */
	bool overwrites;
	void *context;
	int (*on_record)(struct ring *ring, const struct perf_event_header *record,
			 struct pttrace_error *error);
	int refusal; /* set to EPERM or ENOMEM if the rings had to be smaller */
};

/* The rings are the recorder's; free only the list. */
struct cpu_rings {
	VEC(struct ring *) list;
	bool by_affinity;
};

/* Maps the largest rings that the kernel allows all together, and hands them to the recorder. */
int cpu_rings_map(struct recorder *recorder, const struct traced_cpus *cpus, struct ring_plan *plan,
		  struct cpu_rings *rings, struct pttrace_error *error);

/* As recorder_follow(), for an engine whose own events write to the same rings. */
int recorder_follow_into(struct recorder *recorder, const struct cpu_rings *rings,
			 struct pttrace_error *error);

/* The size of data ring that the sideband of a busy program needs. */
uint64_t recorder_sideband_size(const struct recorder *recorder);
