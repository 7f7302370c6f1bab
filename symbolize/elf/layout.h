/* Which code of a file belongs together, from its symbols, unwind table and sections. */
#pragma once

#include "support/arena.h"
#include "support/map.h"
#include "symbolize/elf/symbols.h"
#include "symbolize/elf/unwind.h"

struct stretch {
	uint64_t start, end;
	uint64_t entry; /* before @start where it goes on after a function inside it */
	const struct function *function; /* NULL until it is needed */
};

struct plt_section {
	uint64_t start, end;
	const char *name;
};

/* Fill in .symbols, and zero the rest. */
struct layout {
	symbol_list symbols;
	struct unwind_table unwind;
	VEC(struct plt_section) plts;
	VEC(struct stretch) stretches; /* sorted, and without overlap */
	bool is_go;
	struct map symbols_by_name; /* made when first needed */
	struct arena arena;
};

/* False if memory ran out. */
bool layout_build(struct layout *layout, const struct elf_file *file);
void layout_free(struct layout *layout);

/* Each returns NULL if there is none at @address. */
struct stretch *layout_stretch_at(const struct layout *layout, uint64_t address);
const struct plt_section *layout_plt_at(const struct layout *layout, uint64_t address);

/* How the code at @entry begins; UNWIND_CALLED where the unwind table does not say. */
enum unwind_start layout_start_state(const struct layout *layout, uint64_t entry);

struct namesake {
	const struct symbol *symbol;
	const struct namesake *next;
};

/* The symbols whose name is the first @length bytes of @name; NULL if there are none. */
const struct namesake *layout_namesakes(struct layout *layout, const char *name, size_t length);

/* The first stretch of the function that @stretch belongs to, which is elsewhere for a part that
 * the compiler split off. @is_fragment says that it is such a part, of no known function. */
struct stretch *layout_owner(struct layout *layout, const struct elf_file *file,
			     const struct stretch *stretch, bool *is_fragment);
