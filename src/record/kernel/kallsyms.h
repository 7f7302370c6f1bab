/* The kernel's functions. libtraceevent reads the same file, but cannot tell a function's module.
 */
#pragma once

#include "support/arena.h"
#include "support/vec.h"

#include <stdint.h>

struct kernel_symbol {
	uint64_t address;
	const char *name;
	const char *module; /* in brackets; NULL for the kernel itself */
};

struct kallsyms {
	const char *path;
	struct arena arena;
	VEC(struct kernel_symbol) symbols; /* sorted; empty where the kernel hides addresses */
	uint64_t text;                     /* _stext */
	struct {
		uint64_t start, end;
	} waiting[2]; /* the code of the scheduler and sleeping locks, and of spinning locks */
};

static inline struct kallsyms kallsyms_make(const char *path)
{
	return (struct kallsyms){ path };
}

/* Reads the file, or reads it again. False with errno set on failure. */
bool kallsyms_load(struct kallsyms *kallsyms);
void kallsyms_free(struct kallsyms *kallsyms);

/* Both give NULL if there is none. The result lasts until the next load. */
const struct kernel_symbol *kallsyms_at(const struct kallsyms *kallsyms, uint64_t address);
const struct kernel_symbol *kallsyms_named(const struct kallsyms *kallsyms, const char *name);

/* Whether @address is in code that does the waiting, and so says nothing of who waits. */
bool kallsyms_is_waiting(const struct kallsyms *kallsyms, uint64_t address);
