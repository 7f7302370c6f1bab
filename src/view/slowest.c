/* The longest calls. Once they are ranked, a second pass gathers their callers and insides. */
#include "src/view/digest.h"
#include "src/view/ranking.h"
#include "src/view/text.h"

#define DEFAULT_CALLS 10
#define DEFAULT_LEVELS 32
#define WHOLE_EVENTS 60 /* a call with no more events inside is shown whole */
#define LONG_SHARE 50   /* inside the others, a call is long if it takes this part of the time */
#define CALLERS_MAX 40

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
	struct winner *next;
};

struct slowest_thread {
	/* Lists of those yet to begin, in order, and of those being gathered, innermost first. */
	struct winner *waiting_calls, *waiting_spans, *calls, *spans;
	VEC(struct caller) stack;
	uint64_t position;
};

struct slowest {
	struct view *view;
	struct winner *winners;
	size_t count;
	VEC(struct slowest_thread) threads;
};

static bool is_span(const struct winner *winner)
{
	return winner->call->end.kind == PTTRACE_MARKER;
}

static uint64_t beginning(const struct winner *winner)
{
	return is_span(winner) ? interval_start(&winner->call->end) : winner->call->first;
}

static int compare_beginnings(const void *a, const void *b)
{
	return COMPARE(beginning(*(struct winner *const *)b),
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
	bool whole = call->end.kind == PTTRACE_LEAVE && call->last - call->first <= WHOLE_EVENTS;

	winner->call = call;
	winner->digest = digest_new(view, whole ? 0 : call->end.duration / LONG_SHARE + 1,
				    levels ? levels : DEFAULT_LEVELS);
}

static void prepare(struct slowest *slowest, const struct ranking *ranking)
{
	struct winner **latest_first = calloc(ranking->calls.count + 1, sizeof(*latest_first));
	struct view *view = slowest->view;

	slowest->winners = calloc(ranking->calls.count + 1, sizeof(*slowest->winners));
	if (view_got(view, latest_first && slowest->winners))
		slowest->count = ranking->calls.count;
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
	free(latest_first);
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

static void finish(const struct slowest_thread *thread, struct winner *winner)
{
	size_t depth = thread->stack.count;

	while (depth && winner->caller_count < CALLERS_MAX)
		winner->callers[winner->caller_count++] = thread->stack.items[--depth];
	winner->has_more_callers = depth;
	digest_finish(&winner->digest, winner->call->end.time);
}

/* Calls nest, so only the innermost gathers events; it hands them on when it ends. */
static inline void gather_calls(struct slowest_thread *thread, const struct pttrace_event *event)
{
	struct winner *done;

	if (thread->waiting_calls && thread->waiting_calls->call->first == thread->position)
		push(&thread->calls, pop(&thread->waiting_calls));
	if (!thread->calls)
		return;
	digest_add(&thread->calls->digest, event);
	if (thread->calls->call->last != thread->position)
		return;
	done = pop(&thread->calls);
	finish(thread, done);
	if (thread->calls)
		digest_merge(&thread->calls->digest, &done->digest);
}

/* Spans can overlap in any way, and are known only by their times. */
static void gather_spans(struct slowest_thread *thread, const struct pttrace_event *event)
{
	while (thread->waiting_spans && beginning(thread->waiting_spans) <= event->time)
		push(&thread->spans, pop(&thread->waiting_spans));
	for (struct winner **link = &thread->spans; *link;) {
		struct winner *span = *link;

		if (span->call->last == thread->position) {
			finish(thread, pop(link));
			continue;
		}
		if (event->kind != PTTRACE_MARKER || event->time > beginning(span))
			digest_add(&span->digest, event);
		link = &span->next;
	}
}

static void gather(struct slowest *slowest)
{
	struct view *view = slowest->view;
	struct pttrace_batch batch;

	if (!view->failed && pttrace_rewind(view->trace, view->error) < 0)
		view->failed = true;
	while (view_next(view, &batch)) {
		struct slowest_thread *thread;

		if (batch.thread->index >= slowest->threads.count)
			continue;
		thread = &slowest->threads.items[batch.thread->index];
		for (size_t i = 0; i < batch.count; i++, thread->position++) {
			follow_stack(view, thread, &batch.events[i]);
			gather_calls(thread, &batch.events[i]);
			if (thread->spans || thread->waiting_spans)
				gather_spans(thread, &batch.events[i]);
		}
	}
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
	at = paint(view, put_rounded(PUT(at, ": "), end->duration), PLAIN);
	if (end->notes & SHOWN_NOTES)
		at = PUT(put_notes(PUT(at, " ("), end->notes, ", "), ")");
	if (end->notes & PTTRACE_SPANS_GAP)
		at = PUT(at, " (with a gap inside)");
	view_commit(view, PUT(at, "\n"));

	at = put_signed(put_key(view, "   thread:  "), call->thread->tid);
	if (*call->thread->name)
		at = PUT(put_name(view, PUT(at, " ("), call->thread->name, QUOTE_TEXT), ")");
	view_commit(view, PUT(at, "\n"));

	/* As -r takes it. */
	at = put_seconds(put_key(view, "   range:   "), view_elapsed(view, interval_start(end)));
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
	free(slowest->winners);
}

void view_slowest(struct view *view)
{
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
	gather(&slowest);
	view_print_engine(view);
	for (size_t i = 0; i < slowest.count; i++)
		print_winner(&tree, &slowest.winners[i], i + 1);
	slowest_free(&slowest);
	vec_free(&ranking.calls);
	tree_close(&tree);
}
