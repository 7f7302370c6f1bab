/* The terminal browser, in a tmux server of its own. */
#include "tests/views/parse.h"
#include "tests/views/script.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TMUX "tmux -u -S socket -f /dev/null "
#define PATIENCE 1000 /* looks at the screen */

/* A hangup also sends SIGCONT, which can make LeakSanitizer spin for good. */
static int stop_tmux(void **state)
{
	(void)state;
	run("pane=$(" TMUX "display -p '#{pane_pid}') && kill -KILL -$pane; " TMUX
	    "kill-server; rm -f socket");
	return 0;
}

/* Returns the screen once it shows @wanted, with no work left, and is no longer being drawn. */
static const char *see(const char *wanted)
{
	const char *screen = "";

	for (int i = 0; i < PATIENCE; i++) {
		const char *before = screen;

		screen = run_ok(TMUX "capture-pane -p");
		if (!strcmp(screen, before) && strstr(screen, wanted) &&
		    !strstr(screen, "Decoding...") && !strstr(screen, "reading: "))
			return screen;
		usleep(20000);
	}
	give_up("the screen does not show '%s':\n%s", wanted, screen);
}

static void launch(const char *before, const char *arguments)
{
	const char *commands = text("trap : INT; %s " PTTRACE " tui %s; echo status $?; read line",
				    before, arguments);

	if (run("command -v tmux").status)
		skip_because("tmux is not installed");
	write_file("commands", commands, strlen(commands));
	run_ok("LC_ALL=C.UTF-8 " TMUX "new-session -d -x 100 -y 30 sh commands");
	run_ok("for i in $(seq %d); do " TMUX
	       "capture-pane -p | grep -q 'q quit' && break; sleep 0.02; done",
	       PATIENCE);
}

static void start(const char *before, const char *arguments)
{
	launch(before, arguments);
	see("q quit");
}

static const char *press(const char *keys, const char *wanted)
{
	run_ok(TMUX "send-keys -- %s", keys);
	return see(wanted);
}

static void record_server(void)
{
	struct script *script = script_new("pttrace.data");

	script_play(script, "main{ init{ parse{ 50 } } serve{");
	for (int i = 0; i < 100000; i++)
		script_play(script, i == 77777 ? "handle{ parse{ 10 } rotate{ flush{ 80000000 } } }"
					       : "handle{ parse{ 10 } lookup{ 2000 } }");
	script_play(script, "} }");
	script_thread(script, 4242, 4243, "logger");
	script_play(script, "drain{ write_out{ 700 } }");
	script_end(script);
}

static void the_graph_opens_at_the_hottest_path(void **state)
{
	const char *screen;

	(void)state;
	record_server();
	start("", "");
	screen = see("lookup");
	assert_contains(screen, "100000      - handle\n");
	assert_contains(screen, "1        + rotate\n");
	assert_contains(screen, "1    + init\n");
	assert_lacks(screen, "flush");
	press("l l l n", "prog: main > serve > handle > rotate\n");
	press("Enter", "flush");
	assert_lacks(press("C", "+ main"), "serve");
	press("E", "write_out");
	press("C / FLUSH Enter", "prog: main > serve > handle > rotate > flush\n");
	press("/ absent Enter", "No function here has 'absent'");
	press("q", "status 0");
}

static void each_screen_leads_to_the_very_call(void **state)
{
	static const char call[] = "0.156331820s  80.000 ms      - handle();\n";

	(void)state;
	record_server();
	start("", "");
	assert_contains(press("l l T", call), " in main > serve\n");
	assert_contains(press("l l", " in main > serve > handle > rotate\n"), "flush();");
	assert_contains(press("BSpace R", "1 of 10: lookup"), "*SELF");
	press("s s s", "Report by max");
	assert_contains(press("/ handle Enter Enter", "Details of handle"), "99999  ####");
	press("Enter", call);
	assert_contains(press("R / parse Enter g", "Callers of parse"), "100000    - <- handle\n");
	press("/ init Enter T", " in main > init\n");
	press("I", "in rotate (1 call) > flush");
	press("?", "Folding and sorting");
}

