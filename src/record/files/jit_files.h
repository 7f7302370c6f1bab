/* Saves each process's perf map and jitdump in the recording. They lie in the process's own /tmp,
 * under its own idea of its pid, and the next process with that id overwrites them. */
#pragma once

#include "decoder/perfdata/writer.h"
#include "src/record/host/user.h"

struct jit_files;

/* Files are read with @reader's rights. With @launched, older ones are left over from another
 * process. NULL if memory ran out. */
struct jit_files *jit_files_new(const struct record_user *reader, bool launched);
void jit_files_free(struct jit_files *files);

/* The process has mapped code that is in no ELF file. Best called while it lives. */
void jit_files_note(struct jit_files *files, pid_t pid, const struct perf_mapping *mapping);

/* False if the recording had no room for one. */
bool jit_files_save(struct jit_files *files, struct perf_writer *writer);
