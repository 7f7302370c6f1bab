#pragma once

#include "tests/lib/harness.h"

#define OWN FIXTURES "/translate"
#define RECORD "timeout -k 5 300 " PTTRACE " record --engine translate "

/* Runs @command alone and traced, and compares its output and status. Returns the traced run. */
struct outcome expect_same(const char *options, const char *command);

/* From pttrace.data. */
uint64_t calls_of(const char *function);
uint64_t gap_count(void);

void wait_for_file(const char *path);
