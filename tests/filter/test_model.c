/* Random trees, options and batch sizes, against a model that sees a whole thread at once. */
#include "tests/filter/rig.h"

#include <fnmatch.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
	ROUNDS = 3000,
	THREADS = 3,
	EVENTS_MAX = 160,
	OWN_FUNCTIONS = 5,
	FUNCTIONS = 8,
};

static uint32_t functions[FUNCTIONS];

static const char *const globs[] = { "f0", "f1", "f[23]", "f*", "*4", "get*id", "gnu_*" };

static void make_functions(void)
{
	for (int i = 0; i < OWN_FUNCTIONS; i++)
		functions[i] = named_function(text("f%d", i));
	functions[5] = libc_function(getppid);
	functions[6] = libc_function(getuid);
	functions[7] = libc_function(gnu_get_libc_version);
}

static void random_thread(uint64_t *seed, events *list)
{
	struct pttrace_event open[EVENTS_MAX];
	size_t wanted = 1 + random_below(seed, EVENTS_MAX);
	uint64_t time = RIG_START_TIME + random_below(seed, 100);
	uint32_t depth = 0;

	while (list->count < wanted || depth) {
		uint64_t choice = list->count < wanted ? random_below(seed, 20) : 0;
		uint64_t elapsed = random_below(seed, 8);
		struct pttrace_event event = {
			.time = time += elapsed,
			.function = functions[random_below(seed, OWN_FUNCTIONS)],
			.depth = depth,
		};

		if (choice < 8 && depth) {
			event = open[--depth];
			event.kind = PTTRACE_LEAVE;
			event.duration = time - event.time;
			event.time = time;
		} else if (choice < 17) {
			event.function = functions[random_below(seed, FUNCTIONS)];
			event.notes = random_below(seed, 4) ? 0 : 1 << random_below(seed, 3);
			open[depth++] = event;
		} else {
			event.kind = PTTRACE_GAP + choice - 17;
			event.duration = elapsed;
		}
		require(vec_push(list, event));
	}
}

static const char *const *random_globs(uint64_t *seed, const char *list[3])
{
	size_t count = random_below(seed, 3) ? 0 : 1 + random_below(seed, 2);

	for (size_t i = 0; i < 3; i++)
		list[i] = i < count ? globs[random_below(seed, COUNT_OF(globs))] : NULL;
	return list;
}

static uint64_t now_and_then(uint64_t *seed, uint64_t bound)
{
	return random_below(seed, 3) ? 0 : random_below(seed, bound);
}

/* The enter event of the frame around event @index, or -1. */
static long parent_of(const events *list, long index)
{
	uint32_t depth = list->items[index].depth;

	while (--index >= 0 && list->items[index].depth >= depth)
		;
	return index;
}

static size_t leave_of(const events *list, size_t index)
{
	uint32_t depth = list->items[index].depth;

	while (list->items[++index].depth > depth)
		;
	return index;
}

static void renumber(events *list)
{
	uint32_t depth = 0;

	for (size_t i = 0; i < list->count; i++) {
		depth -= list->items[i].kind == PTTRACE_LEAVE;
		list->items[i].depth = depth;
		depth += list->items[i].kind == PTTRACE_ENTER;
	}
}

typedef bool rule(const struct pttrace_options *options, const events *list, long index);

/* Removes each event that @keeps refuses; a leave event goes with its enter event. */
static void sift(const struct pttrace_options *options, events *list, rule *keeps)
{
	bool kept[2 * EVENTS_MAX + 2] = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < list->count; i++) {
		if (list->items[i].kind != PTTRACE_LEAVE)
			kept[i] = keeps(options, list, i);
		if (list->items[i].kind == PTTRACE_ENTER)
			kept[leave_of(list, i)] = kept[i];
	}
	for (size_t i = 0; i < list->count; i++)
		if (kept[i])
			list->items[count++] = list->items[i];
	list->count = count;
	renumber(list);
}

static struct pttrace_function describe(const events *list, long index)
{
	return symbolizer_describe(rig.symbolizer, list->items[index].function);
}

static bool is_own(const events *list, long index)
{
	return index >= 0 && strcmp(describe(list, index).module, "app.py") == 0;
}

static bool in_scope(const struct pttrace_options *options, const events *list, long index)
{
	if (index < 0)
		return false;
	if (options->all || is_own(list, index) || list->items[index].notes & PTTRACE_SIGNAL)
		return true;
	return options->modules ? in_scope(options, list, parent_of(list, index))
				: is_own(list, parent_of(list, index));
}

static void drop_tail_notes(const struct pttrace_options *options, events *list)
{
	for (size_t i = 0; i < list->count && !options->all; i++) {
		if (list->items[i].kind != PTTRACE_ENTER ||
		    in_scope(options, list, parent_of(list, i)))
			continue;
		list->items[i].notes &= ~PTTRACE_TAIL_CALL;
		list->items[leave_of(list, i)].notes &= ~PTTRACE_TAIL_CALL;
	}
}

static bool matches(const char *const *patterns, const events *list, long index)
{
	for (; *patterns; patterns++)
		if (fnmatch(*patterns, describe(list, index).name, 0) == 0)
			return true;
	return false;
}

static bool is_inside(const char *const *patterns, const events *list, long index)
{
	return index >= 0 && (matches(patterns, list, index) ||
			      is_inside(patterns, list, parent_of(list, index)));
}

static bool has_name(const events *list, long index)
{
	return list->items[index].kind == PTTRACE_ENTER ||
	       list->items[index].kind == PTTRACE_MARKER;
}

