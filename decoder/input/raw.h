/* A raw AUX dump: nothing but packets, with options that say where the code was. */
#pragma once

#include "decoder/model/recording.h"

bool raw_has_code_options(const struct pttrace_options *options);

/* Fills in @recording from its file and @options. Returns 0 or -1. */
int raw_read(struct recording *recording, const struct pttrace_options *options,
	     struct pttrace_error *error);