static void its_commands_show_the_same(void **state)
{
	(void)state;
	record_server();
	start("", "-N lookup");
	press("/ rotate Enter T y", "pttrace tree -N lookup -r ");
	press("g y", "pttrace graph -N lookup --callers rotate");
	press("q", "status 0");
	run_ok(TMUX "capture-pane -p | grep ^pttrace >printed");
	assert_contains(run_ok("PATH=" BUILD_DIR ":$PATH sh -e printed"),
			"80.000 ms [  4242] |         flush();\n");
	assert_int_equal(count_of(read_file("printed", NULL), "\n"), 2);
}

static void filters_and_threads_read_it_again(void **state)
{
	(void)state;
	record_server();
	start("", "");
	assert_lacks(press("l H", "Graph | -H serve"), "- serve");
	assert_lacks(press("f '-t 1ms' Enter", "Graph | -H serve -t 1ms"), "lookup");
	press("f '-t 5' Enter", "-t takes a time with a unit");
	press("f --bogus Enter", "unrecognized option '--bogus'");
	press("f C-u Enter", "Graph | engine");
	press("t", "logger");
	assert_lacks(press("End Enter", "Graph | --tid 4243"), "main");
	press("t Down T", "Calls of thread 4243 (logger)");
	press("t Home Enter", "- main");
	press("f '-F absent' Enter", "There are no calls to show");
}

/* The names on the screen, one on a line with its indentation. */
#define NAMES "sed -n '/();/s/^.\\{27\\}\\( *\\)[-+ ] \\([a-z]*\\)();.*/\\1\\2/p'"

/* Most events share their time, and the rows lie in many segments. */
static void the_calls_are_those_of_the_tree(void **state)
{
	struct script *script = script_new("pttrace.data");

	(void)state;
	script_play(script, "all{");
	for (int i = 0; i < 4; i++) {
		script_thread(script, 4242, 4242, NULL);
		script_play(script, random_words(i + 1, 60000, false));
		script_play(script, text("mark%c{ }", 'w' + i));
		script_thread(script, 4242, 4243, "noise");
		script_play(script, random_words(9, 30000, true));
	}
	script_end(script);
	view("tree --tid 4242 -f none | sed -n 's/().*//p' >tree");
	start("", "");
	press("t Down T E", "Calls of thread 4242");
	for (int i = 3; i >= 0; i--) {
		const char *mark = text("mark%c", 'w' + i);

		press(text("/ %s Enter", mark), text(" %s();", mark));
		assert_string_equal(
			run_ok(TMUX "capture-pane -p | " NAMES " | grep -B 10 %s", mark),
			run_ok("grep -B 10 %s tree", mark));
	}
	press("C End", "+ all();");
	assert_int_equal(count_of(press("Enter", "markz();"), "+ main();"), 4);
}

static void seeking_while_it_reads_loses_nothing(void **state)
{
	struct script *script = script_new("pttrace.data");

	(void)state;
	script_play(script, "main{");
	for (int i = 0; i < 6000000; i++)
		script_call(script, i % 1000 ? "often" : "seldom", 10);
	script_play(script, "last{ 1 } }");
	script_end(script);
	launch("", "");
	run_ok("for i in 1 2 3 4 5 6; do " TMUX "send-keys t Down T End Home G; done");
	assert_contains(press("G", "5994000      often\n"), "6000      seldom\n");
	assert_contains(press("t Down T", "often();"), "60.000 ms  - main();\n");
	press("End", "last();");
}

