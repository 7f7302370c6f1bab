/* What an exec would run, and how to run that in the emulator instead. Both the recorder and the
 * plugin start programs this way. */
#pragma once

#include "src/record/engines/emulate/shared.h"

#include <elf.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	SEGMENTS_MAX = 64,
	SCRIPTS_MAX = 5, /* interpreters that are scripts themselves, as in Linux */
	SCRIPT_LINE_MAX = 256,
};

struct elf_headers {
	Elf64_Ehdr file;
	Elf64_Phdr segments[SEGMENTS_MAX];
};

/* False unless @fd is an x86-64 program or library. Does without libelf, which every emulated
 * process would have to load. */
bool elf_headers_read(int fd, struct elf_headers *headers);

/* The first of its type, or NULL. */
const Elf64_Phdr *elf_segment(const struct elf_headers *headers, uint32_t type);

struct program {
	char path[PATH_MAX]; /* of the ELF file; absolute */
	bool is_fixed;       /* in its addresses */
	const char *name;    /* of the new process */
	/* For a script, the words that replace the first argument, from last to first. */
	const char *words[2 * SCRIPTS_MAX + 1];
	unsigned word_count;
	char lines[SCRIPTS_MAX + 1][SCRIPT_LINE_MAX + 1];
	const char *obstacle; /* why only the kernel can run it; NULL where that would fail too */
};

/* Follows #! lines. False if the emulator cannot run the result. @path must outlive @program. */
bool program_find(struct program *program, const char *path);

/* What a new emulator gets from the recorder, or from the one that it replaces. */
struct handover {
	int files[HANDED_COUNT];
	int slot; /* to go on in, or -1 */
	uint64_t signal_mask;
};

/* The plugin's argument: those, and the process's name as two words, since it may hold commas. */
#define HANDOVER_FORMAT "handover=%d:%d:%d:%d:%lx:%lx:%lx"

/* QEMU and its libraries act on many variables, and it drops and reorders others. So it gets each
 * with this and its number in front, and the plugin takes that off again. */
#define HIDDEN_VARIABLE "PTTRACE_%zu="

/* Returns only on failure, with errno set. */
void program_exec(const struct program *program, const char *emulator,
		  const struct handover *handover, char *const *argv, char *const *envp);
