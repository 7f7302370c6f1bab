/* A program must see and do the same in the code cache as it does alone. */
#include "tests/translate/common.h"

#include <unistd.h>

static int build(void **state)
{
	if (enter_scratch(state))
		return -1;
	run_ok("gcc -O2 -D_GNU_SOURCE -pthread " OWN "/acts.c -o acts && "
	       "gcc -O2 -D_GNU_SOURCE -pthread -static " OWN "/acts.c -o static-acts && "
	       "gcc -O2 -D_GNU_SOURCE " FIXTURES "/emulate/mirror.c -o mirror && mkdir empty");
	return 0;
}

static void expect_traced(const char *act, uint64_t calls_after)
{
	for (int is_static = 0; is_static < 2; is_static++) {
		expect_same("", text("./%sacts %s", is_static ? "static-" : "", act));
		assert_int_equal(calls_of("after"), calls_after);
		assert_int_equal(gap_count(), 0);
	}
}

static void expect_untraced(const char *act, const char *reason)
{
	assert_contains(expect_same("", text("./acts %s", act)).err, reason);
	assert_true(calls_of("before") > 0);
	assert_contains(run_ok(PTTRACE " tree -D 1 | grep gap"), reason);
}

static void keeps_arguments_environment_and_descriptors(void **state)
{
	(void)state;
	expect_same("", "env -i Z=1 A=2 ./mirror '' 'a b' 7</dev/null");
	assert_int_equal(calls_of("was_traced"), 1);
	expect_same(
		"",
		"sh -c 'readlink /proc/$$/exe; grep -E \"^(Tracer|Sig[BI])\" /proc/self/status'");
}

static void follows_code_that_changes(void **state)
{
	(void)state;
	expect_traced("changing_code", 1);
	assert_int_equal(calls_of("call"), 410);
}

static void goes_on_when_the_cache_is_full(void **state)
{
	(void)state;
	expect_same("", "./acts much_code");
	assert_int_equal(calls_of("call"), 400040);
}

static void shows_handlers_the_programs_own_addresses(void **state)
{
	(void)state;
	expect_traced("faults", 1);
	expect_traced("signals", 1);
	expect_traced("alignment_check", 1);
}

static void follows_every_kind_of_child(void **state)
{
	(void)state;
	expect_traced("children", 3);
}

static void follows_into_namespaces_and_another_root(void **state)
{
	(void)state;
	if (geteuid())
		skip_because("namespaces need root");
	expect_traced("namespaces", 3);
}

static void keeps_the_trace_up_to_a_kill(void **state)
{
	(void)state;
	expect_same("", "./acts killed");
	assert_int_equal(calls_of("before"), 2);
	assert_int_equal(calls_of("kill"), 1);
}

static void lets_go_of_what_it_cannot_trace(void **state)
{
	(void)state;
	expect_untraced("seccomp", "seccomp filter");
	expect_untraced("gs", "%gs");
	expect_untraced("debugged", "being debugged");
	expect_untraced("invalid_instruction", "cannot be translated");
}

static void lets_go_of_programs_that_it_cannot_trace(void **state)
{
	(void)state;
	run_ok("echo 'char cs[32] __attribute__((section(\"__rseq_cs\"))) = { 1 }; "
	       "int main() { return 4; }' | gcc -x c - -o rseq");
	assert_contains(expect_same("", "./rseq").err, "restartable sequences");
	assert_int_equal(gap_count(), 1);
	run_ok("gcc -m32 -nostdlib -static " FIXTURES "/emulate/exit32.s -o exit32");
	assert_contains(expect_same("", "sh -c './exit32; echo $?'").err, "32-bit");
	assert_int_equal(gap_count(), 1);
	assert_contains(expect_same("", "sh -c 'ulimit -v 20000; exec ./acts plain'").err,
			"memory");
}

static void leaves_set_user_id_programs_their_privileges(void **state)
{
	const char *as_user = "setpriv --reuid 65534 --regid 65534 --clear-groups ./copy";
	struct outcome traced;

	(void)state;
	if (geteuid())
		skip_because("a set-user-ID program needs root to make");
	run_ok("cp /usr/bin/id setid && chmod 4755 setid && cp " PTTRACE " copy");
	traced = run("%s record --engine translate -o user.data -- ./setid -u", as_user);
	assert_string_equal(traced.out, "0\n");
	assert_contains(traced.err, "gains privileges");
	traced = run("%s record --engine translate -o user.data -- sh -c './setid -u'", as_user);
	assert_string_equal(traced.out, "0\n");
	assert_contains(traced.err, "gains privileges");
}

static void runs_sanitized_programs(void **state)
{
	(void)state;
	run_ok("clang -O1 -fsanitize=address " FIXTURES "/demo.c -o asan && "
	       "clang -O1 -fsanitize=thread " FIXTURES "/demo.c -o tsan");
	expect_same("", "./asan");
	assert_int_equal(calls_of("main"), 1);
	expect_same("", "./tsan");
	assert_int_equal(calls_of("main"), 1);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keeps_arguments_environment_and_descriptors),
		cmocka_unit_test(follows_code_that_changes),
		cmocka_unit_test(goes_on_when_the_cache_is_full),
		cmocka_unit_test(shows_handlers_the_programs_own_addresses),
		cmocka_unit_test(follows_every_kind_of_child),
		cmocka_unit_test(follows_into_namespaces_and_another_root),
		cmocka_unit_test(keeps_the_trace_up_to_a_kill),
		cmocka_unit_test(lets_go_of_what_it_cannot_trace),
		cmocka_unit_test(lets_go_of_programs_that_it_cannot_trace),
		cmocka_unit_test(leaves_set_user_id_programs_their_privileges),
		cmocka_unit_test(runs_sanitized_programs),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, build, leave_scratch);
}
