/* The calls of the self-test's program: each of its threads runs test_worker, which calls
 * test_step, which calls test_leaf twice. The main thread then calls test_last. */
#pragma once

#define SELF_TEST_PROGRAM "pttrace-self-test"
#define SELF_TEST_THREADS 4
#define SELF_TEST_STEPS 200

/* With an argument, it writes a byte and then takes steps for this many seconds at most. */
#define SELF_TEST_SERVES 60
