#include "decoder/text/survey.h"

#include "decoder/model/kernel.h"
#include "decoder/model/limits.h"
#include "decoder/model/tasks.h"
#include "decoder/text/atrace.h"
#include "decoder/text/source.h"
#include "support/sorted.h"

#include <inttypes.h>
#include <stdio.h>

/* A systrace page has a few megabytes of viewer above its trace. */
#define PREAMBLE_MAX (16 << 20)

/* Where rebuilt times begin. */
#define MADE_UP_START UINT64_C(1000000000)

struct survey {
	struct recording *recording;
	struct text_trace *text;
	struct text_walk walk;
	struct arena arena;
	struct map threads;
	char tracer[32];
	uint64_t line_number;
	uint64_t entries, markers, other_events;
	uint64_t start_time;
	uint32_t first_indent;
	bool has_durations;
	/* Only lines between lines of trace count as odd: those around it are titles and prompts.
	 */
	uint64_t odd_lines, first_odd_line, unknown_lines;
};

static int32_t own_tid(int32_t tid, uint32_t cpu)
{
	return tid > 0 ? tid : tid_of_cpu(cpu);
}

int text_walk_next(struct text_walk *walk, struct line *line, struct pttrace_error *error)
{
	struct scan text;
	int status = lines_next(walk->lines, &text, error);

	if (status <= 0)
		return status;
	line_parse(text, line);
	if (line->kind == LINE_TRACER)
		walk->after_graph_header = scan_word(
			&(struct scan){ line->text.at, line->text.end }, "function_graph");
	if (line->bare && !walk->after_graph_header)
		line->kind = LINE_UNKNOWN;
	if (line->task.tid < 0)
		line->task.tid = walk->running[line->cpu];
	line->task.tid = own_tid(line->task.tid, line->cpu);
	if (line->kind == LINE_SWITCH) {
		line->previous.tid = own_tid(line->previous.tid, line->cpu);
		walk->running[line->cpu] = line->task.tid;
	}
	return 1;
}

static void name_thread(struct text_thread *thread, struct scan name)
{
	if (thread->tid < 0) {
		bool is_idle = scan_word(&name, "<idle>");

		if (is_idle || !*thread->name)
			snprintf(thread->name, sizeof(thread->name), "%s %d",
				 is_idle ? "idle CPU" : "CPU", tid_of_cpu(0) - thread->tid);
	} else if (scan_left(&name) && !scan_word(&name, "<...>")) {
		size_t size = scan_left(&name);

		if (size >= sizeof(thread->name))
			size = sizeof(thread->name) - 1;
		memcpy(thread->name, name.at, size);
		thread->name[size] = '\0';
	}
}

static int note_task(struct survey *survey, struct line_task task, int32_t pid,
		     struct pttrace_error *error)
{
	struct text_thread *thread = map_get(&survey->threads, (uint32_t)task.tid);

	if (!thread) {
		if (survey->threads.count == THREADS_MAX)
			return error_set(error, PTTRACE_ELIMIT, "%s has more than %d threads",
					 survey->recording->path, THREADS_MAX);
		thread = arena_alloc(&survey->arena, sizeof(*thread));
		if (!thread || !map_put(&survey->threads, (uint32_t)task.tid, thread))
			return error_nomem(error);
		thread->tid = task.tid;
	}
	if (!thread->pid)
		thread->pid = pid;
	name_thread(thread, task.name);
	return 0;
}

static void note_graph(struct survey *survey, const struct line *line)
{
	struct text_trace *text = survey->text;

	if (!text->has_graph)
		survey->first_indent = line->indent;
	text->has_graph = true;
	text->indented |= line->indent != survey->first_indent;
	survey->has_durations |= line->has_duration;
	survey->entries += line->kind != LINE_CLOSE;
}

static void note_time(struct survey *survey, const struct line *line)
{
	uint64_t time = line->time;

	if (line->kind == LINE_CLOSE && !survey->entries && line->duration < time)
		time -= line->duration;
	if (!survey->text->has_times || time < survey->start_time)
		survey->start_time = time;
	survey->text->has_times = true;
}

/* A span names its thread's process, which the kernel has often forgotten by the time it prints. */
static int32_t pid_of(const struct line *line)
{
	struct atrace_marker marker;

	if (line->pid || line->kind != LINE_MARKER)
		return line->pid;
	marker = atrace_parse(line->text.at, scan_left(&line->text));
	return marker.kind == PTTRACE_MARKER_BEGIN ? marker.pid : 0;
}

static bool has_events(const struct survey *survey)
{
	return survey->text->has_graph || survey->markers || survey->other_events;
}

