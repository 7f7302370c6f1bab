/* The code that the pt engine shares, on this machine's own kernel with software events. */
#include "tests/record/common.h"

#include <stdlib.h>
#include <string.h>

#define NATIVE PTTRACE " record --engine none"

static const char *perf_listing(void)
{
	return run_ok(
		"perf script -i pttrace.data --show-task-events --show-mmap-events --show-switch-events");
}

static void threads_and_children_are_followed(void **state)
{
	const char *listing;

	(void)state;
	need_perf_events();
	run_ok(NATIVE " -- sh -c './work 8 10; ./work 3 10; true'");
	listing = perf_listing();
	assert_int_equal(count_of(listing, "PERF_RECORD_COMM exec: sh:"), 1);
	assert_int_equal(count_of(listing, "PERF_RECORD_COMM exec: work:"), 2);
	assert_int_equal(count_of(listing, "PERF_RECORD_FORK"), 13);
	assert_int_equal(count_of(listing, "PERF_RECORD_EXIT"), 14);
	assert_true(count_of(listing, "PERF_RECORD_SWITCH IN") >= 13);
	assert_int_equal(
		count_of(listing,
			 text("<%.40s>", run_ok("readelf -n work | sed -n 's/.*Build ID: //p'"))),
		2);
	assert_lacks(listing, " pttrace ");
}

static void the_vdso_is_saved(void **state)
{
	(void)state;
	need_perf_events();
	run_ok(NATIVE " -- true");
	assert_contains(
		run_ok("nm -D .debug/.build-id/$(perf buildid-list -i pttrace.data | sed -n 's|^\\(..\\)\\(.*\\) .vdso.|\\1/\\2|p')/vdso"),
		"__vdso_clock_gettime");
}

static void attaching_finds_what_is_there(void **state)
{
	const char *listing;

	(void)state;
	need_perf_events();
	/* The program's file is gone by then, and the id is that of a thread. */
	run_ok(AWAIT
	       "cp work gone; ./gone 4 0 wait >ready & await '[ -s ready ]'; rm gone; rm -rf .debug; " NATIVE
	       " --duration 10ms -p $(ls /proc/$!/task | tail -1); kill $!");
	listing = run_ok("perf script -i pttrace.data -D");
	assert_int_equal(count_of(listing, "PERF_RECORD_COMM: gone:"), 5);
	assert_contains(listing, "/libc.so.6\n");
	assert_contains(listing, "/gone\n");
	run_ok("cmp work $(find .debug -path '*gone*' -name elf | tr ' ' '?')");
}

static void attaching_ends_with_ctrl_c_or_the_process(void **state)
{
	(void)state;
	need_perf_events();
	run_ok(AWAIT
	       "./busy until & server=$!; await '[ -e running ]'; " NATIVE
	       " -p $server & await 'grep -aq busy pttrace.data'; "
	       "kill -INT $!; wait $! || exit 1; mv pttrace.data first; " NATIVE
	       " -p $server & await '[ -e pttrace.data ]'; touch stop; wait $server && wait $!");
	assert_lacks(run_ok(PTTRACE " info first 2>&1"), "cut short");
	assert_contains(perf_listing(), "PERF_RECORD_EXIT");
}

static void the_self_test_passes(void **state)
{
	struct outcome outcome = run("TMPDIR=. " PTTRACE " doctor --self-test");

	(void)state;
	assert_lacks(outcome.out, "FAILED");
	assert_int_equal(outcome.status, 0);
	assert_string_equal(run("ls -d pttrace-*").out, "");
	need_emulator();
	assert_contains(outcome.out, "emulate  works\n         whole run  ok\n");
}

static void the_self_test_can_fail(void **state)
{
	struct outcome outcome = run(
		"mkdir bin; cp " PTTRACE " " BUILD_DIR
		"/pttrace-qemu.so bin; cp busy bin/pttrace-self-test; TMPDIR=bin bin/pttrace doctor --self-test");

	(void)state;
	assert_int_equal(outcome.status, 1);
	assert_contains(outcome.out, "whole run  FAILED: test_worker has 0 calls instead of 4");
	assert_contains(outcome.out, "python   no: pttrace-python.so is missing");
}

static int prepare(void **state)
{
	return prepare_busy(state) || run("cc -pthread -o work " FIXTURES "/record/work.c").status;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		tidy_test(threads_and_children_are_followed),
		tidy_test(the_vdso_is_saved),
		tidy_test(attaching_finds_what_is_there),
		tidy_test(attaching_ends_with_ctrl_c_or_the_process),
		tidy_test(the_self_test_passes),
		tidy_test(the_self_test_can_fail),
	};

	return cmocka_run_group_tests(tests, prepare, leave_scratch);
}
