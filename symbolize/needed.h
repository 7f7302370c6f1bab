/* The files that an archive or a recording must hold, for names and lines to come out the same
 * elsewhere. */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/symbolizer.h"

struct file_sink {
	/* @name is as symbolizer_add_file() takes it, and may come more than once. Returns 0 or -1.
	 */
	int (*add)(struct file_sink *sink, const char *name, const void *bytes, size_t size);
};

/* For a file that is inside the recording: adds to its end @size bytes from @offset of @fd, which
 * must stay open. Like symbolizer_add_file() otherwise. */
bool symbolizer_add_piece(struct symbolizer *symbolizer, const char *name, int fd, uint64_t offset,
			  size_t size);

/* NULL after the last. */
struct module *symbolizer_module_at(struct symbolizer *symbolizer, uint32_t id);

/* Gives @sink the module's code, which must be ELF, and its debug files. Returns 0, or -1 as soon
 * as the sink does. */
int module_pack(struct module *module, struct file_sink *sink);

/* The same for the process's perf map and jitdump, if it has them. */
int jit_pack(struct symbolizer *symbolizer, int32_t pid, struct file_sink *sink);
