/* What the files of this folder share, and no other folder uses. */
#pragma once

#include "support/arena.h"
#include "support/map.h"
#include "symbolize/elf/layout.h"
#include "symbolize/jit.h"
#include "symbolize/locate/locate.h"

#include <pthread.h>
#include <stdatomic.h>

struct function_state {
	struct function function;
	const char *symbol; /* NULL if it has none */
	const char *file;
	uint32_t line;
	_Atomic(const char *) shown;
	struct function_state *original; /* of an alias */
	struct function_state *next_alias;
	struct function_state *next; /* named or inlined function of the same hash */
};

/* Blocks double in size and never move, so that reading them takes no lock. */
#define FUNCTION_BLOCKS 24

struct symbolizer {
	struct symbolizer_options options;
	struct packed_files packed;
	pthread_mutex_t lock; /* for the rest; taken after a module's, never before */
	struct arena arena;
	VEC(struct module_state *) modules;
	struct map modules_by_hash, named_by_hash;
	struct map jits; /* by pid */
	struct function_state *functions[FUNCTION_BLOCKS];
	_Atomic uint32_t function_count;
};

struct startup {
	VEC(uint64_t) constructors; /* and destructors; sorted */
	struct region init, fini;
	uint64_t glue_destructor, glue_constructor; /* those of crtbegin.o; 0 if not found */
};

/* Each part is read when it is first needed. */
struct module_state {
	struct module module;
	struct symbolizer *symbolizer;
	struct module_state *next; /* of the same hash */
	struct origin origin;
	struct jit *jit; /* if this is a process's generated code */
	bool is_raw;
	uint64_t raw_offset, raw_size;

	atomic_bool is_open; /* then the next two no longer change */
	const char *problem;
	struct elf_file file;

	pthread_mutex_t lock; /* for the rest, and for calls to libelf */
	struct arena arena;
	struct elf_file debug_file, embedded_file, symbol_file;
	bool searched_disk, asked_server;
	bool has_layout, has_slots, has_late_symbols;
	bool has_symbol_table; /* the layout is from a full one */
	struct layout layout;
	struct startup startup;
	struct map holes;          /* by start */
	struct map hole_functions; /* by entry */
	struct map slots;          /* that relocations fill, by address */
	VEC(struct region) pointer_tables;
	symbol_list late_symbols; /* from a debug file that the layout did not wait for */
	struct debug_info *debug_info;
	struct map source_paths; /* by libdw's pointer */
	struct map inlined;      /* functions, by the hash of the name */
};

static inline struct module_state *state_of(struct module *module)
{
	return (struct module_state *)module;
}

/* symbolizer.c */

/* One that symbolizer_module() never returns. */
struct module_state *symbolizer_new_module(struct symbolizer *symbolizer, const char *path);

/* @symbol is NULL, or lasts as long as the symbolizer. */
struct function_state *function_new(struct module_state *module, uint64_t entry, uint32_t flags,
				    const char *symbol);
/* Needs the lock of the function's module. */
const char *function_shown_name(const struct function *function);

/* jit.c */

/* The process's file, from the recording or else from this machine; -1 if there is none. */
int jit_file_open(const struct symbolizer *symbolizer, enum jit_file kind, int32_t pid);
void jit_free(struct jit *jit);

/* Needs the lock of the jit_module(). NULL if the code has no name. */
const struct function *jit_function_at(struct jit *jit, uint64_t address);

/* module.c */

/* Opens the module's file if that has not been tried, and takes its lock. */
struct module_state *module_lock(struct module *module);
void module_unlock(struct module_state *module);
void module_state_free(struct module_state *module);

/* The rest of this file needs the module's lock. */

/* The separate debug file, or NULL. */
const struct elf_file *module_debug_file(struct module_state *module, bool ask_server);

/* NULL if memory ran out. */
struct layout *module_layout(struct module_state *module);

struct call_sites module_call_sites(const struct module_state *module,
				    const struct unwind_range *range);

/* imports.c */

/* As it is in the file; 0 if it is not there. */
uint64_t module_word_at(const struct module_state *module, uint64_t address);

/* See module_pointer(); 0 where that gives false. */
uint64_t module_slot_target(struct module_state *module, uint64_t slot);

/* startup.c */

/* False if memory ran out. */
bool startup_read(struct module_state *module);

/* The flags of a function that begins at @entry, and of code that the layout does not know. */
uint32_t startup_flags(const struct module_state *module, uint64_t entry);
uint32_t startup_flags_in_hole(const struct module_state *module, uint64_t start, uint64_t end);

/* source.c */

/* NULL if the module has no DWARF. */
struct debug_info *module_debug_info(struct module_state *module);

/* What DWARF has for the function at @entry, or NULL. */
const struct scope *module_function_scope(struct module_state *module, uint64_t entry);

/* The symbol of the function at @entry; NULL if there is none. */
const char *module_name_from_dwarf(struct module_state *module, uint64_t entry);

/* functions.c */

/* NULL if memory ran out. */
const struct function *module_function_of(struct module_state *module, struct chunk *chunk);

/* The name that @aliases give to their code, in the module's memory; NULL if there is none. */
const char *module_name_of(struct module_state *module, struct aliases aliases, bool ifunc);

/* A symbol for a function that had none when it was made; NULL if there is none. */
const char *module_late_name(struct module_state *module, const struct function *function);
