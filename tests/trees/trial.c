#include "tests/trees/trial.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE "timeout -k 5 120 "

const char *const builds[BUILD_COUNT] = {
	"gcc -O2",
	"clang -O2",
	"gcc -O0",
	"gcc -O2 -static",
	"gcc -O2 -no-pie -fno-plt -fcf-protection",
	"gcc -O2 -fcf-protection=none -mindirect-branch=thunk -mfunction-return=thunk",
	"clang -Os -fcf-protection -Wl,-z,ibtplt",
};

void need_engine(const char *engine)
{
	if (!strcmp(engine, "emulate"))
		need_program("qemu-x86_64");
	else if (!strcmp(engine, "ftrace") && geteuid())
		skip_because("the ftrace engine needs root");
}

void need_program(const char *name)
{
	if (run("command -v %s", name).status)
		skip_because(text("%s is not installed", name));
}

const char *engine_of(void **state)
{
	need_engine(*state);
	return *state;
}

uint64_t report_cell(const char *function, const char *column)
{
	return strtoull(run_ok(PTTRACE " report --format tsv | awk -F '\t' "
				       "'NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i } "
				       "$at[\"function\"] == \"%s\" { print $at[\"%s\"] }'",
			       function, column),
			NULL, 10);
}

void compile(const char *build, const char *source, const char *output)
{
	bool is_gcc = build[0] == 'g';
	const char *compiler = is_gcc ? "gcc" : "clang";

	if (strstr(source, ".cpp"))
		compiler = is_gcc ? "g++" : "clang++";
	if (access(output, F_OK))
		run_ok("%s %s -pthread -I" CASES " %s -o %s", compiler, strchr(build, ' '), source,
		       output);
}

/* Thread ids, addresses, the order of threads, and the counts of timer signals differ from run to
 * run. */
static const char *lasting_part(const char *file)
{
	return run_ok("sed -n 's/ @[0-9a-f]*//; s/^[0-9][0-9]* //p' %s | LC_ALL=C sort", file);
}

const char *trial_fault(const struct trial *trial)
{
	struct outcome alone = run(PATIENCE "%s >alone.txt; exit", trial->command);
	struct outcome traced = run(PATIENCE PTTRACE " record --engine %s -- %s >report.txt",
				    trial->engine, trial->command);
	struct outcome view = run(PATIENCE PTTRACE " tree -f tid >tree.txt");
	const char *report = read_file("report.txt", NULL);

	if (alone.status == 99 || !*read_file("alone.txt", NULL))
		return text("the program fails by itself: %s", alone.err);
	if (traced.status != alone.status)
		return text("status %d, not %d: %s", traced.status, alone.status, traced.err);
	if (strcmp(lasting_part("alone.txt"), lasting_part("report.txt")) != 0)
		return text("the program made other calls when traced: %s", traced.err);
	if (view.status)
		return text("tree ended with status %d: %s", view.status, view.err);
	return compare_tree(run_ok("%s <tree.txt", trial->filter ? trial->filter : "cat"), report,
			    trial->leniency);
}

void trial_check(const struct trial *trial)
{
	const char *fault = trial_fault(trial);

	if (fault)
		give_up("%s with %s: %s", trial->command, trial->engine, fault);
}
