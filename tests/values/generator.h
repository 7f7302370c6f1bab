/* Writes a C program whose functions take and return values of random types. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define GENERATED_FUNCTIONS 40

struct generated_call {
	const char *arguments, *result; /* as they should be shown; "" for no result */
	bool is_static;                 /* so the compiler may change its convention */
	bool has_floats;
};

/* main() calls f0, f1 and so on, once each. */
void generate_program(const char *path, uint64_t seed,
		      struct generated_call calls[GENERATED_FUNCTIONS]);