static void millions_of_paths_are_thinned(void **state)
{
	struct script *script = script_new("pttrace.data");
	const char *screen;

	(void)state;
	script_play(script, "main{ early{ hot{ 50000000 } }");
	for (int i = 0; i < 900; i++) {
		script_enter(script, text("outer%d", i), 0);
		for (int j = 0; j < 900; j++) {
			char name[16];

			snprintf(name, sizeof(name), "inner%d", j);
			script_enter(script, name, 0);
			script_call(script, "leaf", 10);
			script_leave(script, 0);
		}
		script_leave(script, 0);
	}
	script_play(script, "early{ hot{ 50000000 } } }");
	script_end(script);
	start("", "");
	screen = see("Graph (thin paths merged)");
	assert_contains(screen, " 108.100 ms 100.0%   0.000 ns          1  - main\n");
	assert_contains(screen, " 100.000 ms          2        hot\n");
	assert_contains(press("/ outer0 Enter Enter", "[thin paths]"), "900        [thin paths]\n");
	press("T", "inner");
	assert_contains(press("R / leaf Enter g", "Callers of leaf"),
			"8.100 ms 100.0%     810000  - leaf\n");
}

static void it_survives_any_size(void **state)
{
	(void)state;
	record_server();
	start("", "");
	for (const char *key = "RdgTIt?G"; *key; key++) {
		run_ok(TMUX "send-keys -- '%c' NPage", *key);
		run_ok(TMUX "resize-window -x 3 -y 2; " TMUX "send-keys j; " TMUX
			    "resize-window -x 30 -y 5");
	}
	run_ok(TMUX "resize-window -x 150 -y 40");
	assert_int_equal(count_of(press("R", "MEAN"), "\n"), 40);
	press("q", "status 0");
}

static void names_stay_text(void **state)
{
	struct script *script = script_new("pttrace.data");

	(void)state;
	script_call(script, "caf\xc3\xa9 \033[2Jbad\xff", 10);
	script_end(script);
	start("", "");
	see("caf\xc3\xa9 \\x1b[2Jbad\\xff\n");
	press("T", "caf\xc3\xa9 \\x1b[2Jbad\\xff();\n");
}

static void it_opens_a_real_program_from_a_pipe(void **state)
{
	long line = strtol(run_ok("grep -n '\tnap(' " FIXTURES "/views/naps.c"), NULL, 10);

	(void)state;
	run_ok("cc -O0 -g -o naps " FIXTURES "/views/naps.c");
	try_view("record -A nap -- ./naps 1 300");
	start("cat pttrace.data |", "-");
	press("/ nap Enter T", text("=300); /* naps.c:%ld */", line));
	press("F", "Standard input cannot be read again");
	press("C-c", "status 0");
}

static void it_opens_text_with_no_timing(void **state)
{
	static const char trace[] = "# tracer: function_graph\n"
				    " 0) outer() {\n 0)   inner();\n 0)   inner();\n 0) }\n";

	(void)state;
	write_file("pttrace.data", trace, strlen(trace));
	start("", "");
	see("2      inner\n");
	assert_int_equal(count_of(press("R d Enter", "- outer();"), "inner();"), 2);
	press("I", "Most called");
}

#define BROWSER_TEST(test) cmocka_unit_test_teardown(test, stop_tmux)

int main(void)
{
	const struct CMUnitTest tests[] = {
		BROWSER_TEST(the_graph_opens_at_the_hottest_path),
		BROWSER_TEST(each_screen_leads_to_the_very_call),
		BROWSER_TEST(its_commands_show_the_same),
		BROWSER_TEST(filters_and_threads_read_it_again),
		BROWSER_TEST(the_calls_are_those_of_the_tree),
		BROWSER_TEST(seeking_while_it_reads_loses_nothing),
		BROWSER_TEST(millions_of_paths_are_thinned),
		BROWSER_TEST(it_survives_any_size),
		BROWSER_TEST(names_stay_text),
		BROWSER_TEST(it_opens_a_real_program_from_a_pipe),
		BROWSER_TEST(it_opens_text_with_no_timing),
	};

	return run_in_scratch(tests);
}
