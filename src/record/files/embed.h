/* Puts files into the recording itself, under the names that they would have in an archive. */
#pragma once

#include "decoder/perfdata/writer.h"

/* Both give false if the recording did not take all of it. */
bool embed_bytes(struct perf_writer *writer, const char *name, const void *bytes, size_t size);
bool embed_file(struct perf_writer *writer, const char *name, int fd);
