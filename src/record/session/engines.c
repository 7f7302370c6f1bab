/* Chooses an engine, and gets it ready. */
#include "src/record/session/engines.h"

#include "src/record/engines/python/hint.h"
#include "src/record/files/binaries.h"
#include "src/record/session/session.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

extern const struct engine pt_engine, ftrace_engine, emulate_engine, python_engine, kernel_engine;

static void *none_open(struct recorder *recorder, struct pttrace_error *error)
{
	(void)error;
	return recorder;
}

/* Names and switches are a help to the add-ons' events, and no more. */
static int none_attach(void *self, struct pttrace_error *error)
{
	struct recorder *recorder = self;

	if (recorder->pid && recorder_follow(recorder, error) &&
	    error->code != PTTRACE_EUNAVAILABLE)
		return -1;
	return 0;
}

static const struct engine none_engine = {
	.name = "none",
	.abilities = ENGINE_ATTACH,
	.open = none_open,
	.attach = none_attach,
};

const struct engine *const record_engines[] = {
	&pt_engine, &ftrace_engine, &emulate_engine, &python_engine, &none_engine, NULL,
};

const struct engine *const record_addons[] = { &kernel_engine, NULL };

bool engine_is_automatic(const struct engine *engine)
{
	return engine != &none_engine && strcmp(engine->name, "python") != 0;
}

int engine_probe(const struct engine *engine, struct pttrace_error *error)
{
	return engine->probe ? engine->probe(error) : 0;
}

int engine_cause_length(const char *message)
{
	const char *end = strstr(message, "; ");

	return end ? end - message : (int)strlen(message);
}

static const struct engine *engine_named(const char *name)
{
	const struct engine *const *engine = record_engines;

	while (*engine && strcmp((*engine)->name, name) != 0)
		engine++;
	return *engine;
}

static int check_abilities(const struct engine *engine, const struct record_options *options,
			   struct pttrace_error *error)
{
	const struct {
		bool asked;
		enum engine_ability ability;
		const char *option;
	} needs[] = {
		{ options->pid, ENGINE_ATTACH, "-p" },
		{ options->trigger, ENGINE_TRIGGER, "--trigger" },
		{ options->snapshot, ENGINE_SNAPSHOT, "-S" },
		{ options->only, ENGINE_ONLY, "--only" },
		{ options->skip, ENGINE_SKIP, "--skip" },
	};

	for (size_t i = 0; i < COUNT_OF(needs); i++)
		if (needs[i].asked && !(engine->abilities & needs[i].ability))
			return error_set(error, PTTRACE_EUNAVAILABLE, "it does not work with %s",
					 needs[i].option);
	if (!options->argv && !options->pid && engine != &none_engine)
		return error_set(error, PTTRACE_EUNAVAILABLE, "it needs a program or -p");
	return 0;
}

static int open_part(struct session *session, const struct engine *engine,
		     struct pttrace_error *error)
{
	void *self = engine_probe(engine, error) ? NULL : engine->open(&session->recorder, error);

	if (!self)
		return -1;
	session->parts[session->part_count++] = (struct part){ engine, self };
	return 0;
}

/* Another engine is no cure for what an add-on lacks. */
static int not_the_engine(struct pttrace_error *error)
{
	if (error->code == PTTRACE_EUNAVAILABLE)
		error->code = PTTRACE_EIO;
	return -1;
}

static int try_engine(struct session *session, const struct engine *engine,
		      struct pttrace_error *error)
{
	if (check_abilities(engine, &session->options, error) || session_prepare(session, error) ||
	    open_part(session, engine, error))
		return -1;
	for (const struct engine *const *addon = record_addons; *addon; addon++)
		if ((*addon)->wanted(&session->options) && open_part(session, *addon, error))
			return not_the_engine(error);
	if (session->options.argv && launch_hold(session, error))
		return not_the_engine(error);
	for (size_t i = 0; i < session->part_count; i++) {
		const struct part *part = &session->parts[i];

		if (part->engine->attach && part->engine->attach(part->self, error))
			return i ? not_the_engine(error) : -1;
	}
	session->result->engine = engine->name;
	return 0;
}

void engines_undo(struct session *session)
{
	launch_abandon(session);
	watch_drop_all(session);
	if (session->epoll >= 0)
		close(session->epoll);
	session->epoll = -1;
	drain_free(session->drain);
	session->drain = NULL;
	event_set_free(session->sideband);
	session->sideband = NULL;
	while (session->part_count) {
		const struct part *part = &session->parts[--session->part_count];

		if (part->engine->close)
			part->engine->close(part->self);
	}
	binaries_free(session->binaries);
	session->binaries = NULL;
	perf_writer_free(session->recorder.writer);
	session->recorder.writer = NULL;
}

static int try_automatic(struct session *session, const struct engine *engine,
			 struct pttrace_error *error)
{
	const struct record_options *options = &session->options;

	if (options->pid && !options->only && !strcmp(engine->name, "ftrace"))
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"probes on every function can cripple a live process, so it needs --only or --engine ftrace");
	return try_engine(session, engine, error);
}

static int choose(struct session *session, struct pttrace_error *error)
{
	char causes[sizeof(error->message)] = "";

	for (size_t i = 0; engine_is_automatic(record_engines[i]); i++) {
		const struct engine *engine = record_engines[i];
		size_t used = strlen(causes);

		if (!try_automatic(session, engine, error)) {
			recorder_say(&session->recorder, MESSAGE_NOTE, "using the %s engine (%s)",
				     engine->name, used ? causes : "this machine has Intel PT");
			return 0;
		}
		if (error->code != PTTRACE_EUNAVAILABLE)
			return -1;
		engines_undo(session);
		snprintf(causes + used, sizeof(causes) - used, "%s%s: %.*s", used ? "; " : "",
			 engine->name, engine_cause_length(error->message), error->message);
	}
	return error_set(error, PTTRACE_EUNAVAILABLE,
			 "no engine can record this (%s); `pttrace doctor` has remedies", causes);
}

static void mention_python(struct session *session)
{
	const char *engine = session->options.engine, *program = session->command.path;

	if (program && (!engine || engine_is_automatic(engine_named(engine))) &&
	    is_python_program(program))
		recorder_say(
			&session->recorder, MESSAGE_NOTE,
			"this shows the interpreter's C functions; for Python functions, use --engine python");
}

int engines_start(struct session *session, struct pttrace_error *error)
{
	const struct record_options *options = &session->options;
	const struct engine *engine = engine_named(options->engine ? options->engine : "none");

	if (!engine)
		return error_set(error, PTTRACE_EINVAL, "there is no engine '%s'", options->engine);
	mention_python(session);
	if (!options->engine && (options->argv || options->pid))
		return choose(session, error);
	if (!try_engine(session, engine, error))
		return 0;
	if (error->code == PTTRACE_EUNAVAILABLE)
		error_set(error, error->code, "cannot use the %s engine: %s", engine->name,
			  error->message);
	return -1;
}
