/* Installs, moves the prefix, and uses what is in it. */
#include "tests/lib/harness.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "$HOME/moved here"
#define LIBRARIES "$HOME/link/" LIBDIR
#define AS_NOBODY "setpriv --reuid=65534 --regid=65534 --clear-groups "

static int install(void **state)
{
	if (enter_scratch(state))
		return -1;
	/* The last step, a list of files in the build folder, fails for another user. Naming the
	 * one component keeps that list apart from the list of a real installation. */
	run(CMAKE " --install " BUILD_DIR " --prefix first --component Unspecified");
	run_ok("mv first \"" PREFIX "\" && ln -s \"" PREFIX "\" link");
	run_ok("gcc -g -o prog " FIXTURES "/demo.c && cp " FIXTURES "/python/shapes.py .");
	return setenv("PATH", text("%s/moved here/bin:%s", getenv("HOME"), getenv("PATH")), 1);
}

static void needs(const char *program)
{
	if (run("command -v %s", program).status)
		skip_because(text("%s is not installed", program));
}

/* Runs with the checkout and the build folder hidden, and returns all that it printed. */
static const char *run_alone(const char *command)
{
	if (run("unshare --mount true").status)
		skip_because("hiding the build folder needs root");
	return run_ok(
		"mkdir -p -m 777 own && cd own && rm -rf * .debug && HOME=$PWD unshare --mount "
		"sh -c 'mount -t tmpfs none " BUILD_DIR " && mount -t tmpfs none " SOURCE_DIR
		" && %s' 2>&1",
		command);
}

static void it_traces_as_root(void **state)
{
	(void)state;
	needs("qemu-x86_64");
	assert_contains(run_alone("pttrace -- ../prog"), "} /* main */");
	assert_contains(run_alone("pttrace --engine emulate -- ../prog"), "lookup()");
}

static void it_traces_as_another_user(void **state)
{
	(void)state;
	needs("qemu-x86_64");
	assert_contains(run_alone(AS_NOBODY "pttrace -- ../prog"), "} /* main */");
}

static void it_traces_python_as_another_user(void **state)
{
	(void)state;
	needs("/usr/bin/python3");
	assert_contains(
		run_alone(AS_NOBODY "pttrace --engine python -- /usr/bin/python3 ../shapes.py"),
		"} /* main */");
}

static void the_library_exports_its_header_and_no_more(void **state)
{
	const char *declared = run_ok("grep -oP '^PTTRACE_API.*?\\Kpttrace_\\w+(?=\\()' "
				      "link/include/pttrace/pttrace.h | sort");

	(void)state;
	assert_contains(declared, "pttrace_open\n");
	assert_string_equal(run_ok("nm -D --defined-only -j " LIBRARIES "/libpttrace.so | "
				   "grep -vE '^__(start|stop)_|asan' | sort"),
			    declared);
}

static void the_headers_stand_alone_in_c_and_cpp(void **state)
{
	(void)state;
	needs("g++");
	run_ok("for header in link/include/pttrace/*.h; do for language in c c++; do "
	       "echo \"#include <$header>\" | gcc -x $language -I. -Wall -Wextra -Werror -fsyntax-only - "
	       "|| exit; done; done");
}

static void the_examples_build_with_pkg_config_and_cmake(void **state)
{
	(void)state;
	needs("qemu-x86_64");
	run_ok("pttrace record --engine emulate -- ./prog");
	run_ok(COMPILER " " FLAGS " -o count link/share/doc/pttrace/examples/count_calls.c "
			"$(PKG_CONFIG_PATH=" LIBRARIES
			"/pkgconfig pkg-config --cflags --libs pttrace)");
	assert_string_equal(
		run_ok("LD_LIBRARY_PATH=" LIBRARIES " ./count | sort"),
		run_ok("pttrace report --format tsv | awk -F '\\t' 'NR > 1 { print $3, $1 }' | sort"));
	run_ok("CC=" COMPILER " CFLAGS=" FLAGS " CMAKE_PREFIX_PATH=\"" PREFIX "\" " CMAKE
	       " -S link/share/doc/pttrace/examples -B examples && " CMAKE
	       " --build examples --target slow_calls");
	assert_contains(run_ok("examples/slow_calls pttrace.data 1"), "called by main at ");
	assert_string_equal(run_ok("examples/slow_calls pttrace.data 99999999999"), "");
	assert_contains(run("examples/slow_calls absent 1").err, "absent");
}

