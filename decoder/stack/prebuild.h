/* Builds, in the workers, the events of the calls that begin and end within one job. */
#pragma once

#include "decoder/model/job.h"

struct prebuilder;

/* Returns NULL if memory ran out. */
struct prebuilder *prebuilder_new(const struct recording *recording, struct places *places);
void prebuilder_free(struct prebuilder *prebuilder);

/* For jobs_prebuild_with(). */
bool prebuild(void *prebuilder, struct job *job);
