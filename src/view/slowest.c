/* The longest calls. Once they are ranked, it seeks to each for its callers and insides. */
#include "src/view/digest.h"
#include "src/view/ranking.h"
#include "src/view/text.h"
#include "support/now.h"

#define DEFAULT_CALLS 10
#define DEFAULT_LEVELS 32
#define WHOLE_EVENTS 60 /* a call with no more events inside is shown whole */
#define LONG_SHARE 50   /* inside the others, a call is long if it takes this part of the time */
#define CALLERS_MAX 40
#define IDLE_EVENTS_MAX 200000 /* to read between two winners; a seek costs about as much */
#define SLOW_SEEK_PART 8       /* a seek that takes this part of a pass has no checkpoints to use */

/* Recursion is one caller with a count. */
struct caller {
	uint32_t function, count;
};

struct winner {
	const struct long_call *call;
	struct digest digest;
	struct caller callers[CALLERS_MAX]; /* innermost first */
	size_t caller_count;
	bool has_more_callers;
	bool has_begun;
	struct winner *next;
};

struct slowest_thread {
	/* Lists of those yet to begin, in order, and of those being gathered, innermost first. */
	struct winner *waiting_calls, *waiting_spans, *calls, *spans;
	VEC(struct caller) stack;
	struct moment now;
};

struct slowest {
	struct view *view;
	struct winner *winners;
	size_t count;
	VEC(struct winner *) latest_first; /* those that may not have begun */
	size_t gathering, finished;
	VEC(struct slowest_thread) threads;
};

static bool is_span(const struct winner *winner)
{
	return winner->call->end.kind == PTTRACE_MARKER;
}

static struct moment beginning(const struct winner *winner)
{
	return is_span(winner) ? (struct moment){ interval_start(&winner->call->end) }
			       : winner->call->first;
}

static int compare_beginnings(const void *a, const void *b)
{
	return compare_moments(beginning(*(struct winner *const *)b),
			       beginning(*(struct winner *const *)a));
}

static void push(struct winner **list, struct winner *winner)
{
	winner->next = *list;
	*list = winner;
}

static struct winner *pop(struct winner **list)
{
	struct winner *winner = *list;

	*list = winner->next;
	return winner;
}

static void init_winner(struct view *view, struct winner *winner, const struct long_call *call)
{
	uint32_t levels = view->options->levels;
	bool whole = call->end.kind == PTTRACE_LEAVE && call->events <= WHOLE_EVENTS;

	winner->call = call;
	winner->digest = digest_new(view, whole ? 0 : call->end.duration / LONG_SHARE + 1,
				    levels ? levels : DEFAULT_LEVELS);
}

static void prepare(struct slowest *slowest, const struct ranking *ranking)
{
	struct view *view = slowest->view;
	struct winner **latest_first;

	slowest->winners = calloc(ranking->calls.count + 1, sizeof(*slowest->winners));
	if (view_got(view,
		     slowest->winners && vec_extend(&slowest->latest_first, ranking->calls.count)))
		slowest->count = ranking->calls.count;
	latest_first = slowest->latest_first.items;
	for (size_t i = 0; i < slowest->count; i++) {
		latest_first[i] = &slowest->winners[i];
		init_winner(view, latest_first[i], &ranking->calls.items[i]);
	}
	if (slowest->count)
		qsort(latest_first, slowest->count, sizeof(*latest_first), compare_beginnings);
	for (size_t i = 0; i < slowest->count; i++) {
		struct winner *winner = latest_first[i];
		size_t index = winner->call->thread->index;
		struct slowest_thread *thread;

		if (!view_reach(view, &slowest->threads, index))
			break;
		thread = &slowest->threads.items[index];
		push(is_span(winner) ? &thread->waiting_spans : &thread->waiting_calls, winner);
	}
}

static inline void follow_stack(struct view *view, struct slowest_thread *thread,
				const struct pttrace_event *event)
{
	struct caller *top =
		thread->stack.count ? &thread->stack.items[thread->stack.count - 1] : NULL;

	if (event->kind == PTTRACE_LEAVE && top)
		thread->stack.count -= !--top->count;
	else if (event->kind == PTTRACE_ENTER && top && top->function == event->function)
		top->count++;
	else if (event->kind == PTTRACE_ENTER)
		view_got(view, vec_push(&thread->stack, (struct caller){ event->function, 1 }));
}

