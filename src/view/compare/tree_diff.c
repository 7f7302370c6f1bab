/* `tree --diff`: where two runs part. Paired threads are read in step. Where they differ, the calls
 * that each makes next from the same frame are lined up, to find where they agree again. */
#include "src/view/compare/run.h"
#include "src/view/text.h"

#define DEFAULT_DIFFERENCES 5
#define CALLERS_SHOWN 12
#define LINES_SHOWN 20 /* of each side of a difference */
#define LEVELS_SHOWN 3
#define SIBLINGS_MAX 256          /* how far ahead to look for agreement, */
#define EVENTS_AHEAD_MAX 0x100000 /* if that is within this many events */
#define WHOLE_FRAME SIZE_MAX

struct comparison {
	struct view *view;
	struct run runs[2];
	size_t found, wanted;
	bool has_heading;

	/* In the first run. */
	VEC(struct pttrace_event) callers;
	struct pttrace_event previous[2]; /* the ends of the innermost frame's last call */
	bool has_previous;
	uint64_t equal_calls;
};

/* The keys of the next calls from the current frame. The last is KEY_END if the frame ends there.
 */
struct siblings {
	uint64_t keys[SIBLINGS_MAX];
	size_t count;
};

static void list_siblings(struct run *run, struct siblings *siblings)
{
	size_t depth = 0;

	siblings->count = 0;
	for (size_t i = 0; i < EVENTS_AHEAD_MAX && siblings->count < SIBLINGS_MAX; i++) {
		const struct pttrace_event *event = run_peek(run, i);

		if (!depth || !event)
			siblings->keys[siblings->count++] = run_key(run, event);
		if (!event || (!depth && event->kind == PTTRACE_LEAVE))
			break;
		depth += (event->kind == PTTRACE_ENTER) - (event->kind == PTTRACE_LEAVE);
	}
}

/* Whether @length calls agree from these places on, or all that are known. */
static bool agree(const struct siblings *sides, size_t first, size_t second, size_t length)
{
	if (first >= sides[0].count || second >= sides[1].count)
		return false;
	for (; length-- && first < sides[0].count && second < sides[1].count; first++, second++)
		if (sides[0].keys[first] != sides[1].keys[second])
			return false;
	return true;
}

/* Finds the fewest calls to skip in each run. One equal call can be chance, so a longer agreement
 * wins unless it takes many more skips. */
static void line_up(struct comparison *comparison, size_t skips[2])
{
	struct siblings sides[2];
	size_t limit;

	list_siblings(&comparison->runs[0], &sides[0]);
	list_siblings(&comparison->runs[1], &sides[1]);
	limit = sides[0].count + sides[1].count;
	skips[0] = skips[1] = WHOLE_FRAME;
	for (size_t sum = 1; sum < limit; sum++) {
		for (size_t first = 0; first <= sum; first++) {
			bool is_long = agree(sides, first, sum - first, 2);

			if (!is_long &&
			    (*skips != WHOLE_FRAME || !agree(sides, first, sum - first, 1)))
				continue;
			skips[0] = first;
			skips[1] = sum - first;
			if (is_long)
				return;
			limit = 2 * sum + 1;
		}
	}
}

static char *put_sign(const struct run *run)
{
	struct view *view = run->view;

	return paint(view,
		     stpcpy(paint(view, view->at, *run->sign == '-' ? RED : GREEN), run->sign),
		     PLAIN);
}

static void print_line(struct run *run, struct pttrace_event *events, size_t count, uint32_t depth)
{
	events[0].depth = events[count - 1].depth = depth;
	tree_print_line(&run->tree, &(struct pttrace_batch){ &run->current->thread, events, count },
			1);
}

/* Takes one call, or one gap or marker, and prints it while there are @lines to spare. Returns how
 * many calls it did not print. */
