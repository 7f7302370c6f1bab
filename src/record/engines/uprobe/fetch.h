/* -A and -R with probes: the fields that have the kernel fetch values, and reading them back. */
#pragma once

#include "src/record/engines/uprobe/probe.h"
#include "support/cursor.h"

#include <stdio.h>

static inline bool probe_has_values(const struct probe *probe)
{
	return probe->arrival_values || probe->departure_values;
}

/* All probes of an event must have the same fields. Sets .fields of each to the most that any
 * needs. */
void fetch_share_fields(struct probe *const *probes, size_t count);

/* Goes on with the probe's definition. */
void fetch_write_fields(FILE *text, const struct probe *probe);

/* From the @fetched fields of a hit, writes what a log holds for one of the probe's two lists. */
void fetch_read(const struct probe *probe, const struct capture_list *list, struct cursor fetched,
		uint8_t values[VALUES_SIZE_MAX]);

/* As the kernel calls a register that is numbered as in machine code. */
const char *fetch_register_name(unsigned number);
