/* Three ways to a function's two templates; see template.h. Each writes them to @arguments and
 * @result, and leaves the second empty for a function that has none. */
#pragma once

#include "symbolize/elf/elf_file.h"

#include <elfutils/libdw.h>
#include <stdio.h>

struct signature_text {
	FILE *arguments, *result;
};

/* What the symbol table says of a function that DWARF describes. */
struct linkage {
	uint64_t entry;
	bool is_local; /* or has no symbol */
	bool is_clone; /* made by the compiler, as parse.isra.0 is */
};

void signature_from_dwarf(struct signature_text out, Dwarf_Die *die, struct linkage linkage);

/* The place of errno, as a template has it. Empty where that is not known. */
struct errno_place {
	char text[32];
};

/* From the code of __errno_location(), for a function at @entry of the same file. */
struct errno_place errno_place_from(struct region code, uint64_t entry);

bool is_known_libc_function(const char *symbol);

/* @symbol must be one of those. */
void signature_from_libc(struct signature_text out, const char *symbol, struct errno_place place);

/* From a list such as arg1/s,arg2/x,retval. False if it is none; @out may be all NULL to check. */
bool signature_by_hand(struct signature_text out, const char *list);
