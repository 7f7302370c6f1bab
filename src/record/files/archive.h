/* Packs a recording with the code and debug files that it names, as tar compressed with zstd. */
#pragma once

#include "decoder/model/recording.h"

struct archive_summary {
	size_t files; /* beside the recording */
	uint64_t size;
	VEC(struct pttrace_missing) left_out; /* the caller frees it; the recording owns the text */
};

/* Writes to @fd, which messages call @path. Returns 0 or -1. */
int archive_pack(struct recording *recording, int fd, const char *path,
		 struct archive_summary *summary, struct pttrace_error *error);
