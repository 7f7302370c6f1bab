/* What an input may hold. Each is far above real use; docs/inputs.md lists them. */
#pragma once

#include "support/error.h"

enum {
	MOST_CPUS = 1 << 16,
	MOST_THREADS = 1 << 20,
	MOST_STREAMS = 1 << 20,
	MOST_FILTERS = 16,
	MOST_EVENT_IDS = 1 << 24,
	MOST_EVENT_TYPES = 1 << 16,
	MOST_SIDEBAND_RECORDS = 1 << 26,
	MOST_FEATURE_BYTES = 64 << 20,
	MOST_MAPS_BYTES = 64 << 20,
	MOST_ARCHIVE_MEMBERS = 1 << 14,
	/* Past these two, more are left out, as nothing that is decoded depends on them. */
	MOST_FACTS = 256,
	MOST_WARNINGS = 256,

	/* Compressed data may grow by this factor, on top of the allowance. */
	MOST_EXPANSION = 2000,
	EXPANSION_ALLOWANCE = 64 << 20,
};

/* Returns 0 if @packed bytes may give @unpacked ones, or -1. */
static inline int expansion_check(const char *path, uint64_t packed, uint64_t unpacked,
				  struct pttrace_error *error)
{
	if (unpacked <= EXPANSION_ALLOWANCE + packed * MOST_EXPANSION)
		return 0;
	return error_set(error, PTTRACE_ELIMIT,
			 "%s is past the limit: it unpacks to more than %d times its size", path,
			 MOST_EXPANSION);
}