static bool by_name(const struct pttrace_options *options, const events *list, long index)
{
	return !has_name(list, index) ||
	       ((!*options->keep || is_inside(options->keep, list, index)) &&
		!is_inside(options->drop, list, index) && !matches(options->hide, list, index) &&
		(!options->only_modules || is_own(list, index)));
}

static bool by_depth(const struct pttrace_options *options, const events *list, long index)
{
	uint32_t depth = list->items[index].depth;

	if (list->items[index].kind == PTTRACE_OFF_CPU)
		return depth || !*options->keep;
	return !has_name(list, index) || !options->max_depth || depth < options->max_depth;
}

static bool by_duration(const struct pttrace_options *options, const events *list, long index)
{
	return list->items[index].kind != PTTRACE_ENTER ||
	       list->items[leave_of(list, index)].duration >= options->min_duration;
}

static uint64_t window_start(const struct pttrace_options *options)
{
	return options->from ? RIG_START_TIME + options->from : 0;
}

static uint64_t window_end(const struct pttrace_options *options)
{
	return options->to ? RIG_START_TIME + options->to : UINT64_MAX;
}

static bool is_stretch(const struct pttrace_event *event)
{
	return event->kind == PTTRACE_GAP || event->kind == PTTRACE_OFF_CPU;
}

static bool by_time(const struct pttrace_options *options, const events *list, long index)
{
	const struct pttrace_event *event = &list->items[index];
	uint64_t start = event->time - (is_stretch(event) ? event->duration : 0);
	uint64_t end = event->kind == PTTRACE_ENTER ? list->items[leave_of(list, index)].time
						    : event->time;

	/* Of stretches that begin just as the range ends, only the first is looked at. */
	if (index && event[-1].time > window_end(options) && event->kind != PTTRACE_ENTER)
		return false;
	return start <= window_end(options) && end >= window_start(options);
}

static void clip(const struct pttrace_options *options, events *list)
{
	uint64_t from = window_start(options), to = window_end(options);

	for (size_t i = 0; i < list->count; i++) {
		struct pttrace_event *event = &list->items[i];

		if (is_stretch(event)) {
			uint64_t start = event->time - event->duration;

			event->time = event->time < to ? event->time : to;
			event->duration = event->time - (start > from ? start : from);
		} else if (event->kind == PTTRACE_ENTER) {
			struct pttrace_event *leave = &list->items[leave_of(list, i)];

			if (event->time < from) {
				event->time = from;
				leave->notes = event->notes |= PTTRACE_ENTERED_EARLIER;
			}
			if (leave->time > to) {
				leave->time = to;
				leave->notes |= PTTRACE_NEVER_RETURNED;
			}
			leave->duration = leave->time - event->time;
		}
	}
}

static void model(const struct pttrace_options *options, events *list)
{
	drop_tail_notes(options, list);
	sift(options, list, in_scope);
	sift(options, list, by_name);
	sift(options, list, by_depth);
	sift(options, list, by_duration);
	sift(options, list, by_time);
	clip(options, list);
}

static bool same_event(const struct pttrace_event *a, const struct pttrace_event *b)
{
	return a->time == b->time && a->duration == b->duration && a->function == b->function &&
	       a->depth == b->depth && a->notes == b->notes && a->kind == b->kind;
}

static void compare(int round, const events *wanted, const events *got)
{
	for (size_t i = 0; i < wanted->count && i < got->count; i++)
		if (!same_event(&wanted->items[i], &got->items[i]))
			give_up("round %d: event %zu differs", round, i);
	if (wanted->count != got->count)
		give_up("round %d: %zu events, not %zu", round, got->count, wanted->count);
}

static void feed_in_pieces(uint64_t *seed, struct filter *filter, const events *in, events *out)
{
	size_t fed[THREADS] = { 0 };

	for (size_t left = THREADS; left;) {
		uint32_t i = random_below(seed, THREADS);
		size_t rest = in[i].count - fed[i], count = 1 + random_below(seed, 30);

		if (!rest)
			continue;
		count = count < rest ? count : rest;
		feed(filter, &(struct pttrace_thread){ i, 1, 1 + i }, in[i].items + fed[i], count,
		     &out[i]);
		fed[i] += count;
		left -= count == rest;
	}
}

static void agrees_with_the_model(void **state)
{
	static const char *const libc[] = { "libc", NULL }, *const app[] = { "app.py", NULL };
	size_t passed = 0;

	(void)state;
	make_functions();
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t seed = round;
		const char *lists[3][3];
		struct pttrace_options options = { .all = !random_below(&seed, 3) };
		events in[THREADS] = { 0 }, out[THREADS] = { 0 };

		options.modules = random_below(&seed, 8) ? NULL : libc;
		options.only_modules = random_below(&seed, 8) ? NULL : app;
		options.keep = random_globs(&seed, lists[0]);
		options.drop = random_globs(&seed, lists[1]);
		options.hide = random_globs(&seed, lists[2]);
		options.max_depth = now_and_then(&seed, 6);
		options.min_duration = now_and_then(&seed, 60);
		options.from = now_and_then(&seed, 300);
		options.to = now_and_then(&seed, 300);
		options.to += options.to ? options.from : 0;
		for (int i = 0; i < THREADS; i++)
			random_thread(&seed, &in[i]);

		struct filter *filter = must_filter(&options);

		feed_in_pieces(&seed, filter, in, out);
		filter_free(filter);
		for (int i = 0; i < THREADS; i++) {
			model(&options, &in[i]);
			compare(round, &in[i], &out[i]);
			passed += out[i].count;
			vec_free(&in[i]);
			vec_free(&out[i]);
		}
	}
	assert_true(passed > (size_t)ROUNDS * 50);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(agrees_with_the_model) };

	return cmocka_run_group_tests(tests, rig_open, rig_close);
}