static uint64_t take_call(struct run *run, size_t *lines)
{
	struct pttrace_event events[2];
	uint32_t depth = 0, open = 0; /* the second counts printed frames */
	uint64_t hidden = 0;

	for (const struct pttrace_event *next; (next = run_peek(run, 0));) {
		size_t count = 1;
		bool is_shown;

		events[0] = *next;
		run->next++;
		depth -= events->kind == PTTRACE_LEAVE;
		next = run_peek(run, 0);
		if (events->kind == PTTRACE_ENTER && next && next->kind == PTTRACE_LEAVE) {
			events[count++] = *next;
			run->next++;
		}
		is_shown = events->kind == PTTRACE_LEAVE
				   ? depth < open
				   : (depth == open && depth < LEVELS_SHOWN && *lines) ||
					     view_is_crash(events);
		if (is_shown) {
			view_commit(run->view, put_sign(run));
			print_line(run, events, count,
				   (events->kind == PTTRACE_LEAVE ? --open : open) + 1);
			*lines -= *lines != 0;
		}
		hidden += !is_shown && events->kind == PTTRACE_ENTER;
		if (events->kind == PTTRACE_ENTER && count == 1) {
			open += is_shown;
			depth++;
		}
		if (!depth)
			break;
	}
	return hidden;
}

static void print_side(struct run *run, size_t calls)
{
	struct view *view = run->view;
	size_t lines = LINES_SHOWN;
	uint64_t hidden = 0;

	for (; calls && run_key(run, run_peek(run, 0)) != KEY_END; calls--)
		hidden += take_call(run, &lines);
	if (hidden) {
		char *at = put_number(PUT(paint(view, put_sign(run), DIM), "  /* and "), hidden);

		at = stpcpy(at, hidden == 1 ? " more call */" : " more calls */");
		view_commit(view, PUT(paint(view, at, PLAIN), "\n"));
	}
	view_flush(view);
}

static char *put_thread(struct view *view, char *at, const struct run_thread *thread)
{
	at = put_signed(PUT(at, "thread "), thread->thread.tid);
	at = PUT(put_name(view, PUT(at, " ("), thread->thread.name, QUOTE_TEXT), "), ");
	return stpcpy(put_number(at, thread->calls), thread->calls == 1 ? " call" : " calls");
}

static void print_heading(struct comparison *comparison)
{
	struct view *view = comparison->view;
	char *at = put_thread(view, PUT(paint(view, view->at, BOLD), "\n--- "),
			      comparison->runs[0].current);

	at = put_thread(view, PUT(at, "\n+++ "), comparison->runs[1].current);
	view_commit(view, PUT(paint(view, at, PLAIN), "\n"));
	comparison->has_heading = true;
}

static void print_callers(struct comparison *comparison)
{
	size_t count = comparison->callers.count;
	size_t first = count > CALLERS_SHOWN ? count - CALLERS_SHOWN : 0;
	struct view *view = comparison->view;
	char *at =
		put_number(PUT(paint(view, view->at, CYAN), "@@ after "), comparison->equal_calls);

	at = stpcpy(at, comparison->equal_calls == 1 ? " equal call" : " equal calls");
	for (size_t i = first; i < count; i++) {
		at = stpcpy(at, i > first ? " > " : first ? ", in ... > " : ", in ");
		at = put_label(at, labels_get(view, &comparison->runs->tree.names,
					      comparison->callers.items[i].function));
		view_commit(view, at);
		at = view->at;
	}
	view_commit(view, PUT(paint(view, at, PLAIN), "\n"));
}

static void print_difference(struct comparison *comparison)
{
	struct view *view = comparison->view;
	size_t skips[2];

	line_up(comparison, skips);
	if (!comparison->has_heading)
		print_heading(comparison);
	print_callers(comparison);
	if (comparison->has_previous) {
		view_commit(view, PUT(view->at, " "));
		print_line(comparison->runs, comparison->previous, 2, 1);
	}
	print_side(&comparison->runs[0], skips[0]);
	print_side(&comparison->runs[1], skips[1]);
	comparison->has_previous = false;
	comparison->equal_calls = 0;
	comparison->found++;
}

