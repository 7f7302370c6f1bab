/* The symbols that name a file's code. */
#pragma once

#include "symbolize/elf/elf_file.h"

enum symbol_flag {
	SYMBOL_LOCAL = 1 << 0,
	SYMBOL_WEAK = 1 << 1,
	SYMBOL_LABEL = 1 << 2,       /* has no type, as in assembly source */
	SYMBOL_IFUNC = 1 << 3,       /* its code only chooses the function of that name */
	SYMBOL_OLD_VERSION = 1 << 4, /* only programs linked long ago bind to it */
	SYMBOL_UNSIZED = 1 << 5,     /* .size reaches to the end of its section */
};

struct symbol {
	uint64_t start;
	const char *name; /* may end in @VERSION */
	uint32_t size;
	uint32_t source : 24; /* equal for the local symbols of one source file; 0 for others */
	uint32_t flags : 8;
};

/* Sorted, so that aliases lie together. Names last as long as the file. */
typedef VEC(struct symbol) symbol_list;

bool elf_file_has_symbol_table(const struct elf_file *file);

/* Adds the symbols of the table of @type, SHT_SYMTAB or SHT_DYNSYM, and leaves them unsorted.
 * Both return false if memory ran out. */
bool symbols_add_elf(symbol_list *symbols, const struct elf_file *file, uint32_t type);

/* The same for the function table of a Go program. */
bool symbols_add_go(symbol_list *symbols, const struct elf_file *file);

/* The symbols that start at one address. */
struct aliases {
	const struct symbol *items;
	size_t count;
};

struct aliases symbols_at(const symbol_list *symbols, uint64_t address);

/* The name that a programmer would call it by: malloc, not __GI___libc_malloc. Looks only at
 * ifunc symbols, or only at the others. NULL if there is none. */
const struct symbol *aliases_best(struct aliases aliases, bool ifunc);

/* Of the name without its version. */
size_t symbol_length(const struct symbol *symbol);

/* Lower for a name that is more public. */
uint64_t symbol_rank(const struct symbol *symbol);
