#include "tests/views/parse.h"
#include "tests/views/script.h"

#include "support/vec.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const char *on_terminal(int rows, int columns, const char *arguments)
{
	return run_ok("env NO_COLOR=1 TERM=xterm SHELL=/bin/sh PAGER='echo PAGED' script -qec "
		      "'stty rows %d cols %d; %s %s' /dev/null | tr -d '\\r'",
		      rows, columns, PTTRACE, arguments);
}

/* The lines from a heading to the next. */
static const char *section(const char *summary, const char *heading)
{
	const char *start = strstr(summary, text("\n%s", heading)), *end;

	if (!start)
		give_up("there is no '%s' in:\n%s", heading, summary);
	for (end = start + 1; (end = strchr(end + 1, '\n')) && end[1] == ' ';)
		;
	return text("%.*s\n", (int)(end - start), start);
}

static void record_server(void)
{
	struct script *script = script_new("pttrace.data");

	script_fact(script, "command line", "./prog -v");
	script_fact(script, "exit", "status 3");
	script_play(script, "main{ serve{");
	for (int i = 0; i < 1000; i++) {
		script_play(script, "handle{ parse{ 3000");
		if (i == 100)
			script_preempted(script, 50000000);
		script_play(script, "} 1000");
		if (i == 700) {
			script_play(script, "rotate{ flush{");
			script_off_cpu(script, 8000000);
			script_play(script, "} }");
		}
		script_play(script, "}");
	}
	script_play(script, "} }");
	script_end(script);
}

static void waiting_and_outliers_are_told_from_work(void **state)
{
	(void)state;
	record_server();
	assert_string_equal(view("summary"),
			    "./prog -v: exited with status 3 after 62.0 ms\n"
			    "2004 calls in 1 thread\n"
			    "engine: ftrace\n"
			    "\n"
			    "Hot paths (time on the CPU, share, calls)\n"
			    "  4.00 ms 100%          1  main > serve\n"
			    "  4.00 ms 100%       1000    handle\n"
			    "  3.00 ms  75%       1000      parse\n"
			    "\n"
			    "Most self time\n"
			    "  3.00 ms  75%       1000  parse  prog\n"
			    "  1.00 ms  25%       1000  handle  prog\n"
			    "\n"
			    "Waiting (and 50.0 ms for a free CPU)\n"
			    "  8.00 ms               1  main > serve > handle > rotate > flush\n"
			    "\n"
			    "Outliers\n"
			    "  8.00 ms  handle, usually 4.02 us (1000 calls)\n"
			    "             in rotate (1 call) > flush\n"
			    "\n"
			    "Next\n"
			    "  pttrace slowest -n 3 -F handle  # inside the outlier\n"
			    "  pttrace graph --callers parse  # who calls it\n"
			    "  pttrace tui  # browse every call\n");
}

static void the_commands_are_ready_to_paste(void **state)
{
	static const char name[] = "it's (*a) $b[0]; c";
	struct script *script = script_new("my run.data");

	(void)state;
	script_play(script, "main{ noise{ 1 }");
	for (int i = 0; i < 100; i++)
		script_call(script, name, i == 50 ? 90000000 : 1000);
	script_play(script, "}");
	script_end(script);
	view("summary 'my run.data' -N 'noi*' -r 0~1s | grep '^  pttrace [sg]' >commands");
	assert_int_equal(count_of(read_file("commands", NULL), " -N 'noi*' -r 0s~1s"), 2);
	assert_contains(run_ok("PATH=" BUILD_DIR ":$PATH sh -e commands"),
			text("1. %s: 90.0 ms", name));
}

static void recursion_takes_one_line(void **state)
{
	struct script *script = script_new("pttrace.data");

	(void)state;
	script_play(script, "main{");
	for (int i = 0; i < 500; i++)
		script_play(script, "down{ 100");
	script_play(script, "bottom{ 50000 }");
	script_end(script);
	assert_contains(section(view("summary"), "Hot paths"),
			")\n   100 us 100%          1  main > down\n"
			"  50.0 us  50%          1    down (499 deep) > bottom\n");
}

