/* How the views show a real crash, on each engine that can run here. */
#include "tests/views/parse.h"

#include <pttrace/pttrace.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SOURCE FIXTURES "/views/crashes.c"

static int build_program(void **state)
{
	return enter_scratch(state) ? -1 : run("cc -O0 -g -o crashes " SOURCE).status;
}

static long line_of(const char *words)
{
	return strtol(run_ok("grep -n '%s' " SOURCE, words), NULL, 10);
}

static void crash(const char *engine, const char *how, int signal)
{
	if (!strcmp(engine, "ftrace") && geteuid())
		skip_because("the ftrace engine needs root");
	if (!strcmp(engine, "emulate") && run("command -v qemu-x86_64").status)
		skip_because("qemu-user is not installed");
	assert_int_equal(
		run("ulimit -c 0; " PTTRACE " record --engine %s -- ./crashes %s", engine, how)
			.status,
		128 + signal);
}

static void a_fault_is_shown_with_its_line(void **state)
{
	const char *line = text("(crashes.c:%ld)", line_of("the fault")), *summary;

	crash(*state, "null", SIGSEGV);
	assert_contains(
		view("tree --last 1 -f none"),
		"    version_of() {\n      /* crash: SIGSEGV at address 0x0, in version_of+0x");
	assert_contains(view("tree"), line);
	assert_contains(view("tree -D 1 -N 'S*' -t 1s"), line);
	assert_contains(view("info"), line);
	summary = view("summary");
	assert_contains(summary, "./crashes null: killed by SIGSEGV");
	assert_contains(summary, line);
	assert_contains(summary, ": main > load > version_of\n");
	assert_contains(view("events --format json --srcline"),
			text("crashes.c:%ld\",\"marker\":\"crash\"}", line_of("the fault")));
	assert_contains(perfetto_text(""), "SIGSEGV at address 0x0");
}

static void a_null_call_is_shown_as_one(void **state)
{
	const char *tree;

	crash(*state, "call", SIGSEGV);
	tree = view("tree -f none");
	assert_contains(tree,
			"    start() {\n      /* crash: SIGSEGV: call through a null pointer");
	assert_lacks(tree, "gap");
	/* Only a trace of every branch has the call itself. */
	if (!strcmp(*state, "emulate"))
		assert_contains(tree, text("(crashes.c:%ld)", line_of("the call")));
}

static void the_library_lists_it(void **state)
{
	struct pttrace_error error;
	const struct pttrace_info *info;
	struct pttrace *trace;

	crash(*state, "abort", SIGABRT);
	assert_contains(view("tree -f none"), "    abort() {\n      /* crash: SIGABRT");
	trace = pttrace_open("pttrace.data", NULL, &error);
	require(trace);
	info = pttrace_info(trace);
	assert_int_equal(info->crash_count, 1);
	assert_int_equal(info->crashes->signal, SIGABRT);
	assert_false(info->crashes->has_address);
	assert_string_equal(info->crashes->description, "SIGABRT");
	pttrace_close(trace);
}

#define ON_EACH_ENGINE(test)                                                                       \
	WITH_ENGINE("translate", test), WITH_ENGINE("emulate", test), WITH_ENGINE("ftrace", test)

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON_EACH_ENGINE(a_fault_is_shown_with_its_line),
		ON_EACH_ENGINE(a_null_call_is_shown_as_one),
		ON_EACH_ENGINE(the_library_lists_it),
	};

	return cmocka_run_group_tests(tests, build_program, leave_scratch);
}
