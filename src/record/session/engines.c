/* Chooses an engine, and gets it ready. */
#include "src/record/files/binaries.h"
#include "src/record/session/session.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

int engine_probe(const struct engine *engine, struct pttrace_error *error)
{
	return engine->probe ? engine->probe(error) : 0;
}

int engine_cause_length(const char *message)
{
	const char *end = strstr(message, "; ");

	return end ? end - message : (int)strlen(message);
}

const struct engine *engine_named(const struct engine *const *engines, const char *name)
{
	while (*engines && strcmp((*engines)->name, name) != 0)
		engines++;
	return *engines;
}

static const struct engine *engine_able(const struct engine *const *engines, uint32_t ability)
{
	while (*engines && !((*engines)->abilities & ability))
		engines++;
	return *engines;
}

static int check_abilities(const struct engine *engine, const struct record_options *options,
			   struct pttrace_error *error)
{
	const struct {
		bool asked;
		enum engine_ability ability;
		const char *option;
	} needs[] = {
		{ options->pids, ENGINE_ATTACH, "-p" },
		{ options->trigger, ENGINE_TRIGGER, "--trigger" },
		{ options->trigger_time, ENGINE_TRIGGER_TIME, "--trigger 'GLOB>TIME'" },
		{ options->snapshot, ENGINE_SNAPSHOT, "-S" },
		{ options->only, ENGINE_ONLY, "--only" },
		{ options->skip, ENGINE_SKIP, "--skip" },
		{ options->min_duration, ENGINE_MIN_DURATION, "-t" },
		{ options->python, ENGINE_PYTHON_STUBS, "--python" },
		{ options->arguments, ENGINE_VALUES, "-A" },
		{ options->results, ENGINE_VALUES, "-R" },
	};

	for (size_t i = 0; i < COUNT_OF(needs); i++)
		if (needs[i].asked && !(engine->abilities & needs[i].ability))
			return error_set(error, PTTRACE_EUNAVAILABLE, "it does not work with %s",
					 needs[i].option);
	if (!options->argv && !options->pids && !(engine->abilities & ENGINE_NO_TARGET))
		return error_set(error, PTTRACE_EUNAVAILABLE, "it needs a program or -p");
	return 0;
}

static int open_part(struct session *session, const struct engine *engine,
		     struct pttrace_error *error)
{
	void *self = engine->open(&session->recorder, error);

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
	session->recorder.abilities = engine->abilities;
	if (check_abilities(engine, &session->options, error) || engine_probe(engine, error) ||
	    session_prepare(session, error) || open_part(session, engine, error))
		return -1;
	for (const struct engine *const *addon = session->addons; *addon; addon++)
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
	waits_free(&session->waits);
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

	if (session->recorder.attached.count && !options->only && engine->abilities & ENGINE_TRAPS)
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"probes on every function can cripple a live process, so it needs --only or --engine %s",
			engine->name);
	return try_engine(session, engine, error);
}

/* Returns 1 once one has started whose abilities within @mask are @wanted, 0 if none of those is
 * available, or -1. Adds why each was passed over to @causes. */
static int choose_among(struct session *session, uint32_t mask, uint32_t wanted,
			struct pttrace_error *causes, struct pttrace_error *error)
{
	for (const struct engine *const *next = session->engines; *next; next++) {
		const struct engine *engine = *next;
		size_t used = strlen(causes->message);
		const char *reason = used ? causes->message : engine->merit;

		if (!(engine->abilities & ENGINE_NATIVE_CALLS) ||
		    (engine->abilities & mask) != wanted)
			continue;
		if (!try_automatic(session, engine, error)) {
			recorder_say(&session->recorder, MESSAGE_NOTE, "using the %s engine (%s)",
				     engine->name, reason ? reason : "the first choice");
			return 1;
		}
		if (error->code != PTTRACE_EUNAVAILABLE)
			return -1;
		engines_undo(session);
		snprintf(causes->message + used, sizeof(causes->message) - used, "%s%s: %.*s",
			 used ? "; " : "", engine->name, engine_cause_length(error->message),
			 error->message);
	}
	return 0;
}

static int choose(struct session *session, struct pttrace_error *error)
{
	uint32_t preferred =
		session->recorder.attached.count && session->options.only ? ENGINE_IN_PLACE : 0;
	struct pttrace_error causes = { 0 };
	int found = choose_among(session, preferred, preferred, &causes, error);

	if (!found && preferred)
		found = choose_among(session, preferred, 0, &causes, error);
	if (found)
		return found < 0 ? -1 : 0;
	return error_set(error, PTTRACE_EUNAVAILABLE,
			 "no engine can record this (%s); `pttrace doctor` has remedies",
			 causes.message);
}

static void give_advice(struct session *session)
{
	for (const struct engine *const *engine = session->engines; *engine; engine++) {
		const char *advice =
			(*engine)->advise ? (*engine)->advise(&session->command) : NULL;

		if (advice)
			recorder_say(&session->recorder, MESSAGE_NOTE, "%s", advice);
	}
}

int engines_start(struct session *session, struct pttrace_error *error)
{
	const struct record_options *options = &session->options;
	const struct engine *engine = options->engine
					      ? engine_named(session->engines, options->engine)
					      : engine_able(session->engines, ENGINE_NO_TARGET);

	if (!engine)
		return error_set(error, PTTRACE_EINVAL, "there is no engine '%s'", options->engine);
	if (destination_check(options->output, &session->command, error))
		return -1;
	if (options->argv && !options->python &&
	    (!options->engine || engine->abilities & ENGINE_NATIVE_CALLS))
		give_advice(session);
	if (!options->engine && (options->argv || options->pids))
		return choose(session, error);
	if (!try_engine(session, engine, error))
		return 0;
	if (error->code == PTTRACE_EUNAVAILABLE)
		error_set(error, error->code, "cannot use the %s engine: %s", engine->name,
			  error->message);
	return -1;
}
