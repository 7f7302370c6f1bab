/* A trace's branches as plain numbers, from pttrace's decoder. */
#pragma once

#include "decoder/model/branch.h"
#include "tests/pt/packets.h"

struct step {
	enum branch_kind kind;
	uint64_t time;
	uint64_t from, to;  /* 0 for none */
	const char *reason; /* of a gap */
};

typedef VEC(struct step) step_list;

/* Decodes the trace as a raw dump. */
step_list decode(const struct trace *trace, const struct pttrace_options *options);

/* Such as "call 401005 401020" or "gap: trace overflow". */
const char *step_text(const struct step *step);
