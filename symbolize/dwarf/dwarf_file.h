/* A file's DWARF, opened so that libdw reads no more than names and lines need, and opens no
 * other file by itself: it would look neither in an archive nor under --symfs, and would block on
 * a FIFO. */
#pragma once

#include "symbolize/elf/elf_file.h"

#include <elfutils/libdw.h>

/* All zeros is a closed one. Close it before its ELF file. */
struct dwarf_file {
	Dwarf *dwarf;
	VEC(void *) buffers;
	bool reads_locations; /* set before opening, to have those of variables too, and all types
			       */
};

bool elf_file_has_dwarf(const struct elf_file *file);

/* False if there is no DWARF to read. Changes libelf's view of @file, so do this once. */
bool dwarf_file_open(struct dwarf_file *dwarf, const struct elf_file *file);
void dwarf_file_close(struct dwarf_file *dwarf);

/* A section's contents as libdw sees them, after dwarf_file_open(); none if it is absent. */
struct region dwarf_section(const struct elf_file *file, const char *name);

/* Before dwarf_file_open(), narrows a .dwp package to the unit @id. False if it has none such. */
bool dwarf_package_select(const struct elf_file *package, uint64_t id);
