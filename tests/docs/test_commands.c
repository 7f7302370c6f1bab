/* Runs each page's ```sh blocks in order, in a folder that holds only the demo program. A ```text
 * block right after one shows its output, or a part of that. Also checks the page's links. */
#include "tests/docs/shown.h"
#include "tests/lib/harness.h"

#include <glob.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#define FENCE "```"

struct block {
	const char *commands;
	const char *shown; /* or NULL */
};

/* Takes a fenced block that starts at *@at with @opening, and moves past it. */
static const char *take_fenced(const char **at, const char *opening)
{
	const char *start = *at + strlen(opening), *end = strstr(start, FENCE);

	require(end);
	*at = end + strlen(FENCE);
	return text("%.*s", (int)(end - start), start);
}

static bool next_block(const char **at, struct block *block)
{
	static const char commands[] = "\n" FENCE "sh\n", shown[] = "\n\n" FENCE "text\n";

	*at = strstr(*at, commands);
	if (!*at)
		return false;
	block->commands = take_fenced(at, commands);
	block->shown = strncmp(*at, shown, strlen(shown)) ? NULL : take_fenced(at, shown);
	return true;
}

static void check_links(const char *path, const char *page)
{
	const char *folder = dirname((char *)text("%s", path));

	for (const char *at = page; (at = strstr(at, "](")); at++) {
		const char *target = text("%.*s", (int)strcspn(at + 2, "#)"), at + 2);

		if (!strstr(target, "://") && access(text("%s/%s", folder, target), F_OK))
			give_up("%s links to %s, which is not there", path, target);
	}
}

static void a_page_is_true(void **state)
{
	const char *path = *state, *page = read_file(path, NULL), *script = "";
	struct block block;
	int count = 0;

	check_links(path, page);
	for (const char *at = page; next_block(&at, &block);)
		script = text("%sexec >../output.%d\n%s", script, count++, block.commands);
	if (strstr(script, "--engine emulate"))
		need_emulator();
	write_file("commands", script, strlen(script));
	run_ok("cd $(mktemp -d -p .) && cp ../prog . && PATH=" BUILD_DIR
	       ":$PATH bash -ex ../commands");
	count = 0;
	for (const char *at = page; next_block(&at, &block);) {
		const char *output = read_file(text("output.%d", count++), NULL);

		if (block.shown && !output_matches(block.shown, output))
			give_up("%s shows:\n%sbut the output is:\n%.6000s", path, block.shown,
				output);
	}
}

static void only_what_varies_may_differ(void **state)
{
	static const char output[] = "# header\n"
				     "            [123456] | main() {\n"
				     "  12.000 ns [123456] |   f(); /* a.c:14 */\n"
				     "   1.500 ms [123456] | } /* main */\n";

	(void)state;
	assert_true(output_matches("[ 4242] | main() {\n3.1 us [ 4242] |   f(); /* a.c:14 */\n",
				   output));
	assert_true(output_matches("# header\n...\n2 s [4242] | } /* main */\n", output));
	assert_false(output_matches("# header\n2 s [4242] | } /* main */\n", output));
	assert_false(output_matches("1 ns [4242] |   f(); /* a.c:15 */\n", output));
	assert_false(output_matches("1 ns [4242] |   g(); /* a.c:14 */\n", output));
	assert_false(output_matches("1 ns [4242] |     f(); /* a.c:14 */\n", output));
	assert_false(output_matches("1 ns [4242] | } /* main */\nmore\n", output));
}

static int set_up(void **state)
{
	return enter_scratch(state) || run("gcc -g -O0 " FIXTURES "/demo.c -o prog").status;
}

/* An argument is a glob of the pages to check. */
int main(int argc, char **argv)
{
	struct CMUnitTest tests[64] = { cmocka_unit_test(only_what_varies_may_differ) };
	glob_t pages;
	int failed;

	if (glob(SOURCE_DIR "/{README.md,docs/*.md}", GLOB_BRACE, NULL, &pages) ||
	    pages.gl_pathc >= 64)
		return 1;
	for (size_t i = 0; i < pages.gl_pathc; i++)
		tests[i + 1] =
			(struct CMUnitTest){ pages.gl_pathv[i] + strlen(SOURCE_DIR) + 1,
					     a_page_is_true, .initial_state = pages.gl_pathv[i] };
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	failed = _cmocka_run_group_tests("docs", tests, pages.gl_pathc + 1, set_up, leave_scratch);
	globfree(&pages);
	return failed;
}
