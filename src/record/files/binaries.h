/* The files whose code a recording needs: their build-ids, and their copies in the cache. */
#pragma once

#include "decoder/perfdata/writer.h"
#include "src/record/host/user.h"

struct binaries;

/* With @attached, files are read with the recorder's rights, and else with @user's.
 * NULL if memory ran out. */
struct binaries *binaries_new(struct perf_writer *writer, const struct record_user *user,
			      bool attached);
void binaries_free(struct binaries *binaries);

/* Fills in the build-id where it can, and has the file saved if it is new. */
void binaries_identify(struct binaries *binaries, struct perf_mapping *mapping, pid_t pid);

/* Waits until the files are saved. Returns NULL, or why one was not. */
const char *binaries_finish(struct binaries *binaries);
