/* A jitdump file, in which a JIT compiler logs each function that it makes, with its code. */
#pragma once

#include "support/spans.h"
#include "symbolize/elf/elf_file.h"

struct jit_load {
	uint64_t time; /* on the compiler's clock */
	uint64_t address, size;
	const char *name;
	size_t offset;                 /* of the code in the file; 0 for code that was moved here */
	bool shares_addresses;         /* with another load */
	struct module *_Atomic module; /* NULL until it is needed */
};

/* All zeros is an empty one. */
struct jitdump {
	struct elf_file file;
	bool counts_ticks;          /* times are of the TSC, not of CLOCK_MONOTONIC */
	VEC(struct jit_load) loads; /* in time order */
	span_list by_address;       /* the priority of each is its index in @loads */
};

/* Reads as far as the file is sound. @fd stays the caller's. False if memory ran out. */
bool jitdump_read(struct jitdump *dump, int fd);
void jitdump_free(struct jitdump *dump);

/* Whether a mapping of this file is the marker by which a compiler announces its dump. */
bool is_jitdump_path(const char *path);