static void begin(struct slowest *slowest, struct winner **waiting, struct winner **gathering)
{
	push(gathering, pop(waiting));
	(*gathering)->has_begun = true;
	slowest->gathering++;
}

static void finish(struct slowest *slowest, const struct slowest_thread *thread,
		   struct winner *winner)
{
	size_t depth = thread->stack.count;

	while (depth && winner->caller_count < CALLERS_MAX)
		winner->callers[winner->caller_count++] = thread->stack.items[--depth];
	winner->has_more_callers = depth;
	slowest->gathering--;
	slowest->finished++;
	digest_finish(&winner->digest, winner->call->end.time);
}

/* Calls nest, so only the innermost gathers events; it hands them on when it ends. */
static inline void gather_calls(struct slowest *slowest, struct slowest_thread *thread,
				const struct pttrace_event *event)
{
	struct winner *done;

	if (thread->waiting_calls &&
	    !compare_moments(thread->waiting_calls->call->first, thread->now))
		begin(slowest, &thread->waiting_calls, &thread->calls);
	if (!thread->calls)
		return;
	digest_add(&thread->calls->digest, event);
	if (compare_moments(thread->calls->call->last, thread->now))
		return;
	done = pop(&thread->calls);
	finish(slowest, thread, done);
	if (thread->calls)
		digest_merge(&thread->calls->digest, &done->digest);
}

/* Spans can overlap in any way, and are known only by their times. */
static void gather_spans(struct slowest *slowest, struct slowest_thread *thread,
			 const struct pttrace_event *event)
{
	while (thread->waiting_spans && beginning(thread->waiting_spans).time <= event->time)
		begin(slowest, &thread->waiting_spans, &thread->spans);
	for (struct winner **link = &thread->spans; *link;) {
		struct winner *span = *link;

		if (!compare_moments(span->call->last, thread->now)) {
			finish(slowest, thread, pop(link));
			continue;
		}
		if (event->kind != PTTRACE_MARKER || event->time > beginning(span).time)
			digest_add(&span->digest, event);
		link = &span->next;
	}
}

static void gather_batch(struct slowest *slowest, const struct pttrace_batch *batch)
{
	struct slowest_thread *thread;

	if (batch->thread->index >= slowest->threads.count)
		return;
	thread = &slowest->threads.items[batch->thread->index];
	for (size_t i = 0; i < batch->count; i++) {
		moment_advance(&thread->now, &batch->events[i]);
		follow_stack(slowest->view, thread, &batch->events[i]);
		gather_calls(slowest, thread, &batch->events[i]);
		if (thread->spans || thread->waiting_spans)
			gather_spans(slowest, thread, &batch->events[i]);
	}
}

/* The seek repeats the enter events of the open frames, which rebuilds the stacks. */
static void seek_to_next(struct slowest *slowest)
{
	struct winner **latest_first = slowest->latest_first.items;
	struct view *view = slowest->view;

	while (latest_first[slowest->latest_first.count - 1]->has_begun)
		slowest->latest_first.count--;
	for (size_t i = 0; i < slowest->threads.count; i++) {
		slowest->threads.items[i].stack.count = 0;
		slowest->threads.items[i].now = (struct moment){ 0 };
	}
	if (pttrace_seek_time(view->trace,
			      beginning(latest_first[slowest->latest_first.count - 1]).time,
			      view->error) < 0)
		view->failed = true;
}

/* Ends at the end of the trace, so that pttrace_info() has the totals of all of it. */
static void gather(struct slowest *slowest, uint64_t pass_time)
{
	struct view *view = slowest->view;
	uint64_t end = pttrace_tell(view->trace), sought = 0;
	struct pttrace_batch batch;
	size_t idle = SIZE_MAX;
	bool may_seek = true;

	while (slowest->finished < slowest->count && !view->failed) {
		if (idle > IDLE_EVENTS_MAX && may_seek) {
			sought = monotonic_now();
			seek_to_next(slowest);
			idle = 0;
		}
		if (!view_next(view, &batch))
			return;
		may_seek &= !sought || monotonic_now() - sought < pass_time / SLOW_SEEK_PART;
		sought = 0;
		gather_batch(slowest, &batch);
		idle = slowest->gathering ? 0 : idle + batch.count;
	}
	if (may_seek && !view->failed && pttrace_seek(view->trace, end, view->error) < 0)
		view->failed = true;
	while (view_next(view, &batch))
		;
}

