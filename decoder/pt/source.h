/* Intel PT trace as sources of branches, one for each stream. */
#pragma once

#include "decoder/model/source.h"

/* The graph and the caches, which last over any number of passes. */
struct pt_reader;
struct aux_stream;

/* Returns NULL if memory ran out. */
struct pt_reader *pt_reader_new(const struct recording *recording, struct places *places);

/* Its sources must have been freed. */
void pt_reader_free(struct pt_reader *reader);

/* Adds the source of one stream. It may leave out trace from before @from. Returns 0 or -1. */
int pt_add_source(struct pt_reader *reader, const struct source_context *context,
		  const struct aux_stream *stream, uint64_t from, struct pttrace_error *error);

/* The modules whose code was needed but is not there, in no order; NULL after the last. */
struct module *pt_missing_module(struct pt_reader *reader, size_t index);
