/* The files whose code a program starts with, or a running process has. */
#pragma once

#include "src/record/engine.h"
#include "support/vec.h"

typedef VEC(const char *) path_list;

/* Adds the executable, then its libraries. Paths are without links, in the recorder's arena. */
int libraries_list(struct recorder *recorder, path_list *paths, struct pttrace_error *error);

struct segment {
	uint64_t offset, size;
};

typedef VEC(struct segment) segment_list;

/* Adds the segments of an ELF file that have @type and all of @flags; none for another file. */
int libraries_segments(const char *path, uint32_t type, uint32_t flags, segment_list *segments,
		       struct pttrace_error *error);
