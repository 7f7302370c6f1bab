/* The branches that libipt's instruction-flow decoder finds. */
#pragma once

#include "tests/pt/program.h"
#include "tests/pt/steps.h"

/* libipt does not say where the last branch before an overflow or the end went. */
#define ANYWHERE UINT64_MAX

struct expected {
	struct step step;
	bool is_optional; /* libipt ran on past the last packet, or did not say enough */
};

typedef VEC(struct expected) expected_list;

/* The program must have been saved. */
expected_list oracle_decode(const struct trace *trace, const struct program *program);
