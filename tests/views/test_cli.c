#include "tests/views/parse.h"
#include "tests/views/script.h"

#include "support/vec.h"

#include <string.h>

static const char *const views[] = { EVERY_VIEW };

static struct outcome on_terminal(const char *environment, const char *arguments)
{
	return run(
		"env -u NO_COLOR -u PAGER -u LESS TERM=xterm SHELL=/bin/sh %s script -qec '%s %s' /dev/null",
		environment, PTTRACE, arguments);
}

static void record_many(void)
{
	struct script *script = script_new("pttrace.data");

	for (int i = 0; i < 200000; i++)
		script_call(script, "work", 2000);
	script_end(script);
}

static void every_command_has_help_with_examples(void **state)
{
	static const char *const commands[] = { "tree",    "events", "info",    "graph", "report",
						"slowest", "export", "summary", "tui" };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		assert_contains(view("%s --help", commands[i]),
				text("Examples:\n  pttrace %s", commands[i]));
		assert_string_equal(view("help %s", commands[i]), view("%s --help", commands[i]));
		assert_contains(view("--help"), text("\n  %s ", commands[i]));
	}
	assert_string_equal(view("--version"), "pttrace " PTTRACE_VERSION "\n");
}

static void mistakes_are_named(void **state)
{
	static const struct {
		const char *arguments;
		int status;
		const char *message;
	} cases[] = {
		{ "", 2, "pttrace -- PROG" },
		{ "./prog", 2, "`pttrace -- ./prog`" },
		{ "--all tree", 125, "before its options" },
		{ "-f colour -- echo ran", 125, "colour" },
		{ "tree -t 10", 2, "with a unit" },
		{ "tree -t -1us", 2, "with a unit" },
		{ "tree -t 99999999999m", 2, "with a unit" },
		{ "tree -r 1ms", 2, "FROM~TO" },
		{ "tree -r 2ms~1ms", 2, "is empty" },
		{ "tree -D 0", 2, "from 1 to" },
		{ "tree -j two", 2, "takes a number" },
		{ "tree --tid x", 2, "x" },
		{ "tree --demangle yes", 2, "simple, full or no" },
		{ "tree --fold --last 3", 2, "choose one of" },
		{ "tree --last 0", 2, "from 1 to" },
		{ "tree -n 3", 2, "--last" },
		{ "graph --percent-limit 101", 2, "from 0 to 100" },
		{ "graph --percent-limit nan", 2, "from 0 to 100" },
		{ "tui", 1, "needs a terminal" },
		{ "tree a b", 2, "name one recording" },
		{ "report --histogram f --by thread", 2, "does not go with" },
		{ "tree absent.data", 1, "absent.data" },
		{ "report --diff absent.data", 1, "absent.data" },
		{ "tree >/dev/full", 1, "No space left" },
	};

	(void)state;
	record_words("pttrace.data", "f{ 1 }");
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct outcome outcome = try_view("%s", cases[i].arguments);

		assert_contains(outcome.err, cases[i].message);
		assert_int_equal(outcome.status, cases[i].status);
		assert_string_equal(outcome.out, "");
	}
	assert_contains(run("mkdir empty && cd empty && " PTTRACE " report").err,
			"pttrace record -- PROG");
}

static void every_filter_works_on_every_view(void **state)
{
	static const char *const filters[] = {
		"-F wanted",
		"-N 'oth*'",
		"-H other",
		"-D 2",
		"-t 0.5us",
		"-r ~900ns",
		"--tid 1 --tid 4240-4242",
		"--pid 4242",
		"--only-module prog",
	};
	struct script *script = script_new("pttrace.data");

	(void)state;
	script_play(script, "main{ wanted{ 1000 } }");
	script_thread(script, 7, 7, "second");
	script_module(script, "libz.so");
	script_play(script, "a{ b{ other{ 100 } } }");
	script_end(script);
	for (size_t i = 0; i < COUNT_OF(views); i++) {
		assert_contains(view("%s | grep -w other", views[i]), "other");
		for (size_t j = 0; j < COUNT_OF(filters); j++) {
			const char *words = view("%s %s | grep -ow 'wanted\\|other' | sort -u",
						 views[i], filters[j]);

			assert_string_equal(words, "wanted\n");
		}
		assert_contains(try_view("%s -N wantde", views[i]).err, "did you mean wanted?");
	}
}

static void a_closed_pipe_ends_it_quietly(void **state)
{
	struct outcome outcome;

	(void)state;
	record_many();
	outcome = run("{ " PTTRACE " events; echo status $? >&2; } | head -1");
	assert_string_equal(outcome.err, "status 0\n");
}

static void colour_is_for_terminals_that_want_it(void **state)
{
	(void)state;
	record_words("pttrace.data", "main{ f{ 2000 } }");
	assert_contains(on_terminal("", "tree --no-pager").out, "\033[32m  2.000 us");
	assert_lacks(on_terminal("NO_COLOR=1", "tree --no-pager").out, "\033");
	assert_lacks(on_terminal("TERM=dumb", "tree").out, "\033");
	assert_lacks(on_terminal("", "tree --no-pager --color never").out, "\033");
	for (size_t i = 0; i < COUNT_OF(views); i++)
		assert_string_equal(view("%s --color always | sed 's/\033\\[[0-9]*m//g'", views[i]),
				    view("%s", views[i]));
	assert_contains(on_terminal("", "export --format perfetto").out, "name a file with -o");
}

static void the_pager_is_for_terminals(void **state)
{
	struct outcome outcome;

	(void)state;
	record_many();
	outcome = on_terminal("NO_COLOR=1 PAGER='sed -n \"s/^/$LESS: /;2p;2q\"'", "tree");
	assert_string_equal(outcome.out, "FRSX: #  DURATION     TID    FUNCTION\r\n");
	assert_int_equal(outcome.status, 0);
	assert_contains(on_terminal("PAGER=false", "info --no-pager").out, "ftrace");
	assert_contains(on_terminal("PAGER=", "info").out, "ftrace");
	assert_contains(run_ok("PAGER=false " PTTRACE " info"), "ftrace");
	outcome = on_terminal("PAGER=/absent/pager", "tree");
	assert_contains(outcome.out, "cannot run the pager");
	assert_int_equal(outcome.status, 1);
}

/* A reader that pauses after the first byte makes the decode a long one. */
static void a_long_decode_shows_progress_on_a_terminal(void **state)
{
	const char *screen;

	(void)state;
	record_many();
	run_ok("mkfifo slow.json");
	screen =
		on_terminal(
			"",
			"export -o slow.json & exec 3<slow.json; head -c 1 <&3; sleep 0.7; cat <&3 >/dev/null; wait")
			.out;
	assert_contains(screen, "decoding [");
	assert_contains(screen, " MB/s");
	assert_string_equal(screen + strlen(screen) - 4, "\r\033[K");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_command_has_help_with_examples),
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(every_filter_works_on_every_view),
		cmocka_unit_test(a_closed_pipe_ends_it_quietly),
		cmocka_unit_test(colour_is_for_terminals_that_want_it),
		cmocka_unit_test(the_pager_is_for_terminals),
		cmocka_unit_test(a_long_decode_shows_progress_on_a_terminal),
	};

	return run_in_scratch(tests);
}
