/* For tests that record on the kernel's own PT driver, under scripts/guest with GUEST_PT. */
#pragma once

#include "tests/pmu/rounds.h"

#define DATA "pttrace.data"

/* Group set-up: copies pttrace and the fixtures into the scratch folder, where any user can run
 * them. ./actor is static; ./moving and ./moving-lld are PIEs; ./loader has no t_round of its own,
 * and can load ./libround.so. */
int enter_guest(void **state);
int leave_guest(void **state);

/* A test's state says who runs the commands below. */
extern const char as_root[], as_user[], without_ipc_lock[];
int become(void **state);

/* clang-format off */
#define test_as(who, test) { #test " " #who, test, become, NULL, (void *)(who) }
/* clang-format on */
#define root_test(test) test_as(as_root, test)
#define everyones_test(test)                                                                       \
	test_as(as_root, test), test_as(as_user, test), test_as(without_ipc_lock, test)

/* Runs the tests whose names match argv[1], or all. */
#define run_in_guest(tests, argc, argv)                                                            \
	(cmocka_set_test_filter((argc) > 1 ? (argv)[1] : NULL),                                    \
	 cmocka_run_group_tests(tests, enter_guest, leave_guest))

/* Runs a shell script. */
struct outcome run_script(const char *script);

/* Records into DATA, and returns the recorder's messages. @arguments end with the program. */
const char *record(const char *arguments);

/* The same with -p, from when the @program says the word "wait". */
const char *attach(const char *options, const char *program);
struct outcome run_attached(const char *options, const char *program);

bool has_capability(const char *name);
