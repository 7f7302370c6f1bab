/* The views that cut a tree down: --fold, --last, --diff and --percent-limit. */
#include "tests/views/parse.h"
#include "tests/views/script.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define HEADER "# engine: ftrace\n# FUNCTION\n"

static void repeats_are_printed_once(void **state)
{
	(void)state;
	record_words(
		"pttrace.data",
		"main{ get{ 10 } get{ 20 } get{ miss{ 5 } } "
		"read{ 1 } eval{ x{ 1 } } read{ 1 } eval{ x{ 1 } x{ 1 } } read{ 1 } eval{ x{ 1 } } "
		"read{ 7 } }");
	assert_contains(view("tree --fold -f duration"),
			"            | main() {\n"
			"  30.000 ns |   get(); /* 2 calls */\n"
			"            |   get() {\n"
			"   5.000 ns |     miss();\n"
			"   5.000 ns |   } /* get */\n"
			"            |   { /* 3 times */\n"
			"   3.000 ns |     read(); /* 3 calls */\n"
			"            |     eval() { /* 3 calls */\n"
			"   4.000 ns |       x(); /* 4 calls */\n"
			"   4.000 ns |     } /* eval */\n"
			"   7.000 ns |   } /* 3 times */\n"
			"   7.000 ns |   read();\n"
			"  49.000 ns | } /* main */\n");
	assert_contains(view("tree --fold -f depth"), "      2 |       x(); /* 4 calls */\n");
}

/* The calls on each path that a folded tree claims, as `graph` would count them. */
#define COUNT_FOLDED                                                                               \
	"awk '/^#/ || /times/ { next } /^ *}/ { depth--; next } "                                  \
	"{ name = $1; sub(/\\(.*/, \"\", name); path[depth + 1] = path[depth + 0] \"/\" name; "    \
	"calls[path[depth + 1]] += /calls/ ? $(NF - 2) : 1; depth += $2 == \"{\" } "               \
	"END { for (p in calls) print p, calls[p] }' | sort"

static void folding_loses_no_call(void **state)
{
	(void)state;
	/* The last has more lines than are kept in memory. */
	for (uint64_t seed = 1; seed <= 12; seed++) {
		record_words("pttrace.data", random_words(seed, seed < 12 ? 400 : 200000, true));
		assert_string_equal(view("tree --fold -f none | " COUNT_FOLDED),
				    view("tree -f none | " COUNT_FOLDED));
		assert_string_equal(view("tree --fold | tail -n 1"), view("tree | tail -n 1"));
		assert_string_equal(view("tree --fold | tr -cd '{' | wc -c"),
				    view("tree --fold | tr -cd '}' | wc -c"));
		assert_contains(view("tree --fold | grep -m 1 times"), "times");
	}
}

static void the_last_calls_keep_their_callers(void **state)
{
	struct script *script = script_new("pttrace.data");

	(void)state;
	script_play(script, "main{ serve{");
	for (int i = 0; i < 50000; i++)
		script_play(script, "early{ 1 }");
	script_play(script, "handle{ parse{ 1 } reply{ 1");
	script_crash(script, SIGSEGV, SEGV_MAPERR, 8);
	script_thread(script, 4242, 4243, "idle");
	script_play(script, "wait{ 5 }");
	script_end(script);
	assert_string_equal(view("tree --last 2 -f none"),
			    HEADER "wait();\n"
				   "main() {\n"
				   "  serve() {\n"
				   "    handle() {\n"
				   "      /* 50000 earlier calls of this thread */\n"
				   "      parse();\n"
				   "      reply() {\n"
				   "        /* crash: SIGSEGV at address 0x8 */\n"
				   "      } /* reply: never returned */\n"
				   "    } /* handle: never returned */\n"
				   "  } /* serve: never returned */\n"
				   "} /* main: never returned */\n");
}

static void the_last_calls_are_the_end_of_the_tree(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= 5; seed++) {
		const char *tail, *tree;

		record_words("pttrace.data", random_words(seed, 9000, true));
		tree = view("tree");
		tail = view("tree --last 700 | sed '1,/earlier calls/d'");
		assert_int_equal(count_of(tail, "()"), 700);
		assert_string_equal(tree + strlen(tree) - strlen(tail), tail);
		assert_string_equal(view("tree --last 9001"), tree);
	}
}

