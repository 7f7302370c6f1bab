#include "tests/trees/compare.h"

#include "support/map.h"
#include "support/text.h"
#include "support/vec.h"
#include "tests/lib/harness.h"

#include <string.h>

enum {
	TAIL_CALL = 1 << 0,
	ENTERED_EARLIER = 1 << 3,
	NOT_A_CALL = 1 << 1 | 1 << 2 | ENTERED_EARLIER,
	SIGNAL = 1 << 4,
	UNWOUND = 1 << 5,
	NEVER_RETURNED = 1 << 7,
};

static const char *const note_names[] = { "tail call", "inherited", "resumed",   "entered earlier",
					  "signal",    "unwound",   "suspended", "never returned" };

struct call {
	const char *name;
	long depth;
	uint64_t sp; /* 0 where not reported */
	bool returns_to_kernel;
};

struct open_frame {
	const char *name;
	uint64_t sp; /* as reported; 0 where not known */
	bool is_unwinding;
};

struct compared_thread {
	long tid;
	VEC(struct call) reported;
	size_t matched;
	VEC(struct open_frame) open;
	long depth;         /* in t_* frames */
	bool lacks_callers; /* of its outermost frame */
};

struct tally {
	const char *name;
	long reported, traced;
};

struct comparison {
	unsigned leniency, reported_notes, traced_notes;
	size_t deepest;
	struct map threads;
	VEC(struct tally) tallies;
};

static unsigned notes_in(const char *comment)
{
	unsigned notes = 0;

	for (size_t i = 0; *comment && i < COUNT_OF(note_names); i++)
		if (strstr(comment, note_names[i]))
			notes |= 1U << i;
	return notes;
}

static struct compared_thread *thread_of(struct comparison *comparison, long tid)
{
	struct compared_thread *thread = map_get(&comparison->threads, tid);

	if (!thread) {
		thread = calloc(1, sizeof(*thread));
		require(thread && map_put(&comparison->threads, tid, thread));
		thread->tid = tid;
	}
	return thread;
}

static void take_report(struct comparison *comparison, char *line)
{
	char *rest;

	if (starts_with(line, "note ")) {
		comparison->reported_notes |= notes_in(line);
	} else if (starts_with(line, "deepest ")) {
		comparison->deepest = strtoul(strchr(line, ' '), NULL, 10);
	} else if (starts_with(line, "calls ")) {
		long count = strtol(strchr(line, ' '), &rest, 10);

		require(vec_push(&comparison->tallies, (struct tally){ rest + 1, count }));
	} else if (*line) {
		struct compared_thread *thread = thread_of(comparison, strtol(line, &rest, 10));
		struct call call = { .depth = strtol(rest, &rest, 10) };

		require(starts_with(rest, " t_"));
		rest++;
		call.name = strsep(&rest, " ");
		if (rest) {
			call.sp = strtoull(rest + 1, &rest, 16);
			call.returns_to_kernel = !strcmp(rest, " signal");
		}
		require(vec_push(&thread->reported, call));
	}
}

static const char *match_call(struct compared_thread *thread, const char *name)
{
	const struct call *call;

	if (thread->matched == thread->reported.count)
		return text("%s was not called", name);
	call = &thread->reported.items[thread->matched++];
	if (strcmp(call->name, name) != 0 ||
	    (thread->lacks_callers ? call->depth < thread->depth : call->depth != thread->depth))
		return text("call %zu was %s at depth %ld, not %s at depth %ld", thread->matched,
			    call->name, call->depth, name, thread->depth);
	return NULL;
}

static const char *check_note(const char *name, unsigned notes, unsigned note, bool is_expected)
{
	if (!(notes & note) != is_expected)
		return NULL;
	return text("%s is %s marked '%s'", name, is_expected ? "not" : "wrongly",
		    note_names[__builtin_ctz(note)]);
}

/* Only a caller that reports tells whether this is a tail call. */
static const char *check_beginning(const struct compared_thread *thread, unsigned notes)
{
	const struct call *call = &thread->reported.items[thread->matched - 1];
	uint64_t caller_sp = thread->open.count ? thread->open.items[thread->open.count - 1].sp : 0;
	const char *fault = NULL;

	if (!call->sp)
		return NULL;
	if (caller_sp)
		fault = check_note(call->name, notes, TAIL_CALL, call->sp == caller_sp);
	return fault ? fault
		     : check_note(call->name, notes, SIGNAL,
				  call->returns_to_kernel && !(notes & TAIL_CALL));
}

static void follow_unwinding(struct compared_thread *thread, const char *name)
{
	bool begins = !strcmp(name, "will_unwind");

	for (size_t i = 0; i < thread->open.count && (begins || !strcmp(name, "has_unwound")); i++)
		thread->open.items[i].is_unwinding = begins;
}

