/* Times the calls of --trigger 'GLOB>TIME'. A breakpoint at the function's entry gives the return
 * address, and a second one is set there, so it does not matter how the function leaves. There are
 * few debug registers, but a slow call leaves time to set one before it returns. */
#pragma once

#include "src/record/engines/pt/breakpoint.h"

struct call_timer;

/* It may use @registers breakpoints. NULL if memory ran out. */
struct call_timer *call_timer_new(struct recorder *recorder, const struct cpu_rings *rings,
				  size_t registers);

/* Removes its breakpoints. Accepts NULL. */
void call_timer_free(struct call_timer *timer);

/* Takes each hit of an entry's breakpoint, and of its own. False if memory ran out. */
bool call_timer_add_hit(struct call_timer *timer, const struct breakpoint_hit *hit, bool is_entry);

/* Hits are missing from before @time. */
void call_timer_forget(struct call_timer *timer, uint64_t time);

/* After a drain that began at @time. Returns 1 if a call has taken too long, 0, or -1. */
int call_timer_update(struct call_timer *timer, uint64_t time, struct pttrace_error *error);
