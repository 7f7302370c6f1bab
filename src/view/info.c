/* What a recording says of itself, and what a full decode finds in it. */
#include "src/view/crash.h"
#include "src/view/names.h"
#include "src/view/text.h"

static char *put_key(struct view *view, const char *key)
{
	char *at = put_name(view, paint(view, view->at, BOLD), key, QUOTE_TEXT);

	return PUT(paint(view, PUT(at, ":"), PLAIN), " ");
}

static void print_text(struct view *view, const char *key, const char *value)
{
	view_commit(view, PUT(put_name(view, put_key(view, key), value, QUOTE_TEXT), "\n"));
}

static void print_number(struct view *view, const char *key, uint64_t value)
{
	view_commit(view, PUT(put_number(put_key(view, key), value), "\n"));
}

static void print_time(struct view *view, const char *key, uint64_t nanoseconds)
{
	view_commit(view, PUT(put_rounded(put_key(view, key), nanoseconds), "\n"));
}

static void print_missing(struct view *view, const struct pttrace_missing *missing)
{
	char *at = put_name(view, put_key(view, "missing"), missing->path, QUOTE_TEXT);

	if (*missing->build_id)
		at = PUT(put_name(view, PUT(at, " (build-id "), missing->build_id, QUOTE_TEXT),
			 ")");
	view_commit(view, PUT(put_name(view, PUT(at, ": "), missing->reason, QUOTE_TEXT), "\n"));
}

static void print_crash(struct view *view, const struct pttrace_crash *crash)
{
	char *at = put_crash(view, put_key(view, "crash"), crash->description, crash->site);

	view_commit(view, PUT(put_signed(PUT(at, ", thread "), crash->tid), "\n"));
}

void view_info(struct view *view)
{
	const struct pttrace_info *info;

	if (pttrace_skip(view->trace, view->error) < 0) {
		view->failed = true;
		return;
	}
	info = pttrace_info(view->trace);
	print_text(view, "engine", info->engine);
	print_text(view, "timed", info->timed ? "yes" : "no");
	if (info->timed && info->slowed)
		print_text(view, "slowed", info->slowed);
	for (size_t i = 0; i < info->fact_count; i++)
		print_text(view, info->facts[i].key, info->facts[i].value);

	if (info->timed)
		print_time(view, "duration", view_elapsed(view, info->end_time));
	print_number(view, "threads", info->threads);
	print_number(view, "gaps", info->gaps);
	if (info->timed && info->gaps)
		print_time(view, "gap time", info->gap_time);
	if (info->has_branches) {
		print_number(view, "call instructions", info->call_instructions);
		print_number(view, "return instructions", info->return_instructions);
	}
	for (size_t i = 0; i < info->crash_count; i++)
		print_crash(view, &info->crashes[i]);
	for (size_t i = 0; i < info->missing_count; i++)
		print_missing(view, &info->missing[i]);
	for (size_t i = 0; i < info->warning_count; i++)
		print_text(view, "warning", info->warnings[i]);
}
