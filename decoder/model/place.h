/* Positions in code. Each exists once, so branches can compare them by pointer. */
#pragma once

#include "symbolize/symbolizer.h"

#include <stdatomic.h>

/* Above the function's own flags, of which a place has a copy. */
enum {
	PLACE_ENTRY = 1 << 15,
	PLACE_SWITCHES = FUNCTION_SWITCHES_STACK | FUNCTION_SCHEDULER /* stacks, in some way */
};

/* The public API hands out only places that are call sites. A call site is the place after the
 * call, which is its return address, or after the jump of a tail call. */
struct pttrace_site {
	const struct function *function;
	uint64_t address;
	uint32_t function_id; /* copied, to spare the stack builder a cache miss */
	uint16_t flags;
	_Atomic uint8_t branch_size; /* of the instruction that ends here; 0 where not known */
};

typedef struct pttrace_site place_t;

/* Safe from any thread. Each call returns NULL if memory ran out. */
struct places;

struct places *places_new(struct symbolizer *symbolizer);
void places_free(struct places *places);

/* Whether any place so far has one of the flags PLACE_SWITCHES. */
bool places_have_switch(const struct places *places);

const place_t *place_at(struct places *places, struct module *module, uint64_t address);

/* The place after the branch instruction of @size bytes at @address. */
const place_t *place_after(struct places *places, struct module *module, uint64_t address,
			   uint8_t size);

/* The entry of a function that has no code; see symbolizer_named(). */
const place_t *place_of(struct places *places, const struct function *function);

/* The same, for a text with no module: a gap's reason or a marker. */
const place_t *place_printf(struct places *places, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
