/* Messages, and the reasons for a recording to stop. */
#include "decoder/model/crash.h"
#include "src/record/session/session.h"

#include <stdarg.h>
#include <stdio.h>

void recorder_say(struct recorder *recorder, enum record_message kind, const char *format, ...)
{
	const struct record_options *options = recorder->options;
	char text[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (kind == MESSAGE_WARNING && recorder->writer)
		perf_writer_fact(recorder->writer, "warning", "%s", text);
	if (options->on_message)
		options->on_message(options->context, kind, text);
}

void recorder_say_no_calls(struct recorder *recorder)
{
	const struct record_options *options = recorder->options;
	const char *reason = "the program ended before any of its own code ran";

	if (options->only)
		reason = "nothing that --only selects ran";
	else if (options->pids)
		reason =
			"none of the process's own code ran; it may be idle, or have children that do the work";
	else if (options->skip)
		reason = "--skip covers all that ran";
	if (!session_of(recorder)->failed)
		recorder_say(recorder, MESSAGE_WARNING, "no calls were recorded: %s", reason);
}

void recorder_crash(struct recorder *recorder, const struct crash *crash)
{
	session_of(recorder)->crash_noted |= crash->pid == recorder->pid;
	perf_writer_crash(recorder->writer, crash);
}

void recorder_trigger(struct recorder *recorder)
{
	struct session *session = session_of(recorder);
	const struct record_options *options = recorder->options;
	const char *reason;

	if (session->triggered)
		return;
	session->triggered = true;
	if (options->trigger_time) {
		perf_writer_fact(recorder->writer, "trigger", "%s>%s", options->trigger,
				 options->trigger_time_text);
		reason = arena_printf(&recorder->arena, "%s took longer than %s", options->trigger,
				      options->trigger_time_text);
	} else {
		perf_writer_fact(recorder->writer, "trigger", "%s", options->trigger);
		reason = arena_printf(&recorder->arena, "%s was reached", options->trigger);
	}
	session_stop(session, reason ? reason : "");
}

void session_stop(struct session *session, const char *reason)
{
	if (!session->stop_reason)
		session->stop_reason = reason;
}

void session_fail(struct session *session, const struct pttrace_error *error)
{
	if (!session->failed)
		session->failure = *error;
	session->failed = true;
	session_stop(session, "");
}
