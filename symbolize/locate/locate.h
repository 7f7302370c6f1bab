/* Finds the files that hold a module's code and debug information. */
#pragma once

#include "symbolize/dwarf/units.h"
#include "symbolize/locate/version.h"

#define VDSO_PATH "[vdso]"

/* What a recording says of a module, and where else to look for its files. */
struct origin {
	const char *symfs; /* may be NULL */
	const struct packed_files *packed;
	const char *path; /* without " (deleted)" */
	const struct build_id *build_id;
	struct symbols_version symbols;
	bool is_deleted;
	const struct elf_file *code; /* once locate_code() has opened it */
};

/* Each opens @file. */

/* Returns NULL, or why the code cannot be read. */
const char *locate_code(const struct origin *origin, struct elf_file *file);

/* The rest return false if there is no such file. */

/* A saved copy of the code that has the recorded version of its symbols. */
bool locate_symbol_file(const struct origin *origin, struct elf_file *file);

/* The separate debug file, on this machine or from debuginfod. */
bool locate_debug_file(const struct origin *origin, struct elf_file *file);
bool download_debug_file(const struct origin *origin, struct elf_file *file);

/* The file of symbols that is compressed within @code. */
bool open_embedded_file(const struct elf_file *code, struct elf_file *file);

/* For the other files that the module's DWARF names. @origin must outlast the result. */
struct dwarf_finder dwarf_finder_for(const struct origin *origin);
