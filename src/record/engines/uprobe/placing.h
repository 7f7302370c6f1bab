/* Puts each probe where it costs least. A hit costs a third as much on an instruction that the
 * kernel emulates, and two events that share a probe cost one hit. */
#pragma once

#include "src/record/engines/uprobe/flow.h"
#include "src/record/engines/uprobe/probe.h"

struct placing {
	const struct flow *flow;
	struct arena *arena;
	struct map probes; /* by address; those with neither arrival nor departure are not needed */
	size_t count;      /* of the others */
	bool out_of_memory;
};

static inline struct placing placing_make(const struct flow *flow, struct arena *arena)
{
	return (struct placing){ flow, arena };
}

/* For each function, place the departures, then the arrivals, and then move the returns.
 * The first two give NULL where the kernel cannot probe. An arrival with @values stays in place. */
struct probe *place_departure(struct placing *placing, const struct routine *routine,
			      const struct transfer *transfer, enum departure departure);
struct probe *place_arrival(struct placing *placing, const struct routine *routine,
			    uint64_t address, uint8_t arrival, const struct capture_list *values);
void move_return(struct placing *placing, const struct routine *routine,
		 const struct transfer *ret);
