/* Code, threads and stacks that move in ways which the program's own probes do not show. */
#include "support/vec.h"
#include "tests/uprobe/common.h"

#include <string.h>

static struct outcome record_copies(const char *how)
{
	struct outcome traced;

	need_probes();
	run_ok("[ -e copies ] || gcc -O1 -pthread " OWN "/copies.c -o copies");
	traced = run("timeout -k 1 100 " RECORD "-- ./copies %s", how);
	assert_string_equal(traced.out, run_ok("./copies %s", how));
	assert_int_equal(traced.status, 0);
	return traced;
}

static void code_moved_to_huge_pages_is_traced(void **state)
{
	static const char *const ways[] = { "moved", "fixed", "threads" };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(ways); i++) {
		assert_contains(record_copies(ways[i]).err, "mapped again");
		assert_int_equal(calls_of("leaf"), strcmp(ways[i], "threads") ? 100 : 400);
		assert_int_equal(gap_count(), 0);
	}
}

static void other_copies_do_no_harm(void **state)
{
	(void)state;
	assert_contains(record_copies("writable").err, "goes on untraced: it runs a copy");
	assert_true(gap_count() > 0);
	record_copies("elsewhere");
	assert_contains(record_copies("trap").out, "signal 5");
}

static void a_copy_outlasts_the_recording(void **state)
{
	struct job job;

	(void)state;
	record_copies("moved");
	job = start_job(RECORD "--duration 1s -- ./copies late >out 2>said");
	await("[ -e moved ] && grep -q 'recording stopped' said");
	assert_int_equal(finish_job(job), 0);
	assert_string_equal(read_file("out", NULL), "14950\n");
}

static void shadow_stacks_get_no_probes(void **state)
{
	static const char tunable[] = "GLIBC_TUNABLES=glibc.cpu.hwcaps=SHSTK";
	struct outcome outcome;

	(void)state;
	need_probes();
	build_fixture("acts");
	outcome = run("%s " RECORD "-- ./acts fib 2", tunable);
	assert_int_equal(outcome.status, 125);
	assert_contains(outcome.err, "shadow stack");
	outcome = run(RECORD "-- env %s ./acts fib 2", tunable);
	assert_int_equal(outcome.status, 0);
	assert_contains(outcome.err, "goes on untraced: it uses a shadow stack");
	assert_int_equal(calls_of("fib"), 0);
	run_ok("GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK " RECORD "-- ./acts fib 2");
}

static void an_exec_from_a_second_thread_is_followed(void **state)
{
	(void)state;
	need_probes();
	build_fixture("acts");
	run_ok("gcc -D_GNU_SOURCE -pthread " FIXTURES "/emulate/starter.c -o starter");
	run_ok(RECORD "-- ./starter thread ./starter thread ./acts fib 5");
	assert_int_equal(calls_of("main"), 3);
	assert_int_equal(calls_of("fib"), 15);
	assert_int_equal(gap_count(), 0);
}

static void unwinding_can_end_in_a_library(void **state)
{
	(void)state;
	need_probes();
	run_ok("g++ -DLIBRARY -shared -fPIC -Wl,-z,notext " OWN
	       "/unwinds.cpp -o libunwinds.so && g++ " OWN
	       "/unwinds.cpp ./libunwinds.so -o unwinds && " RECORD "-- env ./unwinds");
	assert_string_equal(tree_of("main"), "main() {\n"
					     "  run_all() {\n"
					     "    jumps() {\n"
					     "      fail(); /* unwound */\n"
					     "    } /* jumps: unwound */\n"
					     "    next();\n"
					     "  } /* run_all */\n"
					     "  run_all() {\n"
					     "    throws() {\n"
					     "      fail(); /* unwound */\n"
					     "    } /* throws: unwound */\n"
					     "    next();\n"
					     "  } /* run_all */\n"
					     "} /* main */\n");
}

static void a_tail_call_has_its_site(void **state)
{
	(void)state;
	need_probes();
	run_ok("printf '#define F __attribute__((noipa)) int\\nF g(int x) { return x + 1; }\\nF f(int x) { return g(x * 2); }\\n"
	       "int main(void) { return f(1) - 3; }' >tail.c && gcc -g -O2 tail.c -o tail && " RECORD
	       "-- ./tail");
	assert_contains(run_ok(PTTRACE " tree --srcline | grep ' g()'"), "tail.c:3");
}

static void with_musl_a_call_into_a_library_is_one_call(void **state)
{
	(void)state;
	need_probes();
	if (run("command -v musl-gcc").status)
		skip_because("musl-gcc is not installed");
	run_ok("echo 'int own(void) { return 0; }' | musl-gcc -shared -fPIC -xc - -o libown.so && "
	       "echo 'int own(void); int main(void) { return own(); }' | musl-gcc -xc - -xnone ./libown.so -o musl && " RECORD
	       "-- ./musl");
	assert_string_equal(tree_of("main"), "main() {\n  own();\n} /* main */\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(code_moved_to_huge_pages_is_traced),
		cmocka_unit_test(other_copies_do_no_harm),
		cmocka_unit_test(a_copy_outlasts_the_recording),
		cmocka_unit_test(shadow_stacks_get_no_probes),
		cmocka_unit_test(an_exec_from_a_second_thread_is_followed),
		cmocka_unit_test(unwinding_can_end_in_a_library),
		cmocka_unit_test(a_tail_call_has_its_site),
		cmocka_unit_test(with_musl_a_call_into_a_library_is_one_call),
	};

	return run_in_scratch(tests);
}