static char *put_key(struct view *view, const char *key)
{
	return paint(view, stpcpy(paint(view, view->at, DIM), key), PLAIN);
}

static void print_callers(struct tree *tree, const struct winner *winner)
{
	struct view *view = tree->view;
	char *at = put_key(view, "   callers: ");

	if (winner->has_more_callers)
		at = PUT(at, "... > ");
	for (size_t i = winner->caller_count; i--;) {
		const struct caller *caller = &winner->callers[i];

		at = put_label(at, labels_get(view, &tree->names, caller->function));
		if (caller->count > 1)
			at = PUT(put_number(PUT(at, " ("), caller->count), " deep)");
		view_commit(view, stpcpy(at, i ? " > " : "\n"));
		at = view->at;
	}
}

static void print_kernel_stack(struct view *view, const char *stack)
{
	char *at = put_key(view, "   kernel:  ");

	*put_name(view, view->scratch, stack, QUOTE_TEXT) = '\0';
	for (char *rest = view->scratch; rest;) {
		at = stpcpy(at, strsep(&rest, ";"));
		at = stpcpy(at, rest ? " > " : "\n");
	}
	view_commit(view, at);
}

static void print_heading(struct tree *tree, const struct long_call *call, size_t rank)
{
	struct view *view = tree->view;
	const struct pttrace_event *end = &call->end;
	char *at = PUT(put_number(paint(view, PUT(view->at, "\n"), BOLD), rank), ". ");

	at = put_label(at, labels_get(view, &tree->names, end->function));
	at = paint(view, put_rounded(PUT(at, ": "), call->duration), PLAIN);
	if (is_resumed_to_end(end))
		at = PUT(put_rounded(PUT(at, " (suspended in between; its last "), end->duration),
			 " are shown)");
	else if (end->notes & SHOWN_NOTES)
		at = PUT(put_notes(PUT(at, " ("), end->notes, ", "), ")");
	if (end->notes & PTTRACE_SPANS_GAP)
		at = PUT(at, " (with a gap inside)");
	view_commit(view, PUT(at, "\n"));

	at = put_signed(put_key(view, "   thread:  "), call->thread->tid);
	if (*call->thread->name)
		at = PUT(put_name(view, PUT(at, " ("), call->thread->name, QUOTE_TEXT), ")");
	view_commit(view, PUT(at, "\n"));

	/* As -r takes it. */
	at = put_seconds(
		put_key(view, "   range:   "),
		view_elapsed(view, end->kind == PTTRACE_LEAVE
					   ? call->first.time - (call->duration - end->duration)
					   : interval_start(end)));
	view_commit(view, PUT(put_seconds(PUT(at, "s~"), view_elapsed(view, end->time)), "s\n"));
}

static void print_winner(struct tree *tree, const struct winner *winner, size_t rank)
{
	const struct symbol *symbol = view_symbol(tree->view, winner->call->end.function);

	print_heading(tree, winner->call, rank);
	if (winner->caller_count)
		print_callers(tree, winner);
	if (symbol->kernel_stack)
		print_kernel_stack(tree->view, symbol->kernel_stack);
	digest_print(&winner->digest, tree, winner->call->thread);
}

static void slowest_free(struct slowest *slowest)
{
	for (size_t i = 0; i < slowest->count; i++)
		digest_free(&slowest->winners[i].digest);
	for (size_t i = 0; i < slowest->threads.count; i++)
		vec_free(&slowest->threads.items[i].stack);
	vec_free(&slowest->threads);
	vec_free(&slowest->latest_first);
	free(slowest->winners);
}

void view_slowest(struct view *view)
{
	uint64_t start = monotonic_now();
	struct slowest slowest = { view };
	struct ranking ranking;
	struct tree tree;

	if (!view_needs_times(view, "`pttrace report` counts its calls"))
		return;
	tree_open(&tree, view, BIT(FIELD_DURATION));
	tree.off_cpu = true;
	ranking_read(&ranking, view, view->options->limit ? view->options->limit : DEFAULT_CALLS);
	if (!ranking.calls.count && view->options->functions)
		view_none_chosen(view);
	prepare(&slowest, &ranking);
	gather(&slowest, monotonic_now() - start);
	view_print_engine(view);
	for (size_t i = 0; i < slowest.count; i++)
		print_winner(&tree, &slowest.winners[i], i + 1);
	slowest_free(&slowest);
	vec_free(&ranking.calls);
	tree_close(&tree);
}
