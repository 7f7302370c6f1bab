/* What all tests share. Strings returned here last until the test program ends. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define PTTRACE BUILD_DIR "/pttrace"
#define FIXTURES SOURCE_DIR "/fixtures"

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

struct outcome {
	int status; /* as the shell gives it */
	const char *out, *err;
};

/* Group set-up and teardown: the tests run in a new folder that any user can write to, with HOME
 * set to it, so that the real build-id cache stays as it is. */
int enter_scratch(void **state);
int leave_scratch(void **state);

/* A skip in the group's set-up skips all its tests. */
CMFixtureFunction allowing_skips(CMFixtureFunction set_up);

#undef cmocka_run_group_tests
#define cmocka_run_group_tests(tests, set_up, tear_down)                                           \
	cmocka_run_group_tests_name(#tests, tests, allowing_skips(set_up), tear_down)

#define run_in_scratch(tests) cmocka_run_group_tests(tests, enter_scratch, leave_scratch)

const char *text(const char *format, ...) PRINTF_LIKE;

/* Runs a shell command with empty input. */
struct outcome run(const char *format, ...) PRINTF_LIKE;

/* The same, but fails the test unless the status is 0. Returns the output. */
const char *run_ok(const char *format, ...) PRINTF_LIKE;

/* The contents get a NUL after them. @size may be NULL. */
char *read_file(const char *path, size_t *size);
void write_file(const char *path, const void *bytes, size_t size);

size_t count_of(const char *haystack, const char *needle);

/* The number after "@key: " at the start of a line, as `info` prints it. */
uint64_t value_of(const char *lines, const char *key);

/* A seeded generator; @state is the seed at first. Returns a number below @bound. */
uint64_t random_below(uint64_t *state, uint64_t bound);

/* Ends the test, and tells the analyzer so, which cmocka's own macro does not. */
_Noreturn void give_up(const char *format, ...) PRINTF_LIKE;
_Noreturn void skip_because(const char *reason);

/* Skips the test where the emulate engine does not work. run() does so by itself for a command
 * that names it. */
void need_emulator(void);

#define require(condition)                                                                         \
	((condition) ? (void)0 : give_up("%s:%d: %s", __FILE__, __LINE__, #condition))

void check_contains(const char *haystack, const char *needle, bool wanted, const char *file,
		    int line);

#define assert_contains(haystack, needle) check_contains(haystack, needle, true, __FILE__, __LINE__)
#define assert_lacks(haystack, needle) check_contains(haystack, needle, false, __FILE__, __LINE__)

/* A test that gets an engine's name as its state. clang-format's versions disagree on such macros.
 */
/* clang-format off */
#define WITH_ENGINE(engine, test) { engine " " #test, test, .initial_state = (engine) }
/* clang-format on */
