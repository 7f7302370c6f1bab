/* The parts of a perf.data file that describe it: the header, and the features after the data. */
#pragma once

#include "decoder/perfdata/format.h"
#include "decoder/perfdata/writer.h"
#include "support/vec.h"

enum {
	EVENT_ID_PT = 1,
	EVENT_ID_SIDEBAND
};

/* Bytes being put together. @failed is set, and stays set, if memory ran out. */
struct blob {
	VEC(uint8_t) bytes;
	bool failed;
};

/* Adds @size bytes, and zeros up to @padded. */
void blob_add_padded(struct blob *blob, const void *bytes, size_t size, size_t padded);

static inline void blob_add(struct blob *blob, const void *bytes, size_t size)
{
	blob_add_padded(blob, bytes, size, size);
}

static inline uint64_t round_to_8(uint64_t size)
{
	return (size + 7) & ~UINT64_C(7);
}

/* Fills @header, and builds the file's start up to and including its first records. */
void header_build(struct blob *start, struct file_header *header, const struct perf_layout *layout);

void header_list_file(struct blob *build_ids, const char *path, const struct build_id *build_id);

/* Builds what follows the data, whose size @header has, and marks it in @header. */
void header_build_features(struct blob *features, struct file_header *header,
			   const struct perf_layout *layout, const struct blob *build_ids);