static const char *commands(void)
{
	const char *list = run_ok("pttrace --help | awk '/^$/ { on = 0 } on { print $1 } "
				  "/^Commands/ { on = 1 }'");

	assert_contains(list, "record\nsummary\ntree\n");
	return list;
}

/* One to a line, sorted, without values. */
static const char *options_of(const char *command)
{
	return run_ok("pttrace %s --usage | grep -oP '\\[\\K--[a-z][\\w.-]*' | sort -u", command);
}

static void check_page(const char *page, const char *command)
{
	struct outcome shown = run("MANWIDTH=200 man --warnings -M link/share/man %s", page);
	char *options = (char *)options_of(command);

	assert_string_equal(shown.err, "");
	assert_contains(shown.out, text("NAME\n       %s - ", page));
	while (*options)
		assert_contains(shown.out, strsep(&options, "\n"));
}

static void man_pages_have_every_option(void **state)
{
	(void)state;
	needs("man");
	check_page("pttrace", "");
	for (char *list = (char *)commands(); *list;) {
		const char *command = strsep(&list, "\n");

		check_page(text("pttrace-%s", command), command);
	}
}

typedef const char *completer(const char *line);

static void check_completion(completer *complete)
{
	assert_string_equal(complete("pttrace "), run_ok("printf '%s' | sort", commands()));
	assert_string_equal(complete("pttrace report --"), options_of("report"));
	assert_string_equal(complete("pttrace --engine emulate --"), options_of(""));
	assert_string_equal(complete("pttrace record --engine p"), "pt\npython\n");
	assert_string_equal(complete("pttrace export --format="),
			    "chrome\nfolded\nhtml\nperfetto\n");
	assert_string_equal(complete("pttrace tree shap"), "shapes.py\n");
	assert_string_equal(complete("pttrace record -- pttrac"), "pttrace\n");
}

static const char *bash_completes(const char *line)
{
	return run_ok("bash " FIXTURES "/install/complete.bash "
		      "link/share/bash-completion/completions/pttrace '%s' | tr -d = | sort -u",
		      line);
}

static const char *zsh_completes(const char *line)
{
	return run_ok("timeout 60 zsh -f " FIXTURES
		      "/install/complete.zsh link/share/zsh/site-functions '%s' | "
		      "sort -u",
		      line);
}

static void bash_completion_follows_the_program(void **state)
{
	(void)state;
	if (access("/usr/share/bash-completion/bash_completion", R_OK))
		skip_because("bash-completion is not installed");
	check_completion(bash_completes);
}

static void zsh_completion_follows_the_program(void **state)
{
	(void)state;
	needs("zsh");
	check_completion(zsh_completes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_traces_as_root),
		cmocka_unit_test(it_traces_as_another_user),
		cmocka_unit_test(it_traces_python_as_another_user),
		cmocka_unit_test(the_library_exports_its_header_and_no_more),
		cmocka_unit_test(the_headers_stand_alone_in_c_and_cpp),
		cmocka_unit_test(the_examples_build_with_pkg_config_and_cmake),
		cmocka_unit_test(man_pages_have_every_option),
		cmocka_unit_test(bash_completion_follows_the_program),
		cmocka_unit_test(zsh_completion_follows_the_program),
	};

	return cmocka_run_group_tests(tests, install, leave_scratch);
}
