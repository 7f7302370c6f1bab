/* The ftrace engine: uprobes on the entries and exits of the program's functions. */
#include "src/record/engines/uprobe/follow.h"
#include "src/record/engines/uprobe/shadow_stack.h"
#include "src/record/session/targets.h"
#include "support/suggest.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

/* The rings must be drained even when the program keeps every core busy. */
#define RECORDER_PRIORITY (-10)

struct ftrace {
	struct uprobes uprobes;
	struct probed_files files;
	struct tracees tracees;
	struct follower follower;

	int priority; /* as it was */
};

static struct tracefs *open_tracefs(struct pttrace_error *error)
{
	struct tracefs *tracefs;

	if (geteuid()) {
		error_set(error, PTTRACE_EUNAVAILABLE, "probes need root; use sudo");
		return NULL;
	}
	tracefs = x86_decoder_check(error) ? NULL : tracefs_open(error);
	if (!tracefs || !faccessat(tracefs->root, "uprobe_events", W_OK, AT_EACCESS))
		return tracefs;
	error_set(error, PTTRACE_EUNAVAILABLE,
		  "this kernel has no uprobes; use one built with CONFIG_UPROBE_EVENTS");
	tracefs_close(tracefs);
	return NULL;
}

static int ftrace_probe(struct pttrace_error *error)
{
	struct tracefs *tracefs = open_tracefs(error);
	int result = tracefs ? 0 : -1;

	tracefs_close(tracefs);
	return result;
}

static void ftrace_close(void *self)
{
	struct ftrace *ftrace = self;

	drain_thread_stop(&ftrace->uprobes.drain_thread);
	setpriority(PRIO_PROCESS, 0, ftrace->priority);
	tracees_free(&ftrace->tracees);
	probed_files_free(&ftrace->files);
	vec_free(&ftrace->uprobes.probes);
	tracefs_close(ftrace->uprobes.tracefs);
	free(ftrace);
}

static void *ftrace_open(struct recorder *recorder, struct pttrace_error *error)
{
	struct ftrace *ftrace = calloc(1, sizeof(*ftrace));

	if (!ftrace) {
		error_nomem(error);
		return NULL;
	}
	ftrace->priority = getpriority(PRIO_PROCESS, 0);
	ftrace->uprobes = uprobes_make(recorder, open_tracefs(error));
	ftrace->files = probed_files_make(&ftrace->uprobes);
	ftrace->tracees = tracees_make(&ftrace->files);
	ftrace->follower = follower_make(&ftrace->tracees);
	if (ftrace->uprobes.tracefs && !shadow_stack_check(recorder, error) &&
	    !targets_selection(recorder, &ftrace->files.selection, error) &&
	    (!recorder->command.path ||
	     !probed_files_check(&ftrace->files, recorder->command.path, error)))
		return ftrace;
	ftrace_close(ftrace);
	return NULL;
}

static int ftrace_attach(void *self, struct pttrace_error *error)
{
	struct ftrace *ftrace = self;
	struct recorder *recorder = ftrace->uprobes.recorder;
	struct pttrace_error ignored;

	if (recorder->attached.count ? follow_running(&ftrace->follower, &recorder->attached, error)
				     : follow_launched(&ftrace->follower, recorder->pid, error)) {
		if (recorder->attached.count)
			follow_no_more(&ftrace->follower, &ignored);
		return -1;
	}
	setpriority(PRIO_PROCESS, 0, RECORDER_PRIORITY);
	return drain_thread_start(&ftrace->uprobes.drain_thread, recorder, error);
}

static int ftrace_on_wait(void *self, pid_t pid, int status, struct pttrace_error *error)
{
	struct ftrace *ftrace = self;

	return follow_status(&ftrace->follower, pid, status, error);
}

static int ftrace_drain(void *self, struct pttrace_error *error)
{
	struct ftrace *ftrace = self;

	return tracees_catch_up(&ftrace->tracees, error);
}

static int ftrace_stop(void *self, struct pttrace_error *error)
{
	struct ftrace *ftrace = self;

	drain_thread_stop(&ftrace->uprobes.drain_thread);
	setpriority(PRIO_PROCESS, 0, ftrace->priority);
	return follow_no_more(&ftrace->follower, error);
}

static void offer_names(struct suggestions *suggestions, const struct probed_file *file)
{
	extent_list extents = { 0 };

	if (file->state == FILE_PROBED && !probed_file_has_changed(file))
		module_extents(file->binary.module, &extents);
	for (size_t i = 0; i < extents.count; i++)
		suggest_offer(suggestions, binary_name(&file->binary, extents.items[i].function));
	vec_free(&extents);
}

/* Not an error at the start, since a library or a program that comes later may match. */
static void report_no_match(const struct ftrace *ftrace)
{
	struct suggestions suggestions =
		suggestions_for(ftrace->uprobes.recorder->options->only[0]);

	if (ftrace->files.selection.patterns.items[0].matched &&
	    ftrace->uprobes.recorder->options->skip) {
		recorder_say(ftrace->uprobes.recorder, MESSAGE_WARNING,
			     "--skip covers all that --only matches");
		return;
	}
	for (size_t i = 0; i < ftrace->files.all.count; i++)
		offer_names(&suggestions, ftrace->files.all.items[i]);
	recorder_say(ftrace->uprobes.recorder, MESSAGE_WARNING,
		     "--only matches no function of the program%s", suggest_text(&suggestions));
}

static int ftrace_finish(void *self, struct pttrace_error *error)
{
	struct ftrace *ftrace = self;
	struct recorder *recorder = ftrace->uprobes.recorder;

	(void)error;
	if (ftrace->tracees.hits_lost)
		recorder_say(recorder, MESSAGE_WARNING,
			     "the kernel dropped %" PRIu64
			     " probe hits, which show as gaps; a larger -m gives them more room",
			     ftrace->tracees.hits_lost);
	if (recorder->options->only && !ftrace->uprobes.probes.count)
		report_no_match(ftrace);
	else if (!ftrace->tracees.costs.calls && !ftrace->tracees.hits_lost)
		recorder_say_no_calls(recorder);
	values_report(recorder, &ftrace->files.selection);
	costs_report(&ftrace->tracees.costs, &ftrace->files);
	return 0;
}

const struct engine ftrace_engine = {
	.name = "ftrace",
	.abilities = ENGINE_NATIVE_CALLS | ENGINE_MIN_DURATION | ENGINE_IN_PLACE | ENGINE_TRAPS |
		     ENGINE_ATTACH | ENGINE_ONLY | ENGINE_SKIP | ENGINE_VALUES,
	.probe = ftrace_probe,
	.open = ftrace_open,
	.attach = ftrace_attach,
	.on_wait = ftrace_on_wait,
	.drain = ftrace_drain,
	.stop = ftrace_stop,
	.finish = ftrace_finish,
	.close = ftrace_close,
};
