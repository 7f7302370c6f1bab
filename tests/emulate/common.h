/* What the tests of the emulate engine share. */
#pragma once

#include "tests/lib/harness.h"

#define RECORD "timeout -k 5 200 " PTTRACE " record --engine emulate "

/* Enters the scratch folder, and builds there the programs of fixtures/emulate. */
int build_programs(void **state);

#define run_with_programs(tests) cmocka_run_group_tests(tests, build_programs, leave_scratch)

/* Of pttrace.data, as `report` and `info` give them. */
uint64_t calls_of(const char *function);
uint64_t fact(const char *key);
