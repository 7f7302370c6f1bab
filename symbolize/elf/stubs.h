/* Recognizes the linker's stubs by their code, where no section or symbol names them. */
#pragma once

#include "symbolize/elf/elf_file.h"

/* The GOT slot that a stub at the start of @code jumps through; 0 if there is no such stub. */
uint64_t stub_slot(struct region code);

/* Whether @code begins as any part of a PLT does, also one that is only for lazy binding. */
bool is_stub_code(struct region code);
