/* Writes programs that mix, at random, every kind of control flow in fixtures/cases/random.h. */
#pragma once

#include <stdint.h>

/* The same seed gives the same C++ source. */
void generate_program(const char *path, uint64_t seed);
