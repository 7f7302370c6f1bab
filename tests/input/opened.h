/* Opens inputs, and describes what was found as text. */
#pragma once

#include "tests/input/perf_file.h"
#include "tests/lib/harness.h"

#include <string.h>

/* The result lasts until the next of these calls. @options may be NULL. */
const struct recording *open_input(const char *path, const struct pttrace_options *options);
const struct recording *open_built(struct perf_file *file);

/* The message with which opening fails. */
const char *refusal(const char *path, const struct pttrace_options *options,
		    enum pttrace_error_code code);

/* The bytes, with "." for a zero and "|reason|" at each break. */
const char *stream_text(const struct recording *recording, size_t index);

/* The path, and " " and the build-id's bytes if there is one; "" if nothing is mapped. */
const char *mapped_at(const struct recording *recording, int32_t pid, uint64_t time,
		      uint64_t address);

/* A line for each. */
const char *warnings_of(const struct recording *recording);
const char *facts_of(const struct recording *recording);
