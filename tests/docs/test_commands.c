/* Runs each page's ```sh blocks in order, in a folder that holds only the demo program, and checks
 * that its links lead somewhere. */
#include "tests/lib/harness.h"

#include <glob.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

static const char *commands_of(const char *page)
{
	static const char opening[] = "\n```sh\n";
	const char *commands = "";

	for (const char *at = page, *end; (at = strstr(at, opening)); at = end) {
		at += strlen(opening);
		end = strstr(at, "```");
		require(end);
		commands = text("%s%.*s", commands, (int)(end - at), at);
	}
	return commands;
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
	const char *path = *state, *page = read_file(path, NULL), *commands = commands_of(page);

	check_links(path, page);
	write_file("commands", commands, strlen(commands));
	run_ok("cd $(mktemp -d -p .) && cp ../prog . && PATH=" BUILD_DIR
	       ":$PATH bash -ex ../commands");
}

static int set_up(void **state)
{
	return enter_scratch(state) || run("gcc -g -O0 " FIXTURES "/demo.c -o prog").status;
}

int main(void)
{
	struct CMUnitTest tests[64];
	glob_t pages;
	int failed;

	if (glob(SOURCE_DIR "/{README.md,docs/*.md}", GLOB_BRACE, NULL, &pages) ||
	    pages.gl_pathc > 64)
		return 1;
	for (size_t i = 0; i < pages.gl_pathc; i++)
		tests[i] =
			(struct CMUnitTest){ pages.gl_pathv[i] + strlen(SOURCE_DIR) + 1,
					     a_page_is_true, .initial_state = pages.gl_pathv[i] };
	failed = _cmocka_run_group_tests("docs", tests, pages.gl_pathc, set_up, leave_scratch);
	globfree(&pages);
	return failed;
}
