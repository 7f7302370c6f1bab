/* What an input may hold. Each is far above real use; docs/inputs.md lists them. */
#pragma once

#include "support/error.h"

enum {
	CPUS_MAX = 1 << 16,
	THREADS_MAX = 1 << 20,
	STREAMS_MAX = 1 << 20,
	FILTERS_MAX = 16,
	EVENT_IDS_MAX = 1 << 24,
	EVENT_TYPES_MAX = 1 << 16,
	SIDEBAND_RECORDS_MAX = 1 << 26,
	FEATURE_BYTES_MAX = 64 << 20,
	MAPS_BYTES_MAX = 64 << 20,
	ARCHIVE_MEMBERS_MAX = 1 << 14,
	/* Past these three, more are left out, as nothing that is decoded depends on them. */
	FACTS_MAX = 256,
	WARNINGS_MAX = 256,
	CRASHES_MAX = 1 << 16,

	/* Compressed data may grow by this factor, on top of the allowance. */
	EXPANSION_MAX = 2000,
	EXPANSION_ALLOWANCE = 64 << 20,
};

/* Returns 0 if @packed bytes may give @unpacked ones, or -1. */
static inline int expansion_check(const char *path, uint64_t packed, uint64_t unpacked,
				  struct pttrace_error *error)
{
	if (unpacked <= EXPANSION_ALLOWANCE + packed * EXPANSION_MAX)
		return 0;
	return error_set(error, PTTRACE_ELIMIT,
			 "%s is past the limit: it unpacks to more than %d times its size", path,
			 EXPANSION_MAX);
}
