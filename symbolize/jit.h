/* Generated code. A JIT compiler names it for perf in a map file, or logs it in a jitdump file. */
#pragma once

#include "symbolize/symbolizer.h"

#include <limits.h>

#define JIT_MODULE "[jit]"

enum jit_file {
	JIT_MAP,
	JIT_DUMP,
};

/* What a process's file is called in a recording or an archive. */
void jit_file_name(char name[PATH_MAX], enum jit_file kind, int32_t pid);

/* Opens a file that a process has written in @folder, a descriptor or AT_FDCWD. Anyone can write to
 * /tmp, so this refuses links and other users' files. Returns -1 if there is none to trust. */
int jit_file_open_at(int folder, const char *path);

/* One process's generated code. It lasts as long as the symbolizer. */
struct jit;

/* Both return NULL if memory ran out. They are for one thread, while the recording is opened. */
struct jit *jit_of(struct symbolizer *symbolizer, int32_t pid);
/* For a child that has inherited such code. That is @parent itself, unless the child has a map. */
struct jit *jit_after_fork(struct jit *parent, int32_t child);

/* Stands for all of it. Its addresses are those of the process, and its functions are named from
 * the process's files; it has no code. */
struct module *jit_module(struct jit *jit);

/* NULL for any other module. */
struct jit *module_jit(const struct module *module);

/* The process has mapped its jitdump file from @path, which must last. */
void jit_note_dump(struct jit *jit, const char *path);

/* How the times in a jitdump relate to those of the recording. */
struct jit_clock {
	bool is_monotonic;                              /* the recording's clock */
	uint64_t (*from_ticks)(const void *, uint64_t); /* NULL if that cannot be done */
	const void *context;
};

/* Reads the jitdump, if there is one. False if memory ran out. */
bool jit_read_dump(struct jit *jit, const struct jit_clock *clock);

/* The rest is safe from any thread. */

/* A time during which no address was given to new code. */
struct jit_period {
	uint32_t number;
	uint64_t from, until;
};

#define JIT_PERIOD_UNKNOWN UINT32_MAX

struct jit_period jit_period_at(const struct jit *jit, uint64_t time);

/* A module of the one function that the jitdump has at @address in that period, with its code and
 * with the addresses of the process. NULL if there is none, or if that is not certain. @pid
 * may be a child, to which later loads do not apply. */
struct module *jit_code_at(struct jit *jit, int32_t pid, uint32_t period, uint64_t address);

/* The name that the map, or else the jitdump, last gives to @address; NULL if none. */
const char *jit_name(struct jit *jit, uint64_t address);
