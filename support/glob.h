/* How every option that takes a name matches it. */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

/* A name also matches itself, whatever it holds: operator[] needs no quoting. */
static inline bool glob_matches(const char *pattern, const char *name)
{
	return strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

/* @patterns ends with NULL, or is NULL. */
static inline bool glob_matches_any(const char *const *patterns, const char *name)
{
	for (; patterns && *patterns; patterns++)
		if (glob_matches(*patterns, name))
			return true;
	return false;
}
