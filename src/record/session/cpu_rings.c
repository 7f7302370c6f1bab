#include "src/record/session/cpu_rings.h"

#include "src/record/session/events.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#define KIB UINT64_C(1024)
#define CPU_NUMBERS_MAX 8192 /* the kernel's */

/* For all that is not an event set. */
#define OTHER_DESCRIPTORS 32

#define AUX_MIN (8 * KIB)
#define DATA_ENOUGH (64 * KIB)

/* Bounds of the AUX ring of a CPU that is not likely to be used. */
#define SPARE_MAX (1024 * KIB)
#define SPARE_MIN (64 * KIB)

int traced_threads(const struct recorder *recorder, id_list *tids, struct pttrace_error *error)
{
	const id_list *attached = &recorder->attached;
	int result =
		proc_threads(attached->count ? attached->items[0] : recorder->pid, tids, error);
	id_list more = { 0 };

	for (size_t i = 1; !result && i < attached->count; i++) {
		result = proc_threads(attached->items[i], &more, error);
		for (size_t j = 0; !result && j < more.count; j++)
			result = vec_push(tids, more.items[j]) ? 0 : error_nomem(error);
	}
	vec_free(&more);
	return result;
}

void thread_affinity(pid_t tid, bool *allowed, size_t count)
{
	cpu_set_t set[CPU_NUMBERS_MAX / CPU_SETSIZE];
	bool is_known = !sched_getaffinity(tid, sizeof(set), set);

	for (size_t cpu = 0; cpu < count; cpu++)
		allowed[cpu] = !is_known || CPU_ISSET_S(cpu, sizeof(set), set);
}

/* Returns how many pairs of a thread and a CPU the affinities allow. */
static size_t mark_affinities(struct traced_cpus *cpus, const id_list *tids)
{
	bool allowed[CPU_NUMBERS_MAX];
	size_t pairs = 0;

	for (size_t i = 0; i < tids->count; i++) {
		thread_affinity(tids->items[i], allowed, cpus->is_likely.count);
		for (size_t cpu = 0; cpu < cpus->is_likely.count; cpu++) {
			cpus->is_likely.items[cpu] |= allowed[cpu];
			pairs += allowed[cpu];
		}
	}
	return pairs;
}

/* No program starts on the CPUs of isolcpus= unless it is put there, but many move there. */
static void mark_isolated(struct traced_cpus *cpus)
{
	struct pttrace_error ignored;
	id_list isolated = { 0 };
	bool is_placed = proc_cpus("isolated", &isolated, &ignored);

	while (isolated.count &&
	       (size_t)isolated.items[isolated.count - 1] >= cpus->is_likely.count)
		isolated.count--;
	for (size_t i = 0; i < isolated.count; i++)
		is_placed |= cpus->is_likely.items[isolated.items[i]];
	for (size_t i = 0; !is_placed && i < isolated.count; i++)
		cpus->is_likely.items[isolated.items[i]] = true;
	vec_free(&isolated);
}

/* The soft limit is at the hard one already, and only root can raise that. */
static bool can_open(size_t count)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	return count <= limit.rlim_cur ||
	       !setrlimit(RLIMIT_NOFILE, &(struct rlimit){ count, count });
}

static int reserve_descriptors(struct recorder *recorder, struct traced_cpus *cpus, size_t threads,
			       size_t pairs, unsigned set_count, struct pttrace_error *error)
{
	size_t others = OTHER_DESCRIPTORS + threads + set_count * cpus->all.count;
	size_t wanted = others + set_count * threads * cpus->all.count;

	if (can_open(wanted))
		return 0;
	cpus->by_affinity = can_open(others + set_count * pairs);
	if (!cpus->by_affinity)
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"%zu threads on %zu CPUs need %zu file descriptors; raise `ulimit -Hn`, use sudo, or confine the program with `taskset -ap`",
			threads, cpus->all.count, wanted);
	recorder_say(
		recorder, MESSAGE_WARNING,
		"each thread is traced only on the CPUs that it may run on now; for all CPUs, raise `ulimit -Hn` to %zu",
		wanted);
	return 0;
}

int traced_cpus_find(struct recorder *recorder, unsigned set_count, struct traced_cpus *cpus,
		     struct pttrace_error *error)
{
	id_list tids = { 0 };
	size_t pairs, threads;

	if (proc_cpus("present", &cpus->all, error) || traced_threads(recorder, &tids, error)) {
		vec_free(&tids);
		return -1;
	}
	if (!vec_extend(&cpus->is_likely, (size_t)cpus->all.items[cpus->all.count - 1] + 1)) {
		vec_free(&tids);
		return error_nomem(error);
	}
	pairs = mark_affinities(cpus, &tids);
	threads = tids.count;
	vec_free(&tids);
	mark_isolated(cpus);
	for (size_t cpu = 0; cpu < cpus->is_likely.count; cpu++)
		cpus->likely_count += cpus->is_likely.items[cpu];
	return reserve_descriptors(recorder, cpus, threads, pairs, set_count, error);
}

void traced_cpus_free(struct traced_cpus *cpus)
{
	vec_free(&cpus->all);
	vec_free(&cpus->is_likely);
}

struct sizes {
	uint64_t data, aux;
};

