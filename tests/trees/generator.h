/* Writes programs that mix, at random, every kind of control flow in fixtures/cases/random.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The same seed gives the same C++ source. With @shares_yield, all coroutines wait at one place. */
void generate_program(const char *path, uint64_t seed, bool shares_yield);