static int note_line(struct survey *survey, const struct line *line, struct pttrace_error *error)
{
	switch (line->kind) {
	case LINE_UNKNOWN:
		if ((has_events(survey) || *survey->tracer) && !survey->unknown_lines++)
			survey->first_odd_line = survey->line_number;
		return 0;
	case LINE_TRACER:
		snprintf(survey->tracer, sizeof(survey->tracer), "%.*s",
			 (int)scan_left(&line->text), line->text.at);
		return 0;
	case LINE_DECORATION:
	case LINE_LOST:
		return 0;
	case LINE_OTHER_EVENT:
		survey->other_events++;
		return 0;
	case LINE_SWITCH:
		if (!survey->text->first_tid[line->cpu])
			survey->text->first_tid[line->cpu] = line->previous.tid;
		if (note_task(survey, line->previous, 0, error))
			return -1;
		return note_task(survey, line->task, 0, error);
	case LINE_GARBLED:
		if (!survey->unknown_lines++)
			survey->first_odd_line = survey->line_number;
		break;
	case LINE_MARKER:
		survey->markers++;
		break;
	default:
		note_graph(survey, line);
	}
	survey->odd_lines = survey->unknown_lines;
	if (line->has_time)
		note_time(survey, line);
	return note_task(survey, line->task, pid_of(line), error);
}

static int read_all(struct survey *survey, struct pttrace_error *error)
{
	struct line line;
	int status;

	while ((status = text_walk_next(&survey->walk, &line, error)) > 0) {
		survey->line_number++;
		if (note_line(survey, &line, error))
			return -1;
		if (!has_events(survey) && (lines_offset(survey->walk.lines) > PREAMBLE_MAX ||
					    survey->line_number > PREAMBLE_MAX))
			return 0;
	}
	return status;
}

static int compare_threads(const void *left, const void *right)
{
	const struct text_thread *a = left, *b = right;

	return COMPARE(a->tid, b->tid);
}

static bool keep_threads(struct survey *survey)
{
	struct text_trace *text = survey->text;
	size_t position = 0;

	text->threads = arena_alloc(&survey->recording->arena,
				    survey->threads.count * sizeof(*text->threads));
	if (!text->threads)
		return false;
	for (struct text_thread *thread; (thread = map_next(&survey->threads, &position));)
		text->threads[text->thread_count++] = *thread;
	qsort(text->threads, text->thread_count, sizeof(*text->threads), compare_threads);
	return true;
}

static bool describe(struct survey *survey)
{
	struct recording *recording = survey->recording;
	struct text_trace *text = survey->text;
	bool rebuilt = !text->has_times && survey->has_durations;

	text->only_returns = !survey->entries && survey->has_durations;
	recording->text = text;
	recording->engine = "ftrace";
	recording->is_text = true;
	recording->timed = text->has_times || rebuilt;
	recording->start_time = rebuilt ? MADE_UP_START : survey->start_time;
	return keep_threads(survey) &&
	       (!*survey->tracer ||
		recording_set_fact(recording, "tracer", "%s", survey->tracer)) &&
	       (!rebuilt || recording_set_fact(recording, "start times",
					       "estimated; the text has only durations")) &&
	       (!survey->other_events || recording_set_fact(recording, "other events, not shown",
							    "%" PRIu64, survey->other_events)) &&
	       (!survey->odd_lines ||
		recording_warn(recording,
			       "%s: left out %" PRIu64 " line(s) that are not ftrace output; the "
			       "first is line %" PRIu64,
			       recording->path, survey->odd_lines, survey->first_odd_line)) &&
	       (!lines_broke_off(survey->walk.lines) ||
		recording_warn(recording, "%s is cut short or damaged after line %" PRIu64,
			       recording->path, survey->line_number));
}

static int name_threads(struct recording *recording, struct pttrace_error *error)
{
	for (size_t i = 0; i < recording->text->thread_count; i++) {
		const struct text_thread *thread = &recording->text->threads[i];
		struct sideband named = { .name = thread->name,
					  .pid = thread->pid,
					  .tid = thread->tid,
					  .cpu = -1,
					  .kind = SIDEBAND_NAME };

		if (tasks_replay(recording, &named, error))
			return -1;
	}
	return 0;
}

static int run_survey(struct survey *survey, struct pttrace_error *error)
{
	struct recording *recording = survey->recording;

	survey->text = arena_alloc(&recording->arena, sizeof(*survey->text));
	if (!survey->text)
		return error_nomem(error);
	survey->walk.lines = lines_open(recording->fd, recording->path, error);
	if (!survey->walk.lines || read_all(survey, error))
		return -1;
	if (survey->text->has_graph || survey->markers) {
		if (!describe(survey))
			return error_nomem(error);
		return name_threads(recording, error) ? -1 : 1;
	}
	if (!survey->other_events && !*survey->tracer)
		return 0;
	return error_set(error, PTTRACE_EFORMAT,
			 "%s is ftrace text, but has neither function_graph output nor markers; "
			 "write function_graph to current_tracer, or use pttrace --kernel",
			 recording->path);
}

int text_trace_open(struct recording *recording, struct pttrace_error *error)
{
	struct survey *survey = calloc(1, sizeof(*survey));
	int result;

	if (!survey)
		return error_nomem(error);
	survey->recording = recording;
	result = run_survey(survey, error);
	lines_close(survey->walk.lines);
	map_free(&survey->threads);
	arena_free(&survey->arena);
	free(survey);
	return result;
}

const struct text_thread *text_thread(const struct text_trace *text, int32_t tid)
{
	return bsearch(&(struct text_thread){ .tid = tid }, text->threads, text->thread_count,
		       sizeof(*text->threads), compare_threads);
}