static void record_everything_at_once(void)
{
	struct script *script = script_new("pttrace.data");

	for (int thread = 0; thread < 12; thread++) {
		script_thread(script, 100 + thread / 2, 100 + thread, "worker");
		for (int depth = 0; depth < 40; depth++)
			script_enter(script,
				     text("a_long_namespace::with_a_class::level_%d_of_%d", depth,
					  thread),
				     0);
		for (int i = 0; i < 40; i++)
			script_play(script,
				    text("job%d{ step{ %d } }", thread, i ? 1000 : 9000000));
		script_off_cpu(script, 5000000);
		script_gap(script, "trace overflow", 1000);
		script_crash(script, SIGABRT, 0, 0);
	}
	script_end(script);
}

static void it_fits_the_screen(void **state)
{
	static const int sizes[][2] = { { 24, 80 }, { 30, 100 }, { 50, 200 } };

	(void)state;
	record_everything_at_once();
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		const char *screen = on_terminal(sizes[i][0], sizes[i][1], "summary");

		assert_in_range(count_of(screen, "\n"), 18, sizes[i][0] - 2);
		for (const char *line = screen; *line; line = strchr(line, '\n') + 1)
			assert_in_range(strcspn(line, "\n"), 0, sizes[i][1]);
		assert_contains(screen, "crash: SIGABRT\n");
		assert_contains(screen, "12 threads of 6 processes");
		assert_contains(screen, "\nGaps: 12, ");
		assert_contains(screen, "pttrace tree --last 20");
		assert_contains(section(screen, "Outliers"), "9.00 ms  job");
		assert_contains(section(screen, "Hot paths"), "%");
	}
}

static void a_long_tree_gives_way_to_it_on_a_terminal(void **state)
{
	const char *screen;

	(void)state;
	run_ok("cc -O0 -g -o naps " FIXTURES "/views/naps.c");
	screen = on_terminal(40, 100, "-- ./naps 1; true");
	assert_contains(screen, "fib calls: ");
	assert_contains(screen, "./naps 1: exited with status 3");
	assert_lacks(screen, "PAGED");
	screen = on_terminal(40, 100, "-N fib -- ./naps 1; true");
	assert_contains(screen, "nap() {");
	assert_lacks(screen, "PAGED");
	assert_contains(on_terminal(40, 100, "--srcline -- ./naps 1; true"), "PAGED");
	assert_contains(try_view("-- ./naps 1").out, "fib() {");
}

static void stripped_code_is_pointed_out(void **state)
{
	(void)state;
	run_ok("cc -O0 -s -o stripped " FIXTURES "/views/naps.c");
	try_view("record -- ./stripped");
	assert_contains(view("summary"), "No symbols for parts of stripped\n  Install the debug");
}

static void check_planted(const char *build, const char *quadratic, const char *rare)
{
	const char *summary;

	if (run("command -v %.*s", (int)strcspn(build, " "), build).status)
		skip_because("a compiler is not installed");
	run_ok("%s", build);
	view("record -- ./planted");
	summary = view("summary");
	assert_contains(section(summary, "Hot paths"), quadratic);
	assert_contains(section(summary, "Outliers"), rare);
}

static void it_names_the_faults_planted_in_cpp(void **state)
{
	(void)state;
	check_planted("g++ -O2 -o planted " FIXTURES "/views/planted.cpp", "remove_duplicates",
		      "reload_config (1 call)");
}

static void it_names_the_faults_planted_in_rust(void **state)
{
	(void)state;
	check_planted("rustc -O -o planted " FIXTURES "/views/planted.rs", "remove_duplicates",
		      "reload_config (1 call)");
}

static void it_names_the_faults_planted_in_go(void **state)
{
	(void)state;
	check_planted("go build -o planted " FIXTURES "/views/planted.go", "removeDuplicates",
		      "reloadConfig (1 call)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(waiting_and_outliers_are_told_from_work),
		cmocka_unit_test(the_commands_are_ready_to_paste),
		cmocka_unit_test(recursion_takes_one_line),
		cmocka_unit_test(it_fits_the_screen),
		cmocka_unit_test(a_long_tree_gives_way_to_it_on_a_terminal),
		cmocka_unit_test(stripped_code_is_pointed_out),
		cmocka_unit_test(it_names_the_faults_planted_in_cpp),
		cmocka_unit_test(it_names_the_faults_planted_in_rust),
		cmocka_unit_test(it_names_the_faults_planted_in_go),
	};

	/* rustup's compiler is found through the real home, which the tests replace. */
	setenv("RUSTUP_HOME", text("%s/.rustup", getenv("HOME")), false);
	return run_in_scratch(tests);
}
