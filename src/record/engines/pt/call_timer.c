#include "src/record/engines/pt/call_timer.h"

#include "support/map.h"
#include "support/sorted.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A hit at an entry or at a return address. */
struct hit {
	uint64_t time;
	uint64_t slot, return_address; /* the slot is where that address lies on the stack */
	int32_t pid, tid;
	bool is_entry;
	bool is_watched; /* of an open call: its return address has had a breakpoint all along */
};

typedef VEC(struct hit) hit_list;

/* A return address with a breakpoint. */
struct watch {
	struct event_set *breakpoint;
	uint64_t address;
	uint64_t since, last_use;
	int32_t pid;
};

struct call_timer {
	struct recorder *recorder;
	const struct cpu_rings *rings;
	struct watch watches[DEBUG_REGISTERS];
	size_t watch_count;

	hit_list hits;      /* not yet looked at */
	struct map threads; /* for each, a hit_list of its open calls, outermost first */
	bool has_unwatched;
	uint64_t forgotten_until;
};

struct call_timer *call_timer_new(struct recorder *recorder, const struct cpu_rings *rings,
				  size_t registers)
{
	struct call_timer *timer = malloc(sizeof(*timer));

	if (timer)
		*timer = (struct call_timer){ recorder, rings, .watch_count = registers };
	return timer;
}

void call_timer_free(struct call_timer *timer)
{
	size_t position = 0;

	if (!timer)
		return;
	for (size_t i = 0; i < timer->watch_count; i++)
		event_set_free(timer->watches[i].breakpoint);
	for (hit_list *calls; (calls = map_next(&timer->threads, &position)); free(calls))
		vec_free(calls);
	map_free(&timer->threads);
	vec_free(&timer->hits);
	free(timer);
}

bool call_timer_add_hit(struct call_timer *timer, const struct breakpoint_hit *hit, bool is_entry)
{
	if (hit->header.size < sizeof(*hit) || hit->abi != PERF_SAMPLE_REGS_ABI_64)
		return true;
	return vec_push(&timer->hits,
			(struct hit){ hit->time, is_entry ? hit->sp : hit->sp - sizeof(uint64_t),
				      is_entry ? hit->top_of_stack : hit->ip, hit->pid, hit->tid,
				      is_entry });
}

void call_timer_forget(struct call_timer *timer, uint64_t time)
{
	timer->forgotten_until = time > timer->forgotten_until ? time : timer->forgotten_until;
}

static struct watch *watch_for(struct call_timer *timer, const struct hit *call)
{
	for (struct watch *watch = timer->watches; watch < timer->watches + timer->watch_count;
	     watch++)
		if (watch->breakpoint && watch->address == call->return_address &&
		    watch->pid == call->pid)
			return watch;
	return NULL;
}

static bool open_call(struct call_timer *timer, hit_list *calls, struct hit call)
{
	struct watch *watch = watch_for(timer, &call);

	if (!calls) {
		calls = calloc(1, sizeof(*calls));
		if (!calls || !map_put(&timer->threads, call.tid, calls)) {
			free(calls);
			return false;
		}
	}
	call.is_watched = watch && watch->since < call.time;
	if (watch)
		watch->last_use = call.time;
	timer->has_unwatched |= !call.is_watched;
	return vec_push(calls, call);
}

/* Returns 1 for the return of a slow call, 0, or -1 if memory ran out. */
static int take_hit(struct call_timer *timer, const struct hit *hit)
{
	hit_list *calls = map_get(&timer->threads, hit->tid);
	bool is_slow = false;

	/* No call whose slot is this one or deeper is still open. */
	while (calls && calls->count && calls->items[calls->count - 1].slot <= hit->slot) {
		const struct hit *call = &calls->items[--calls->count];

		is_slow = !hit->is_entry && call->is_watched && call->slot == hit->slot &&
			  call->return_address == hit->return_address &&
			  call->time > timer->forgotten_until &&
			  hit->time - call->time > timer->recorder->options->trigger_time;
	}
	if (hit->is_entry)
		return open_call(timer, calls, *hit) ? 0 : -1;
	if (calls && !calls->count) {
		vec_free(calls);
		free(map_remove(&timer->threads, hit->tid));
	}
	return is_slow;
}

/* A call that has returned nearly always has its slot overwritten by the caller's next. */
static bool seems_open(const struct hit *call)
{
	uint64_t word = 0;
	char path[32];
	bool is_read;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/mem", call->tid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	is_read = pread(fd, &word, sizeof(word), (off_t)call->slot) == sizeof(word);
	close(fd);
	return is_read && word == call->return_address;
}

static void unwatch_calls(struct call_timer *timer, const struct watch *watch)
{
	size_t position = 0;

	for (hit_list *calls; (calls = map_next(&timer->threads, &position));)
		for (struct hit *call = calls->items; call < calls->items + calls->count; call++)
			if (call->return_address == watch->address && call->pid == watch->pid)
				call->is_watched = false;
	timer->has_unwatched = true;
}

/* Only a call that may turn out slow takes a breakpoint away from others. */
static int watch_call(struct call_timer *timer, struct hit *call, uint64_t now,
		      struct pttrace_error *error)
{
	struct watch *watch = timer->watches;

	for (struct watch *other = watch; other < timer->watches + timer->watch_count; other++)
		watch = other->last_use < watch->last_use ? other : watch;
	if (watch->breakpoint && now - call->time < timer->recorder->options->trigger_time / 4) {
		timer->has_unwatched = true;
		return 0;
	}
	if (watch->breakpoint)
		unwatch_calls(timer, watch);
	event_set_free(watch->breakpoint);
	*watch = (struct watch){ breakpoint_open(timer->recorder, timer->rings, call->pid,
						 call->return_address, true, error),
				 call->return_address, .last_use = now, .pid = call->pid };
	watch->since = recorder_now(timer->recorder);
	call->is_watched = watch->breakpoint && seems_open(call);
	/* The process has ended, or has inherited breakpoints that take up its registers. */
	return watch->breakpoint || errno == ESRCH || errno == ENOENT || errno == ENOSPC ? 0 : -1;
}

static int watch_open_calls(struct call_timer *timer, uint64_t now, struct pttrace_error *error)
{
	size_t position = 0;

	timer->has_unwatched = false;
	for (hit_list *calls; (calls = map_next(&timer->threads, &position));)
		for (struct hit *call = calls->items; call < calls->items + calls->count; call++) {
			bool is_free = !timer->watches[timer->watch_count - 1].breakpoint;

			if (call->is_watched || !call->return_address)
				continue;
			if (watch_for(timer, call))
				call->is_watched = seems_open(call);
			else if ((is_free || seems_open(call)) &&
				 watch_call(timer, call, now, error))
				return -1;
			if (!call->is_watched && !seems_open(call))
				call->return_address = 0;
		}
	return 0;
}

int call_timer_update(struct call_timer *timer, uint64_t time, struct pttrace_error *error)
{
	hit_list *hits = &timer->hits;
	size_t done = 0;
	int result = vec_sort_by_key(hits) ? 0 : -1;

	/* A later hit may follow one on another CPU that has not been drained yet. */
	while (!result && done < hits->count && hits->items[done].time < time)
		result = take_hit(timer, &hits->items[done++]);
	if (result)
		return result > 0 ? 1 : error_nomem(error);
	hits->count -= done;
	if (done)
		memmove(hits->items, hits->items + done, hits->count * sizeof(struct hit));
	return timer->has_unwatched ? watch_open_calls(timer, time, error) : 0;
}