static void runs_are_lined_up(void **state)
{
	(void)state;
	record_words(
		"good",
		"main{ load{ open{ 1 } parse{ lex{ 1 } } close{ 1 } } work{ 5 } work{ 5 } end{ 1 } }");
	record_words("bad",
		     "main{ load{ open{ 9 } warn{ write{ 1 } } close{ 9 } } work{ 7 } end{ 1 } }");
	assert_string_equal(view("tree good --diff bad"), "# engine: ftrace\n"
							  "\n"
							  "--- thread 4242 (prog), 9 calls\n"
							  "+++ thread 4242 (prog), 8 calls\n"
							  "@@ after 3 equal calls, in main > load\n"
							  "   open();\n"
							  "-  parse() {\n"
							  "-    lex();\n"
							  "-  } /* parse */\n"
							  "+  warn() {\n"
							  "+    write();\n"
							  "+  } /* warn */\n"
							  "@@ after 2 equal calls, in main\n"
							  "   work();\n"
							  "-  work();\n");
	assert_lacks(view("tree good --diff bad -n 1"), "work");
	assert_contains(view("tree good --diff good"), "the same calls");
}

static void record_threads(const char *path, int first_tid, const char *const *threads)
{
	struct script *script = script_new(path);

	for (; *threads; threads++) {
		script_thread(script, first_tid, first_tid, "worker");
		first_tid++;
		script_play(script, *threads);
	}
	script_end(script);
}

static void threads_are_paired_by_their_calls(void **state)
{
	const char *diff;

	(void)state;
	record_threads("good", 100,
		       (const char *[]){ "run{ a{ 1 } }", "run{ b{ 1 } }", "io{ c{ 1 } }", NULL });
	record_threads("bad", 900,
		       (const char *[]){ "extra{ 1 }", "io{ d{ 1 } }", "run{ b{ 2 } }",
					 "run{ a{ 3 } }", NULL });
	diff = view("tree good --diff bad");
	assert_contains(diff, "--- thread 102 (worker), 2 calls\n+++ thread 901 (worker), 2 calls\n"
			      "@@ after 1 equal call, in io\n-  c();\n+  d();\n");
	assert_contains(diff, "+ only in this run: thread 900 (worker), 1 call\n");
	assert_int_equal(count_of(diff, "@@"), 1);
}

static void one_added_call_is_the_only_difference(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= 20; seed++) {
		const char *words = random_words(seed, 3000, true), *diff;
		uint64_t random = seed;
		int at = strchr(words + 6 + random_below(&random, strlen(words) - 9), ' ') - words;

		record_words("good", words);
		record_words("bad", text("%.*s added{ 1 }%s", at, words, words + at));
		diff = view("tree good --diff bad");
		assert_int_equal(count_of(diff, "@@"), 1);
		assert_contains(diff, "\n+  added();\n");
		assert_lacks(diff, "\n- ");
	}
}

static void a_graph_is_pruned_after_merging(void **state)
{
	struct script *script = script_new("pttrace.data");
	const char *graph;

	(void)state;
	script_play(script, "main{ rare{ 400 }");
	for (int i = 0; i < 960; i++)
		script_call(script, "often", 10);
	script_play(script, "}");
	script_end(script);
	graph = view("graph --percent-limit 5");
	assert_contains(graph, "# paths under 5% (500 ns) are left out\n");
	assert_contains(graph, "960 |   often\n");
	assert_lacks(graph, "rare");
	assert_contains(view("graph --percent-limit 4%%"), "rare");
	graph = view("graph -t 100ns");
	assert_contains(graph, "# -t dropped each call under 100 ns before merging");
	assert_lacks(graph, "often");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(repeats_are_printed_once),
		cmocka_unit_test(folding_loses_no_call),
		cmocka_unit_test(the_last_calls_keep_their_callers),
		cmocka_unit_test(the_last_calls_are_the_end_of_the_tree),
		cmocka_unit_test(runs_are_lined_up),
		cmocka_unit_test(threads_are_paired_by_their_calls),
		cmocka_unit_test(one_added_call_is_the_only_difference),
		cmocka_unit_test(a_graph_is_pruned_after_merging),
	};

	return run_in_scratch(tests);
}
