/* The python engine: preloads a hook that logs the calls of each CPython process.
 * With --python, the same hook is an add-on to a native engine. */
#include "decoder/model/python.h"
#include "src/record/engines/python/hint.h"
#include "src/record/engines/python/receiver.h"

#include <string.h>

static const char *python_advise(const struct command *command)
{
	return is_python_program(command->path)
		       ? "this shows the interpreter's C functions; for Python functions, add --python, or use --engine python for them alone"
		       : NULL;
}

static int python_probe(struct pttrace_error *error)
{
	char *hook = record_find_plugin(PYTHON_HOOK_FILE, error);
	int status = hook ? 0 : -1;

	free(hook);
	return status;
}

/* Adds to a list with colons between its items, in the program's environment. */
static int append(struct recorder *recorder, const char *name, const char *item,
		  struct pttrace_error *error)
{
	const char *old = getenv(name);
	const char *value = old && *old ? arena_printf(&recorder->arena, "%s:%s", old, item) : item;

	return value ? recorder_setenv(recorder, name, value, error) : error_nomem(error);
}

static int preload(struct recorder *recorder, char *hook, struct pttrace_error *error)
{
	if (strchr(hook, ':'))
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"the loader cannot preload %s; install pttrace under a path with no colon",
			hook);
	if (!strchr(hook, ' '))
		return append(recorder, "LD_PRELOAD", hook, error);
	/* Spaces separate the items of LD_PRELOAD, but not those of the search path. */
	*strrchr(hook, '/') = 0;
	if (append(recorder, "LD_LIBRARY_PATH", hook, error) < 0)
		return -1;
	return append(recorder, "LD_PRELOAD", PYTHON_HOOK_FILE, error);
}

static int set_environment(struct receiver *receiver, struct pttrace_error *error)
{
	struct recorder *recorder = receiver->recorder;
	char *hook = record_find_plugin(PYTHON_HOOK_FILE, error);
	int status = hook ? preload(recorder, hook, error) : -1;

	free(hook);
	/* A child built with AddressSanitizer would refuse to start after a preloaded library. */
	if (status < 0 || append(recorder, "ASAN_OPTIONS", "verify_asan_link_order=0", error) < 0)
		return -1;
	if (recorder->options->python && recorder_setenv(recorder, STUBS_VARIABLE, "1", error))
		return -1;
	return recorder_setenv(recorder, ADDRESS_VARIABLE,
			       (const char *)&receiver->channels->address, error);
}

static void python_close(void *self)
{
	channels_free(((struct receiver *)self)->channels);
}

static void *python_open(struct recorder *recorder, struct pttrace_error *error)
{
	struct receiver *receiver = arena_alloc(&recorder->arena, sizeof(*receiver));

	if (!receiver) {
		error_nomem(error);
		return NULL;
	}
	if (receiver_open(receiver, recorder, error) < 0 || set_environment(receiver, error) < 0) {
		python_close(receiver);
		return NULL;
	}
	if (recorder->options->python)
		perf_writer_fact(recorder->writer, FACT_PYTHON, "among the native ones");
	else
		perf_writer_fact(recorder->writer, "slowed", "a hook runs at each call and return");
	return receiver;
}

static int python_drain(void *self, struct pttrace_error *error)
{
	return receiver_drain(self, error);
}

static int python_stop(void *self, struct pttrace_error *error)
{
	return channels_stop(((struct receiver *)self)->channels, error);
}

static int python_finish(void *self, struct pttrace_error *error)
{
	struct receiver *receiver = self;

	(void)error;
	if (!receiver->log_count)
		recorder_say(receiver->recorder, MESSAGE_WARNING,
			     "no Python code was recorded: that needs a dynamically linked "
			     "CPython 3.9 or later, started with LD_PRELOAD left as it is");
	return 0;
}

const struct engine python_engine = {
	.name = "python",
	.abilities = ENGINE_PYTHON_CALLS | ENGINE_MIN_DURATION,
	.advise = python_advise,
	.probe = python_probe,
	.open = python_open,
	.drain = python_drain,
	.stop = python_stop,
	.finish = python_finish,
	.close = python_close,
};

static bool python_wanted(const struct record_options *options)
{
	return options->python;
}

const struct engine python_addon = {
	.name = "--python",
	.wanted = python_wanted,
	.open = python_open,
	.drain = python_drain,
	.stop = python_stop,
	.finish = python_finish,
	.close = python_close,
};
