#include "tests/uprobe/common.h"

#include "src/record/host/proc.h"
#include "src/record/host/tracefs.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_MS 60000

/* Opened once, since opening clears what killed runs left. */
static struct tracefs *tracefs;

void need_probes(void)
{
	struct pttrace_error error;

	if (geteuid())
		skip_because("probes need root");
	if (!tracefs)
		tracefs = tracefs_open(&error);
	if (!tracefs || faccessat(tracefs->root, "uprobe_events", W_OK, 0))
		skip_because("this kernel has no uprobes");
}

void build_fixture(const char *name)
{
	if (access(name, X_OK))
		run_ok("gcc -O2 -pthread " OWN "/%s.[cs] -o %s", name, name);
}

struct outcome record_act(const char *options, const char *arguments)
{
	struct outcome outcome;

	need_probes();
	build_fixture("acts");
	outcome = run("timeout -k 1 100 " RECORD "%s -- ./acts %s", options, arguments);
	if (outcome.status)
		give_up("acts %s: status %d: %s", arguments, outcome.status, outcome.err);
	return outcome;
}

const char *tree_of(const char *function)
{
	return run_ok(PTTRACE " tree -f none -F %s | grep -v '^#'", function);
}

uint64_t calls_of(const char *function)
{
	return value_of(run_ok(PTTRACE " report --format tsv | awk -F '\t' '"
				       "NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i } "
				       "$at[\"function\"] == \"%s\" { sum += $at[\"calls\"] } "
				       "END { print \"calls: \" sum + 0 }'",
			       function),
			"calls");
}

uint64_t gap_count(void)
{
	return value_of(run_ok(PTTRACE " info"), "gaps");
}

struct job start_job(const char *command)
{
	const char *line = text("exec %s", command);
	int ends[2];
	pid_t pid;

	require(!pipe2(ends, O_CLOEXEC));
	pid = fork();
	require(pid >= 0);
	if (!pid) {
		dup2(ends[0], STDIN_FILENO);
		signal(SIGINT, SIG_DFL);
		execl("/bin/sh", "sh", "-c", line, NULL);
		_exit(127);
	}
	close(ends[0]);
	return (struct job){ pid, ends[1] };
}

int finish_job(struct job job)
{
	int status;

	close(job.input);
	require(waitpid(job.pid, &status, 0) == job.pid);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void await(const char *condition)
{
	for (int waited = 0; run("%s", condition).status; waited += 10) {
		if (waited > PATIENCE_MS)
			give_up("never true: %s", condition);
		usleep(10000);
	}
}

struct comparison {
	const char *path, *file;
	size_t size, differences;
	int memory;
};

static int compare_mapping(void *context, const struct perf_mapping *mapping,
			   struct pttrace_error *error)
{
	struct comparison *comparison = context;
	char *bytes;

	(void)error;
	if (strcmp(mapping->path, comparison->path) != 0)
		return 0;
	bytes = malloc(mapping->size);
	require(bytes);
	require(pread(comparison->memory, bytes, mapping->size, mapping->start) > 0);
	for (size_t i = 0; i < mapping->size && mapping->offset + i < comparison->size; i++)
		comparison->differences += bytes[i] != comparison->file[mapping->offset + i];
	free(bytes);
	return 1;
}

size_t count_probes(pid_t pid, const char *program)
{
	char *path = realpath(program, NULL);
	struct comparison comparison = { path,
					 .memory = open(text("/proc/%d/mem", pid), O_RDONLY) };
	struct pttrace_error error;

	comparison.file = read_file(program, &comparison.size);
	assert_int_equal(proc_mappings(pid, compare_mapping, &comparison, &error), 1);
	close(comparison.memory);
	free(path);
	return comparison.differences;
}

/* Reading uprobe_events can skip lines while another run removes its own. */
bool has_definitions(pid_t pid)
{
	return !run("ls -d /proc/%d/fd/%d/events/pttrace_%d_*", getpid(), tracefs->root, pid)
			.status;
}
