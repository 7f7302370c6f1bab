/* Saves the logs that Python processes write to their channels. It trusts nothing that it reads. */
#pragma once

#include "src/record/engines/python/shared.h"
#include "src/record/session/channels.h"

struct receiver {
	struct recorder *recorder;
	struct channels *channels;
	uint32_t log_count;
	uint64_t caught_up; /* with -t */
};

/* These return 0 or -1. */
int receiver_open(struct receiver *receiver, struct recorder *recorder,
		  struct pttrace_error *error);

/* Saves the finished pages. */
int receiver_drain(struct receiver *receiver, struct pttrace_error *error);
