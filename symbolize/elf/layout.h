/* Which code of a file belongs together, from its symbols, unwind table and sections. */
#pragma once

#include "support/arena.h"
#include "support/map.h"
#include "symbolize/elf/symbols.h"
#include "symbolize/elf/unwind.h"

/* A contiguous part of a function. */
struct chunk {
	uint64_t start, end;
	uint64_t entry; /* before @start where it goes on after a function inside it */
	const struct function *function; /* NULL until it is needed */
};

struct plt_section {
	uint64_t start, end;
	const char *name;
};

/* A function that the resolver of @ifunc can choose. */
struct implementation {
	uint64_t entry;
	const struct symbol *ifunc;
};

typedef VEC(struct implementation) implementation_list;

struct layout {
	symbol_list symbols;
	struct unwind_table unwind;
	VEC(struct plt_section) plts;
	VEC(struct chunk) chunks; /* sorted, and without overlap */
	bool is_go;
	bool has_implementations;
	implementation_list implementations;
	struct map symbols_by_name; /* made when first needed */
	struct arena arena;
};

/* Takes over @symbols. False if memory ran out; free the layout either way. */
bool layout_build(struct layout *layout, const struct elf_file *file, symbol_list symbols);
void layout_free(struct layout *layout);

/* Each returns NULL if there is none at @address. */
struct chunk *layout_chunk_at(const struct layout *layout, uint64_t address);
const struct plt_section *layout_plt_at(const struct layout *layout, uint64_t address);

/* How the code at @entry begins; UNWIND_CALLED where the unwind table does not say. */
enum unwind_start layout_start_state(const struct layout *layout, uint64_t entry);

struct symbol_link {
	const struct symbol *symbol;
	const struct symbol_link *next;
};

/* The symbols whose name is the first @length bytes of @name; NULL if there are none. */
const struct symbol_link *layout_symbols_named(struct layout *layout, const char *name,
					       size_t length);

/* The first chunk of the function that @chunk belongs to, which is elsewhere for a part that
 * the compiler split off. @is_fragment says that it is such a part, of no known function. */
struct chunk *layout_owner(struct layout *layout, const struct elf_file *file,
			   const struct chunk *chunk, bool *is_fragment);

/* Sorted. Empty if memory ran out. */
const implementation_list *layout_implementations(struct layout *layout,
						  const struct elf_file *file);

/* The most public ifunc that the function at @entry implements; NULL if there is none. */
const struct symbol *layout_ifunc_of(struct layout *layout, const struct elf_file *file,
				     uint64_t entry);
