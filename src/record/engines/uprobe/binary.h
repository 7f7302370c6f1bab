/* An ELF file that a traced process has mapped. */
#pragma once

#include "support/files.h"
#include "symbolize/inventory.h"

#include <sys/stat.h>

struct binary {
	int fd;
	struct stat identity;
	struct symbolizer *symbolizer; /* its own, since a path can hold another file later on */
	struct module *module;
	const struct elf_file *file;
	struct Dwarf_CFI_s *frames;
};

/* Takes over @fd. False if memory ran out. */
bool binary_open(struct binary *binary, int fd, const char *path);
void binary_close(struct binary *binary);

static inline const char *binary_name(const struct binary *binary, const struct function *function)
{
	return symbolizer_describe(binary->symbolizer, function->id).name;
}

bool binary_is_x86_64(const struct binary *binary);

/* Why none of it can be probed, or NULL. */
const char *binary_problem(const struct binary *binary);

/* What a mapping of code from @offset to @start adds to the file's addresses. */
bool binary_bias(const struct binary *binary, uint64_t start, uint64_t offset, uint64_t *bias);

/* The address of an exported variable; 0 if there is none. */
uint64_t binary_variable(const struct binary *binary, const char *name);

/* Whether the unwind tables show more than a return address on the stack at @address. */
bool binary_has_frame(const struct binary *binary, uint64_t address);
