/* trace-cmd's files and text. tests/kernel/guest/capture-trace-cmd made the files. */
#include "support/vec.h"
#include "tests/kernel/common.h"

#include <stdlib.h>
#include <string.h>

#define FILES FIXTURES "/kernel/trace-cmd/"
#define ENTRY " prog-700 [001] ..... 52.000100: funcgraph_entry: "
#define WITH_CALLER " prog-700 [001] ..... 52.000100: fgraph_retaddr_entry: "
#define EXIT " prog-700 [001] ..... 52.000105: funcgraph_exit: "

static const char *tree_of(const char *lines)
{
	write_file("trace.txt", lines, strlen(lines));
	return bare_tree("trace.txt");
}

static void need_trace_cmd(void)
{
	if (run("command -v trace-cmd").status)
		skip_because("trace-cmd is not installed");
}

static void suffixes_and_callers_change_nothing(void **state)
{
	static const char *const forms[][4] = {
		{ ENTRY, "read() {", "lock(); (ret=0x0)", "} (ret=-22)" },
		{ ENTRY, "read() { (0)", "lock(); (1)", "} /* read */ (0)" },
		{ ENTRY, "read(fd=3, buf=0x10) { (0)", "lock(m=0x8); (1) (ret=0x1)",
		  "} /* read */ (0) (ret=0x20)" },
		{ WITH_CALLER, "read() /* <-ksys_read */ {", "lock(); /* <-read */ (ret=0x0)",
		  "} (ret=0x0)" },
		{ WITH_CALLER, "read() /* <-ksys_read */ { (0)",
		  "lock(); (1) /* <-read */ (ret=0x0)", "} (0)" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(forms); i++) {
		const char *const *form = forms[i];

		assert_string_equal(
			tree_of(text("%s    |  %s\n%s 0.400 us |    %s\n" EXIT "5.000 us |  %s\n",
				     form[0], form[1], form[0], form[2], form[3])),
			"read() {\n  lock();\n} /* read */\n");
		assert_int_equal(reported("trace.txt", "lock", "total_ns"), 400);
		assert_string_equal(run(PTTRACE " tree trace.txt").err, "");
	}
}

static void raw_fields_may_have_their_address(void **state)
{
	(void)state;
	assert_string_equal(
		tree_of(ENTRY
			"func= (0xffffffff81037742) depth=0\n"
			" prog-700 [001] ..... 52.000101: print: ip=tracing_mark_write (0xffffffff810e405e) buf=hello\n" EXIT
			"func= (0xffffffff81037742) depth=0 calltime=10 rettime=1398\n"),
		"0xffffffff81037742() {\n  /* marker: hello */\n} /* 0xffffffff81037742 */\n");
}

static void a_call_that_is_not_understood_is_a_gap(void **state)
{
	static const char *const traces[] = {
		ENTRY "|  read() {\n" ENTRY "0.400 us |    lock(); [new]\n" EXIT "5.000 us |  }\n",
		" 1)            |  read() {\n 1) 0.400 us |    lock(); [new]\n 1) 5.000 us |  }\n",
		" 1)  read() {\n 1)    lock() [new]\n 1)  }\n",
		ENTRY "func=read depth=0\n" ENTRY "func=lock\n" EXIT
		      "func=read depth=0 calltime=10 rettime=1398\n",
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(traces); i++) {
		assert_contains(tree_of(traces[i]),
				"read() {\n  /* gap: a line that is not understood");
		assert_contains(run(PTTRACE " tree trace.txt").err, "the first is line 2");
	}
	assert_lacks(tree_of("1) Notes on my trace\n 1) 1.000 us |  read();\n2) the end\n"), "gap");
}

/* Each call and marker with its duration and thread. Only some forms put 0x before an address. */
static const char *timed_tree(const char *path)
{
	return run_ok(PTTRACE
		      " tree -f duration,tid,task %s | sed 's|end: load.*||; s/0xffff/ffff/'",
		      path);
}

static void a_trace_dat_reads_as_trace_cmd_prints_it(void **state)
{
	static const char *const options[] = {
		"", "-l", "-R", "-R -l", "-t --ts-diff -O fgraph:depth -O fgraph:tailprint",
	};
	const char *tree = timed_tree(FILES "graph.dat");

	(void)state;
	assert_contains(tree, "/* begin: load */");
	need_trace_cmd();
	for (size_t i = 0; i < COUNT_OF(options); i++) {
		run_ok("trace-cmd report %s " FILES "graph.dat >report.txt", options[i]);
		assert_string_equal(timed_tree("report.txt"), tree);
		assert_string_equal(run(PTTRACE " tree report.txt").err, "");
	}
	assert_int_equal(count_of(tree, "()"), count_of(read_file("report.txt", NULL), "()"));
	run_ok("trace-cmd convert --file-version 6 -i " FILES
	       "graph.dat -o old.dat && gzip -k old.dat");
	assert_string_equal(timed_tree("old.dat"), tree);
	assert_string_equal(timed_tree("- <old.dat.gz"), tree);
}

static void other_events_are_counted_or_refused(void **state)
{
	struct outcome outcome = run(PTTRACE " tree " FILES "sched.dat");

	(void)state;
	assert_int_equal(outcome.status, 1);
	assert_contains(outcome.err, "neither function_graph events nor markers");
	assert_string_equal(bare_tree(FILES "instance.dat"), "/* marker: hello */\n");
	assert_true(value_of(run_ok(PTTRACE " info " FILES "instance.dat"),
			     "other events, not shown") > 0);
}

static void damage_gives_a_message(void **state)
{
	size_t size;
	const char *whole = read_file(FILES "graph.dat", &size);
	char *bytes = malloc(size);
	uint64_t seed = 1;

	(void)state;
	require(bytes);
	for (int i = 0; i < 60; i++) {
		struct outcome outcome;
		size_t at = 10 + random_below(&seed, size - 10);

		memcpy(bytes, whole, size);
		bytes[at] = (char)~bytes[at];
		write_file("bad.dat", bytes, i % 2 ? at : size);
		outcome = run(PTTRACE " report bad.dat");
		assert_in_range(outcome.status, i % 2, 1);
		if (outcome.status)
			assert_contains(outcome.err, "pttrace: bad.dat is ");
	}
	free(bytes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(suffixes_and_callers_change_nothing),
		cmocka_unit_test(raw_fields_may_have_their_address),
		cmocka_unit_test(a_call_that_is_not_understood_is_a_gap),
		cmocka_unit_test(a_trace_dat_reads_as_trace_cmd_prints_it),
		cmocka_unit_test(other_events_are_counted_or_refused),
		cmocka_unit_test(damage_gives_a_message),
	};

	return run_in_scratch(tests);
}
