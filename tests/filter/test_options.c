/* Errors, complaints and what the filters cost. */
#include "support/suggest.h"
#include "tests/filter/rig.h"

#include <string.h>
#include <unistd.h>

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

static const struct pttrace_thread thread = { 0, 40, 41 };

/* main > getuid > getppid and main > parse_file; all the complaints, a line for each. */
static const char *complaints_of(struct pttrace_options options)
{
	uint32_t main = named_function("main"), parse = named_function("parse_file");
	uint32_t outer = libc_function(getuid), inner = libc_function(getppid);
	const struct pttrace_event in[] = {
		{ 1010, .function = main },
		{ 1020, .function = outer, .depth = 1 },
		{ 1030, .function = inner, .depth = 2 },
		{ 1040, { 10 }, .function = inner, .depth = 2, .kind = PTTRACE_LEAVE },
		{ 1050, { 30 }, .function = outer, .depth = 1, .kind = PTTRACE_LEAVE },
		{ 1060, .function = parse, .depth = 1 },
		{ 1070, { 10 }, .function = parse, .depth = 1, .kind = PTTRACE_LEAVE },
		{ 1080, { 70 }, .function = main, .kind = PTTRACE_LEAVE },
	};
	struct filter *filter = must_filter(&options);
	const char *all = "", *one;
	events out = { 0 };

	feed(filter, &thread, in, COUNT_OF(in), &out);
	for (size_t i = 0; (one = filter_complaint(filter, i)); i++)
		all = text("%s%s\n", all, one);
	filter_free(filter);
	vec_free(&out);
	return all;
}

#define assert_complaints(wanted, ...)                                                             \
	assert_string_equal(complaints_of((struct pttrace_options){ __VA_ARGS__ }), wanted)

static void filters_that_match_are_silent(void **state)
{
	(void)state;
	assert_complaints("", .keep = LIST("ma*"), .hide = LIST("parse_file"), .tids = "7-41",
			  .pids = "40", .modules = LIST("libc.so.6", "libc", "/*/libc*"),
			  .min_duration = 70, .to = 10);
}

static void names_that_match_nothing_get_suggestions(void **state)
{
	(void)state;
	assert_complaints(
		"-F 'prase_file' matches no function that ran; did you mean parse_file?\n",
		.keep = LIST("main", "prase_file"));
	assert_complaints("-N 'Parse' matches no function that ran; did you mean parse_file?\n"
			  "-H 'zebra' matches no function that ran\n",
			  .drop = LIST("Parse"), .hide = LIST("zebra"));
	assert_complaints("-F 'getppid' matches nothing in scope, but getppid ran in libc.so.6; "
			  "add --all\n",
			  .keep = LIST("getppid"));
	assert_complaints(
		"--module 'libc.so.5' matches no module that ran; did you mean libc.so.6?\n",
		.modules = LIST("libc.so.5"));
	assert_complaints("--only-module 'app' matches no module that ran; did you mean app.py?\n",
			  .only_modules = LIST("app"), .all = true);
}

static void other_filters_say_when_they_leave_nothing(void **state)
{
	(void)state;
	assert_complaints("-t matches no call; the longest took 70ns\n", .min_duration = 71);
	assert_complaints(
		"-r matches no call; the last ends 80ns after the start of the recording\n",
		.from = 81);
	assert_complaints("the filters on names leave no call to show\n", .drop = LIST("main"));
	assert_contains(complaints_of((struct pttrace_options){ .tids = "41,50-60" }),
			"no thread matches 50-60");

	const char *lines =
		complaints_of((struct pttrace_options){ .pids = "41", .keep = LIST("main") });

	assert_contains(lines, "no process matches 41");
	assert_lacks(lines, "-F");
}

static void assert_refused(struct pttrace_options options, const char *message)
{
	struct pttrace_error error;

	assert_null(filter_new(&rig, &options, 0, &error));
	assert_int_equal(error.code, PTTRACE_EINVAL);
	assert_contains(error.message, message);
}

static void wrong_options_are_refused(void **state)
{
	static const char *const lists[] = { "",   "a",   "1,",  ",1",         "-1",
					     "1-", "5-4", "1 2", "2147483648", "1-2-3" };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(lists); i++)
		assert_refused((struct pttrace_options){ .tids = lists[i] }, "list of thread ids");
	assert_refused((struct pttrace_options){ .from = 2, .to = 1 }, "ends before it begins");
	rig.timed = false;
	assert_refused((struct pttrace_options){ .min_duration = 1 }, "has no timing");
	assert_refused((struct pttrace_options){ .to = 1 }, "has no timing");
	rig.timed = true;
}

static void threads_must_match_both_lists(void **state)
{
	struct pttrace_options options = { .pids = "7,10-12", .tids = "11-20" };
	struct filter *filter = must_filter(&options);

	(void)state;
	assert_true(filter_wants_thread(filter, 7, 11));
	assert_true(filter_wants_thread(filter, 12, 20));
	assert_false(filter_wants_thread(filter, 9, 11));
	assert_false(filter_wants_thread(filter, 10, 10));
	filter_free(filter);
}

static void all_without_filters_copies_nothing(void **state)
{
	struct pttrace_options options = { .all = true };
	struct filter *filter = must_filter(&options);
	struct pttrace_event event = { 0 };
	struct pttrace_batch batch = { &thread, &event, 1 };
	struct pttrace_error error;

	(void)state;
	assert_int_equal(filter_apply(filter, &batch, &error), 0);
	assert_ptr_equal(batch.events, &event);
	filter_free(filter);
}

static void markers_are_not_held_without_end(void **state)
{
	enum {
		MARKERS = 50000
	};
	struct pttrace_options options = { .all = true, .min_duration = 1000000000 };
	struct filter *filter = must_filter(&options);
	struct pttrace_event event = { 1, .function = named_function("main") };
	events out = { 0 };

	(void)state;
	feed(filter, &thread, &event, 1, &out);
	event.kind = PTTRACE_MARKER;
	for (size_t i = 0; i < MARKERS; i++) {
		feed(filter, &thread, &event, 1, &out);
		assert_true(i < out.count + 5000);
	}
	event.kind = PTTRACE_LEAVE;
	feed(filter, &thread, &event, 1, &out);
	assert_int_equal(out.count, MARKERS + 2);
	filter_free(filter);
	vec_free(&out);
}

static const char *suggested(const char *wanted, const char *const *names)
{
	struct suggestions near = suggestions_for(wanted);

	while (*names)
		suggest_offer(&near, *names++);
	return text("%s", suggest_text(&near));
}

static void nearest_names_come_first(void **state)
{
	(void)state;
	assert_string_equal(suggested("lookpu", LIST("main", "lookup", "eval")),
			    "; did you mean lookup?");
	assert_string_equal(
		suggested("eval", LIST("Tree::eval", "evil", "eval2", "eval2", "eval1")),
		"; did you mean eval1, eval2 or Tree::eval?");
	assert_string_equal(suggested("read", LIST("a_long_name_with_a_head")), "");
	assert_string_equal(suggested("*", LIST("main")), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(filters_that_match_are_silent),
		cmocka_unit_test(names_that_match_nothing_get_suggestions),
		cmocka_unit_test(other_filters_say_when_they_leave_nothing),
		cmocka_unit_test(wrong_options_are_refused),
		cmocka_unit_test(threads_must_match_both_lists),
		cmocka_unit_test(all_without_filters_copies_nothing),
		cmocka_unit_test(markers_are_not_held_without_end),
		cmocka_unit_test(nearest_names_come_first),
	};

	return cmocka_run_group_tests(tests, rig_open, rig_close);
}
