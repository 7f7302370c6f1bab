/* --trigger, on hardware breakpoints. A breakpoint needs an address, so a launched program is
 * held with ptrace until the function's file is mapped, and let go from then on. */
#pragma once

#include "src/record/session/cpu_rings.h"

struct trigger;

/* Finds the function. @fire is called at each hit, or after each slow call. Returns NULL and fills
 * @error on failure. */
struct trigger *trigger_new(struct recorder *recorder, void (*fire)(void *context), void *context,
			    struct pttrace_error *error);
void trigger_free(struct trigger *trigger);

size_t trigger_breakpoint_count(const struct trigger *trigger);

/* Comes before the trace rings, which take all the locked memory that is left. */
int trigger_map_rings(struct trigger *trigger, const struct traced_cpus *cpus,
		      struct pttrace_error *error);

/* These do the work of the engine's hooks of the same names. */
int trigger_attach(struct trigger *trigger, struct pttrace_error *error);
int trigger_on_wait(struct trigger *trigger, pid_t pid, int status, struct pttrace_error *error);
void trigger_tick(struct trigger *trigger);
int trigger_drain(struct trigger *trigger, struct pttrace_error *error);
void trigger_stop(struct trigger *trigger);
void trigger_finish(struct trigger *trigger);
