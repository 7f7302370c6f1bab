#pragma once

#include "tests/lib/harness.h"

#define EMULATE PTTRACE " record --engine emulate"

/* Defines `await CONDITION` for a shell command: it waits for half a minute at most. */
#define AWAIT                                                                                      \
	"await() { n=0; until eval \"$1\"; do [ $((n += 1)) -lt 3000 ] || exit 99; sleep 0.01; done; }; "

/* Group set-up: builds fixtures/record/busy.c as ./busy. */
int prepare_busy(void **state);

/* Test set-up: removes the recordings, and the files that ./busy makes or looks for. */
int tidy_up(void **state);

#define tidy_test(name) cmocka_unit_test_setup(name, tidy_up)

void need_root(void);
void need_perf_events(void);
