/* What each process had mapped, over time. Fill it in time order; after that, any number of
 * threads may look things up. All calls that return bool give false if memory ran out. */
#pragma once

#include "symbolize/jit.h"

/* For a trace without timing. An address that held different code at different times is unknown. */
#define TIME_UNKNOWN UINT64_MAX

struct mapping {
	uint64_t start, end;
	uint64_t offset; /* in the module's file */
	struct module *module;
};

/* One process's memory during a time when it did not change. */
struct space_view {
	uint32_t id;          /* not 0; views with one id give the same answers */
	uint64_t from, until; /* from <= time < until */
	const struct space *space;
	uint32_t jit_period;
};

struct spaces;

struct spaces *spaces_new(void);
void spaces_free(struct spaces *spaces);

/* A mapping hides what earlier ones had at its addresses. Anonymous memory becomes the process's
 * jit_module(), unless it replaces code of the program itself, as for huge pages. */
bool spaces_map(struct spaces *spaces, int32_t pid, uint64_t time, const struct mapping *mapping);
bool spaces_fork(struct spaces *spaces, int32_t parent, int32_t child, uint64_t time);
bool spaces_exec(struct spaces *spaces, int32_t pid, uint64_t time);

/* Comes last, if at all. */
bool spaces_read_jitdumps(struct spaces *spaces, const struct jit_clock *clock);

/* Yields each process, then false. Start with *@position at 0. */
bool spaces_next_process(const struct spaces *spaces, size_t *position, int32_t *pid);

/* An unknown process gets an empty view. */
struct space_view spaces_view(const struct spaces *spaces, int32_t pid, uint64_t time);

/* Trace time can lag behind the kernel's, so where the view has nothing at @address, this gives
 * the first mapping made there later, before any exec. NULL if there is none. */
const struct mapping *space_find(const struct space_view *view, uint64_t address);

/* The newest mapping in the view that holds @offset of @module, or NULL. */
const struct mapping *space_find_offset(const struct space_view *view, const struct module *module,
					uint64_t offset);

/* The mappings up to the end of the view, whole and oldest first; NULL after the last. */
const struct mapping *space_mapping(const struct space_view *view, size_t index);

/* The module of the program that the process runs, or NULL. */
const struct module *space_executable(const struct space_view *view);

/* The module that has the code at @address, and the @own address there. False if there is none.
 * *@module is then that of the mapping, or NULL; @own is the offset in it. */
bool space_locate(const struct space_view *view, uint64_t address, struct module **module,
		  uint64_t *own);