/* One attempt's sizes, and what the attempts before it have shown. */
struct attempt {
	struct sizes likely, spare;
	uint64_t too_much; /* so many bytes in all were refused */
	int cause;
};

static uint64_t locked_size(struct sizes sizes)
{
	return getpagesize() + sizes.data + sizes.aux;
}

/* The ring belongs to an event on the recorder itself, which never runs. So its sizes are settled
 * before any thread's event is opened, and its descriptor never hangs up. */
static struct ring *map_ring(struct recorder *recorder, const struct ring_plan *plan, int cpu,
			     struct sizes sizes, int *cause, struct pttrace_error *error)
{
	struct perf_event_attr owner =
		plan->aux_event ? *plan->aux_event
				: event_attr(recorder, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	struct ring *ring;
	int fd;

	owner.watermark = 1;
	owner.wakeup_watermark = sizes.data / 4;
	owner.aux_watermark = plan->overwrites ? 0 : MIN(sizes.aux / 4, UINT32_MAX / 2 + 1);
	*cause = 0;
	fd = event_open(&owner, 0, cpu, plan->aux_event ? "Intel PT" : "perf events", error);
	if (fd < 0)
		return NULL;
	ring = ring_map_event(fd, sizes.data, sizes.aux, plan->overwrites);
	if (!ring) {
		*cause = errno;
		event_explain_mapping(*cause, sizes.aux ? sizes.aux : sizes.data, error);
		close(fd);
		return NULL;
	}
	ring->fd = fd;
	ring->cpu = cpu;
	ring->context = plan->context;
	ring->on_record = plan->on_record;
	return ring;
}

/* Returns 0, 1 if these sizes are too large, or -1. */
static int try_sizes(struct recorder *recorder, const struct traced_cpus *cpus,
		     const struct ring_plan *plan, struct attempt *attempt, struct cpu_rings *rings,
		     struct pttrace_error *error)
{
	uint64_t total = 0;

	if (cpus->likely_count * locked_size(attempt->likely) +
		    (cpus->all.count - cpus->likely_count) * locked_size(attempt->spare) >=
	    attempt->too_much)
		return 1;
	for (size_t i = 0; i < cpus->all.count; i++) {
		int cpu = cpus->all.items[i];
		struct sizes sizes = cpus->is_likely.items[cpu] ? attempt->likely : attempt->spare;
		int cause;
		struct ring *ring = map_ring(recorder, plan, cpu, sizes, &cause, error);

		total += locked_size(sizes);
		if (ring) {
			rings->list.items[rings->list.count++] = ring;
			continue;
		}
		while (rings->list.count)
			ring_free(rings->list.items[--rings->list.count]);
		/* ENOMEM may only mean that no piece of memory is that large. */
		if (cause == EPERM)
			attempt->too_much = total;
		attempt->cause = cause;
		return cause == EPERM || cause == ENOMEM ? 1 : -1;
	}
	return 0;
}

/* The spare rings shrink first, then the data rings, and the AUX rings last. */
static bool shrink(struct attempt *attempt, uint64_t data_wanted)
{
	struct sizes *likely = &attempt->likely, *spare = &attempt->spare;
	/* Each such attempt fills the memory before it fails, so small steps are too slow. */
	bool lacks_memory = attempt->cause == ENOMEM && likely->aux > AUX_MIN;
	uint64_t data_min = likely->aux ? MAX(likely->aux / 8, MIN(likely->aux, DATA_ENOUGH))
					: (uint64_t)getpagesize();

	if (spare->aux > SPARE_MIN && !lacks_memory) {
		spare->aux /= 2;
		spare->data = MIN(spare->data, MAX(spare->aux / 4, SPARE_MIN / 2));
		return true;
	}
	if (likely->data > data_min && !lacks_memory)
		likely->data /= 2;
	else if (likely->aux > AUX_MIN)
		*likely = (struct sizes){ MIN(data_wanted, MAX(likely->aux / 2, SPARE_MAX)),
					  likely->aux / 2 };
	else
		return false;
	*spare = (struct sizes){ MIN(likely->data, SPARE_MAX / 4), MIN(likely->aux, SPARE_MAX) };
	return true;
}

int cpu_rings_map(struct recorder *recorder, const struct traced_cpus *cpus, struct ring_plan *plan,
		  struct cpu_rings *rings, struct pttrace_error *error)
{
	struct attempt attempt = {
		.likely = { plan->data_size, plan->aux_size },
		.spare = { MIN(plan->data_size, SPARE_MAX / 4), MIN(plan->aux_size, SPARE_MAX) },
		.too_much = UINT64_MAX,
	};
	int result;

	rings->by_affinity = cpus->by_affinity;
	if (!vec_reserve(&rings->list, cpus->all.count))
		return error_nomem(error);
	do
		result = try_sizes(recorder, cpus, plan, &attempt, rings, error);
	while (result > 0 && shrink(&attempt, plan->data_size));
	if (result)
		return -1;
	plan->data_size = attempt.likely.data;
	plan->aux_size = attempt.likely.aux;
	plan->refusal = attempt.cause;
	for (size_t i = 0; i < rings->list.count; i++)
		result |= recorder_add_ring(recorder, rings->list.items[i], error);
	return result;
}