static void take_equal(struct comparison *comparison, const struct pttrace_event *event)
{
	if (event->kind == PTTRACE_ENTER) {
		view_got(comparison->view, vec_push(&comparison->callers, *event));
		comparison->has_previous = false;
		comparison->equal_calls++;
	} else if (event->kind == PTTRACE_LEAVE && comparison->callers.count) {
		comparison->previous[0] = comparison->callers.items[--comparison->callers.count];
		comparison->previous[1] = *event;
		comparison->has_previous = true;
	}
}

static void compare_threads(struct comparison *comparison, const struct run_thread *first,
			    const struct run_thread *second)
{
	struct run *runs = comparison->runs;

	run_follow(&runs[0], first);
	run_follow(&runs[1], second);
	comparison->has_heading = comparison->has_previous = false;
	comparison->callers.count = comparison->equal_calls = 0;
	while (comparison->found < comparison->wanted && !runs[0].view->failed &&
	       !runs[1].view->failed) {
		const struct pttrace_event *a = run_peek(&runs[0], 0), *b = run_peek(&runs[1], 0);

		if (run_key(&runs[0], a) != run_key(&runs[1], b)) {
			print_difference(comparison);
		} else if (a && b) {
			take_equal(comparison, a);
			runs[0].next++;
			runs[1].next++;
		} else {
			break;
		}
	}
}

enum likeness {
	SAME_CALLS,
	SAME_START,
	ANY_THREAD,
};

/* Takes the first unpaired thread of the second run that is enough like @thread. */
static struct run_thread *take_partner(struct run *other, struct run_thread *thread,
				       enum likeness likeness)
{
	for (size_t i = 0; !thread->is_paired && i < other->threads.count; i++) {
		struct run_thread *partner = &other->threads.items[i];

		if (!partner->is_paired &&
		    (likeness > SAME_CALLS || partner->hash == thread->hash) &&
		    (likeness > SAME_START || partner->first == thread->first)) {
			thread->is_paired = partner->is_paired = true;
			return partner;
		}
	}
	return NULL;
}

static void print_unpaired(struct comparison *comparison, struct run *run)
{
	for (size_t i = 0; i < run->threads.count && comparison->found < comparison->wanted; i++) {
		if (!run->threads.items[i].is_paired) {
			char *at = PUT(put_sign(run), " only in this run: ");

			view_commit(run->view,
				    PUT(put_thread(run->view, at, &run->threads.items[i]), "\n"));
			comparison->found++;
		}
	}
	view_flush(run->view);
}

static void compare(struct comparison *comparison)
{
	struct run *runs = comparison->runs;
	struct view *view = comparison->view;

	for (enum likeness likeness = SAME_CALLS; likeness <= ANY_THREAD; likeness++) {
		for (size_t i = 0; i < runs->threads.count; i++) {
			struct run_thread *thread = &runs->threads.items[i];
			const struct run_thread *partner = take_partner(&runs[1], thread, likeness);

			if (partner && likeness != SAME_CALLS &&
			    comparison->found < comparison->wanted)
				compare_threads(comparison, thread, partner);
		}
	}
	print_unpaired(comparison, &runs[0]);
	print_unpaired(comparison, &runs[1]);
	if (!comparison->found)
		view_commit(view, PUT(view->at, "# the two runs made the same calls\n"));
	else if (comparison->found == comparison->wanted)
		view_commit(view,
			    PUT(view->at, "# there may be more differences; -n sets how many\n"));
}

void view_tree_diff(struct view *view)
{
	struct comparison comparison = { view, .wanted = view->options->limit };
	struct view other;

	if (!comparison.wanted)
		comparison.wanted = DEFAULT_DIFFERENCES;
	view_open(&other, view->options->other, view->options, view->sink, view->error);
	run_open(&comparison.runs[0], view, "-");
	other.failed |= view->failed;
	run_open(&comparison.runs[1], &other, "+");
	if (!other.failed) {
		view_print_engine(view);
		compare(&comparison);
	}
	view->failed |= other.failed;
	run_close(&comparison.runs[0]);
	run_close(&comparison.runs[1]);
	vec_free(&comparison.callers);
	view_close(&other);
}
