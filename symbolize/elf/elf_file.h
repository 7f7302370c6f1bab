/* A file of code or debug information, mapped into memory. For one thread at a time. */
#pragma once

#include "support/vec.h"
#include "symbolize/elf/build_id.h"

#include <gelf.h>

/* A load segment, as far as its bytes are in the file. */
struct segment {
	uint64_t address, offset, size;
	bool executable;
};

/* Bytes of a file, and the address of the first. */
struct region {
	const uint8_t *bytes;
	uint64_t address, size;
};

/* All zeros is a closed one. */
struct elf_file {
	Elf *elf;
	char *path; /* NULL for the vdso, and for a member of an archive */
	const uint8_t *bytes;
	size_t size;
	bool is_mapped; /* here, and not by libelf */

	bool is_elf; /* if not, nothing below is filled in */
	bool is_x86, is_32_bit;
	bool is_fixed;      /* runs only at its own addresses */
	bool is_debug_only; /* its code was stripped off */
	uint64_t entry;
	const char *soname; /* NULL if it has none */
	struct build_id build_id;
	VEC(struct segment) segments;
};

/* Each returns NULL, or why the file cannot be read, such as "no such file". A file that is not
 * ELF opens too. Only regular files are opened, and no descriptor is kept. */
const char *elf_file_open(struct elf_file *file, const char *path);
const char *elf_file_open_vdso(struct elf_file *file); /* of this process */

/* Does not look for ELF headers, so a piece of an ELF file opens too. */
const char *elf_file_open_bytes(struct elf_file *file, const char *path);

/* As elf_file_open(), for an open descriptor, which stays the caller's. @path may be NULL. */
const char *elf_file_read(struct elf_file *file, int fd, const char *path);

/* Takes part of an open file as bare code, whose addresses are its offsets. Returns as above. */
const char *elf_file_take_as_code(struct elf_file *file, uint64_t offset, uint64_t size);

void elf_file_close(struct elf_file *file);

/* The file's build-id. For a file without one, this is a checksum of its contents, which a
 * recording can carry in its place. */
struct build_id elf_file_identity(const struct elf_file *file);

/* The program interpreter; NULL if there is none. */
const char *elf_file_interpreter(const struct elf_file *file);

/* The bytes from @address to the end of its segment; none if it is not in the file. */
struct region elf_file_region_at(const struct elf_file *file, uint64_t address);

/* The executable segment that holds @address, or NULL. */
const struct segment *elf_file_code_segment(const struct elf_file *file, uint64_t address);

/* The code in start <= address < end, as far as it is in one segment. */
struct region elf_file_code(const struct elf_file *file, uint64_t start, uint64_t end);

/* As elf_file_region_at(), from the start of the first program header of @type, such as
 * PT_GNU_EH_FRAME. */
struct region elf_file_region_of(const struct elf_file *file, uint32_t type);

struct section {
	Elf_Scn *scn;
	GElf_Shdr header;
	const char *name;
};

bool elf_file_has_sections(const struct elf_file *file);

/* Steps to the next section; start with all zeros. False after the last. */
bool elf_file_next_section(const struct elf_file *file, struct section *section);

/* Both find the first one that has contents in the file. */
bool elf_file_section_named(const struct elf_file *file, const char *name, struct section *section);
bool elf_file_section_of_type(const struct elf_file *file, uint32_t type, struct section *section);

/* The bytes of a section, as they are in the file; none if there is no such section. */
struct region elf_file_region_named(const struct elf_file *file, const char *name);
