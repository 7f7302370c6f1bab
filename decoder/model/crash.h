/* A signal that killed a process. */
#pragma once

#include "decoder/model/place.h"

struct recording;

struct crash {
	uint64_t time;
	uint64_t ip;      /* of the faulting instruction, if @has_ip */
	uint64_t address; /* si_addr */
	int32_t pid, tid;
	int32_t signal;
	int32_t code; /* si_code; 0 where not known */
	bool has_ip;
	bool in_any_thread; /* set when reading: @tid only stands for a process with several */
};

/* A crash reaches the stack builder as a marker whose @from is its site, with these as its notes.
 */
enum {
	CRASH_SIGNAL = 0xff,
	CRASH_LEFT_CODE = 0x100,
};

/* The reason for the gap where a trace leads to an address at which nothing is mapped. */
#define UNMAPPED_GAP "no code is known at this address"

/* Whether the CPU reported the address that it could not use. */
bool crash_has_address(const struct crash *crash);

/* Whether it came from fetching an instruction where there is none. */
bool crash_left_code(const struct crash *crash);

/* Its name is the text, such as "SIGSEGV at address 0x8". NULL if memory ran out. */
const place_t *crash_description(struct places *places, const struct crash *crash);

/* The faulting instruction, as a site. NULL where it is not known. */
const place_t *crash_site(const struct recording *recording, struct places *places,
			  const struct crash *crash);
