/* What is particular to probes in a tree. tests/trees has what both engines must show. */
#include "tests/uprobe/common.h"

#include <stdio.h>
#include <unistd.h>

static void auto_picks_probes_for_attaching_with_only(void **state)
{
	(void)state;
	need_probes();
	if (!access("/sys/bus/event_source/devices/intel_pt", F_OK))
		skip_because("this machine has Intel PT, which goes first");
	build_fixture("acts");
	assert_contains(run_ok(PTTRACE " -- ./acts fib 2"), "engine: translate");
	run_ok("./acts fib 55 & until [ /proc/$!/exe -ef acts ]; do :; done; " PTTRACE
	       " record -p $! --only main --duration 1ms; s=$?; kill $!; exit $s");
	assert_contains(run_ok(PTTRACE " info"), "engine: ftrace");
	run_ok("cp " PTTRACE " .");
	assert_contains(run("setpriv --reuid 65534 --regid 65534 --clear-groups "
			    "./pttrace record --engine ftrace -o other.data -- ./acts fib 2")
				.err,
			"probes need root");
}

static void loses_no_call_and_names_what_costs(void **state)
{
	(void)state;
	assert_contains(record_act("", "fib 26").err, "--skip 'fib'");
	assert_int_equal(calls_of("fib"), 392835);
	assert_int_equal(gap_count(), 0);

	assert_lacks(record_act("--skip 'fi?' --skip printf", "fib 26").err, "--skip");
	assert_int_equal(calls_of("fib") + calls_of("printf"), 0);
	assert_int_equal(calls_of("act_fib"), 1);
}

static void dropped_hits_are_a_gap(void **state)
{
	(void)state;
	assert_contains(record_act("-m 8K", "flood").err, "dropped");
	assert_true(gap_count() > 0);
	assert_int_equal(calls_of("leaf"), 1);
}

static void overlapping_children_keep_their_probes(void **state)
{
	(void)state;
	record_act("", "children");
	assert_int_equal(calls_of("leaf"), 16 * 10 + 8 * 120);
}

static void shows_calls_that_end_in_a_library(void **state)
{
	(void)state;
	record_act("", "tails");
	assert_string_equal(tree_of("act_tails"), "act_tails() { /* tail call */\n"
						  "  sort() {\n"
						  "    qsort() { /* tail call */\n"
						  "      compare() {\n"
						  "        strcmp(); /* tail call, uncertain */\n"
						  "      } /* compare: uncertain */\n"
						  "      compare() {\n"
						  "        strcmp(); /* tail call, uncertain */\n"
						  "      } /* compare: uncertain */\n"
						  "    } /* qsort */\n"
						  "  } /* sort */\n"
						  "  leaf();\n"
						  "  apply() {\n"
						  "    atol();\n"
						  "  } /* apply */\n"
						  "} /* act_tails */\n");
}

static void only_takes_functions_and_imports(void **state)
{
	(void)state;
	record_act("--only 'sor?' --only leaf", "tails");
	assert_string_equal(tree_of("'*'"), "sort() {\n"
					    "  qsort(); /* tail call */\n"
					    "} /* sort */\n"
					    "leaf();\n");
	record_act("--only usleep", "ignore");
	assert_contains(run_ok(PTTRACE " tree --all"), "usleep();");
	assert_contains(record_act("--only laef", "tails").err, "did you mean leaf");
}

static void an_instruction_that_is_retried_is_one_call(void **state)
{
	(void)state;
	record_act("", "retry");
	assert_string_equal(tree_of("load"), "load() {\n"
					     "  unprotect() { /* signal */\n"
					     "    mprotect();\n"
					     "  } /* unprotect */\n"
					     "} /* load */\n"
					     "load();\n");
}

static void follows_exec_from_a_thread(void **state)
{
	(void)state;
	assert_string_equal(record_act("", "exec").out, "2\n");
	assert_int_equal(calls_of("fib"), 5);
	assert_int_equal(gap_count(), 0);
}

static void probes_a_stripped_program_in_a_path_with_spaces(void **state)
{
	(void)state;
	need_probes();
	build_fixture("acts");
	/* With a build-id, the symbols would be found in the cache. */
	run_ok("strip -R .note.gnu.build-id acts -o 'no names' && " RECORD
	       "-- './no names' fib 10");
	assert_int_equal(
		calls_of(run_ok("nm acts | sed -n 's/^0*\\(.*\\) t fib$/no names+0x\\1/p' | "
				"tr -d '\\n'")),
		177);
}

/* Each function takes two probes. */
static void write_many(int functions)
{
	FILE *source = fopen("many.s", "w");

	require(source);
	for (int i = 0; i < functions; i++)
		fprintf(source, ".type f%d,@function; f%d: incl (%%rdi); ret; .size f%d,.-f%d\n", i,
			i, i, i);
	fputs(".globl main; .type main,@function; main: push $0; mov %rsp,%rdi; call f7; pop %rax\n"
	      "dec %eax; ret; .size main,.-main; .section .note.GNU-stack,\"\",@progbits\n",
	      source);
	require(!fclose(source));
}

static void loses_nothing_while_a_library_is_probed(void **state)
{
	(void)state;
	write_many(3000);
	run_ok("gcc -shared many.s -o many.so");
	record_act("", "load ./many.so");
	assert_int_equal(calls_of("fib"), 242785);
	assert_int_equal(gap_count(), 0);
}

static void refuses_a_program_with_too_many_probes(void **state)
{
	struct outcome outcome;

	(void)state;
	need_probes();
	write_many(16000);
	outcome = run("gcc many.s -o many && " RECORD "-- ./many");
	assert_int_equal(outcome.status, 125);
	assert_contains(outcome.err, "--only");
	assert_contains(outcome.err, "another engine");

	run_ok(RECORD "--only f7 -- ./many");
	assert_int_equal(calls_of("f7"), 1);
	assert_contains(run(RECORD "-- env ./many").err, "30000 probes");
	assert_contains(run_ok(PTTRACE " tree"), "gap: program not probed");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(auto_picks_probes_for_attaching_with_only),
		cmocka_unit_test(loses_no_call_and_names_what_costs),
		cmocka_unit_test(dropped_hits_are_a_gap),
		cmocka_unit_test(overlapping_children_keep_their_probes),
		cmocka_unit_test(shows_calls_that_end_in_a_library),
		cmocka_unit_test(only_takes_functions_and_imports),
		cmocka_unit_test(an_instruction_that_is_retried_is_one_call),
		cmocka_unit_test(follows_exec_from_a_thread),
		cmocka_unit_test(probes_a_stripped_program_in_a_path_with_spaces),
		cmocka_unit_test(loses_nothing_while_a_library_is_probed),
		cmocka_unit_test(refuses_a_program_with_too_many_probes),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return run_in_scratch(tests);
}
