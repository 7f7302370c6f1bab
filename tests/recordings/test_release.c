/* Recordings of earlier releases open, with no file but their own. */
#include "support/vec.h"
#include "tests/lib/harness.h"

#define TINY_TREE                                                                                  \
	"begin() {\n"                                                                              \
	"  parse();\n"                                                                             \
	"  eval() {\n"                                                                             \
	"    parse();\n"                                                                           \
	"    parse();\n"                                                                           \
	"    lookup(); /* tail call */\n"                                                          \
	"  } /* eval */\n"                                                                         \
	"  join_all(); /* never returned */\n"                                                     \
	"} /* begin: never returned */\n"

static const struct kept {
	const char *file, *engine;
	uint64_t duration; /* of the outermost frame */
	const char *tree;
} recordings[] = {
	{ "pt-simulated.tar.zst", "pt", 781, TINY_TREE },
	{ "emulate.tar.zst", "emulate", 184687, TINY_TREE },
	{ "translate.tar.zst", "translate", 1343, TINY_TREE },
	{ "ftrace.tar.zst", "ftrace", 145803, TINY_TREE },
	{ "python.data", "python", 62097,
	  "<module>() { /* def tiny.py:1 */\n"
	  "  main() { /* def tiny.py:5 */\n"
	  "    words(); /* suspended, def tiny.py:1 */\n"
	  "    len();\n"
	  "    words(); /* resumed, def tiny.py:1 */\n"
	  "  } /* main */\n"
	  "} /* <module> */\n" },
	{ "none.data", "none", 42589,
	  "load() {\n"
	  "  /* counter: items = 3 */\n"
	  "  /* marker: hello */\n"
	  "} /* load */\n" },
};

static void opens(void **state)
{
	const struct kept *kept = *state;
	const char *path = text(FIXTURES "/recordings/%s", kept->file);
	struct outcome tree = run(PTTRACE " tree -f none %s | grep -v '^#'", path);

	assert_string_equal(tree.err, "");
	assert_string_equal(tree.out, kept->tree);
	assert_contains(run_ok(PTTRACE " info %s", path), text("engine: %s\n", kept->engine));
	assert_string_equal(run_ok(PTTRACE " report --format tsv %s | cut -f 4 | sed -n 2p", path),
			    text("%llu\n", (unsigned long long)kept->duration));
}

int main(void)
{
	struct CMUnitTest tests[COUNT_OF(recordings)];

	for (size_t i = 0; i < COUNT_OF(tests); i++)
		tests[i] = (struct CMUnitTest){ recordings[i].file, opens,
						.initial_state = (void *)&recordings[i] };
	return run_in_scratch(tests);
}
