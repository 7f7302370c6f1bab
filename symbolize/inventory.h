/* Questions about a whole module, for engines that choose what to trace.
 * Calls that fill a list add to it, and return false if memory ran out. */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/symbolizer.h"

typedef VEC(struct extent) extent_list;
typedef VEC(uint64_t) address_list;

/* Has a module that was not used yet read from @fd, which stays the caller's, and not from its
 * path. That is for a file that was deleted, or lies in a container. */
void module_use_file(struct module *module, int fd);

/* Its members can be read from any thread. All zeros where module_problem() gives a reason. */
const struct elf_file *module_file(struct module *module);

/* Each extent of code that has a symbol or unwind information, in address order. */
bool module_extents(struct module *module, extent_list *extents);

/* Where exceptions can land; sorted, each once. */
bool module_landing_pads(struct module *module, address_list *pads);

struct definition {
	uint64_t address; /* 0 if the module has no code of that name */
	bool is_global;   /* other modules can bind to it, if it is a library */
	bool is_ifunc;    /* @address is the resolver's */
};

/* By raw symbol name. Prefers a global symbol, and its default version. */
struct definition module_definition(struct module *module, const char *symbol);

/* The module's own address that a slot of its GOT or its constructor arrays holds once it is
 * loaded. False for other slots, and where the loader chooses the address. */
bool module_pointer(struct module *module, uint64_t slot, uint64_t *address);

/* The GOT slot that the stub at @address jumps through; 0 if the code there is no such stub. */
uint64_t module_stub_slot(struct module *module, uint64_t address);

/* Whether the code there is a stub, or the part of a PLT that does lazy binding. */
bool module_has_stub_at(struct module *module, uint64_t address);