static const char *open_frame(struct comparison *comparison, struct compared_thread *thread,
			      char *name)
{
	char *ending = strstr(name, "();") ? strstr(name, "();") : strstr(name, "() {");
	struct open_frame frame = { name };
	const char *fault = NULL;
	bool is_reported = starts_with(name, "t_");
	unsigned notes;

	if (!ending)
		return "not a line of a tree";
	notes = notes_in(ending);
	*ending = '\0';
	if (thread->open.count > comparison->deepest)
		return text("%s lies deeper than %zu", name, comparison->deepest);
	if (!thread->open.count)
		thread->lacks_callers =
			comparison->leniency & UNKNOWN_CALLERS && notes & ENTERED_EARLIER;
	if (is_reported)
		comparison->traced_notes |= notes;
	follow_unwinding(thread, name);
	for (size_t i = 0; i < comparison->tallies.count && !(notes & NOT_A_CALL); i++)
		comparison->tallies.items[i].traced +=
			!strcmp(comparison->tallies.items[i].name, name);
	if (is_reported && !(notes & NOT_A_CALL)) {
		if ((fault = match_call(thread, name)) || (fault = check_beginning(thread, notes)))
			return fault;
		frame.sp = thread->reported.items[thread->matched - 1].sp;
	}
	if (ending[2] == ';')
		return is_reported ? check_note(name, notes, UNWOUND, false) : NULL;
	require(vec_push(&thread->open, frame));
	thread->depth += is_reported;
	return NULL;
}

static const char *close_frame(struct comparison *comparison, struct compared_thread *thread,
			       const char *name)
{
	struct open_frame frame;
	unsigned notes;

	if (!thread->open.count)
		return "no frame is open";
	frame = thread->open.items[--thread->open.count];
	if (!starts_with(name, frame.name) || !strchr(" :", name[strlen(frame.name)]))
		return text("the open frame is %s", frame.name);
	if (!starts_with(frame.name, "t_"))
		return NULL;
	notes = notes_in(name + strlen(frame.name));
	comparison->traced_notes |= notes;
	thread->depth--;
	/* Probes see nothing more of a thread that exits without running a destructor. */
	return check_note(frame.name, notes, UNWOUND,
			  frame.is_unwinding && !(notes & NEVER_RETURNED));
}

static const char *take_traced(struct comparison *comparison, char *line)
{
	char *entry = strstr(line, "] | ");
	struct compared_thread *thread;

	if (!*line || *line == '#')
		return NULL;
	if (!entry || !strchr(line, '['))
		return "not a line of a tree";
	thread = thread_of(comparison, strtol(strchr(line, '[') + 1, NULL, 10));
	entry += 4 + strspn(entry + 4, " ");
	if (starts_with(entry, "/* gap") && !(comparison->leniency & ANY_GAPS))
		return text("%s", entry);
	if (starts_with(entry, "/*"))
		return NULL;
	if (starts_with(entry, "} /* "))
		return close_frame(comparison, thread, entry + 5);
	return open_frame(comparison, thread, entry);
}

static const char *compare_totals(const struct comparison *comparison)
{
	unsigned missing = comparison->reported_notes & ~comparison->traced_notes;
	unsigned extra = comparison->traced_notes & ~comparison->reported_notes & ~TAIL_CALL;
	const struct compared_thread *thread;

	for (size_t at = 0; (thread = map_next(&comparison->threads, &at));) {
		if (thread->matched < thread->reported.count)
			return text("thread %ld lacks call %zu, of %s", thread->tid,
				    thread->matched + 1,
				    thread->reported.items[thread->matched].name);
		if (thread->open.count)
			return text("thread %ld leaves frames open", thread->tid);
	}
	for (size_t i = 0; i < comparison->tallies.count; i++) {
		const struct tally *tally = &comparison->tallies.items[i];

		if (tally->traced != tally->reported)
			return text("%s was called %ld times, not %ld", tally->name,
				    tally->reported, tally->traced);
	}
	if (missing)
		return text("no frame is marked '%s'", note_names[__builtin_ctz(missing)]);
	if (extra && !(comparison->leniency & ANY_NOTES))
		return text("a frame is wrongly marked '%s'", note_names[__builtin_ctz(extra)]);
	return comparison->threads.count ? NULL : "the tree is empty";
}

static void free_comparison(struct comparison *comparison)
{
	struct compared_thread *thread;

	for (size_t at = 0; (thread = map_next(&comparison->threads, &at));) {
		vec_free(&thread->reported);
		vec_free(&thread->open);
		free(thread);
	}
	map_free(&comparison->threads);
	vec_free(&comparison->tallies);
}

const char *compare_tree(const char *tree, const char *report, unsigned leniency)
{
	struct comparison comparison = { leniency, .deepest = SIZE_MAX };
	char *report_copy = strdup(report), *tree_copy = strdup(tree), *rest = report_copy;
	const char *fault = NULL;
	size_t line = 0;

	require(report_copy && tree_copy);
	while (rest)
		take_report(&comparison, strsep(&rest, "\n"));
	for (rest = tree_copy; rest && !fault; line++)
		fault = take_traced(&comparison, strsep(&rest, "\n"));
	fault = fault ? text("line %zu: %s", line, fault) : compare_totals(&comparison);
	free_comparison(&comparison);
	free(report_copy);
	free(tree_copy);
	return fault;
}
