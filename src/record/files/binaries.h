/* The files whose code a recording needs: their build-ids, and their copies in the cache, or else
 * in the recording itself. */
#pragma once

#include "decoder/perfdata/writer.h"
#include "src/record/host/user.h"

struct binaries;

/* With @attached, files are read with the recorder's rights, and else with @user's.
 * NULL if memory ran out. */
struct binaries *binaries_new(struct perf_writer *writer, const struct record_user *user,
			      bool attached);
void binaries_free(struct binaries *binaries);

/* Finds the file behind a mapping of the process @pid, and has it saved if it is new. Fills in the
 * build-id, and mends the path and offset of a file that was deleted or copied to other memory.
 * Returns the file, which can be read until binaries_free(); NULL for generated code. */
struct module *binaries_identify(struct binaries *binaries, struct perf_mapping *mapping,
				 pid_t pid);

/* Waits until the files are saved. Returns NULL, or a note for the user. */
const char *binaries_finish(struct binaries *binaries);
