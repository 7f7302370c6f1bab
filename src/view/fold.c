/* `tree --fold`: prints repeated calls, and repeated sequences of calls, once.
 *
 * Lines wait in a buffer. When a call ends, its lines are an item of its caller, with a hash of
 * their shape. An item that equals the one before is added into it; so is a sequence of items that
 * equals the sequence before. Counts are no part of a shape, so loops of any length are alike. */
#include "src/view/text.h"
#include "src/view/tree.h"
#include "src/view/values.h"
#include "support/hash.h"

#define PERIOD_MAX 64     /* items in a repeated sequence */
#define LINES_MAX 0x40000 /* of all threads; all are printed when there are more */
#define PRINTED SIZE_MAX

struct line {
	struct pttrace_event event;
	uint64_t count;
	uint32_t symbol;
	uint32_t body; /* not 0 in the line that heads a repeated sequence: the lines under it */
};

struct item {
	uint64_t hash;
	uint64_t sequence; /* the hash of the items that it repeats, if it has a period */
	size_t line;       /* its first */
	uint32_t period;
};

struct frame {
	size_t line; /* of its enter event, or PRINTED */
	size_t item; /* its first */
};

struct fold_thread {
	const struct pttrace_thread *thread;
	VEC(struct line) lines;
	VEC(struct item) items;
	VEC(struct frame) frames;
};

struct fold {
	struct view *view;
	struct tree tree;
	VEC(struct fold_thread) threads;
	size_t lines;
	VEC(const struct line *) heads; /* of the sequences that are being printed */
};

static uint64_t hash_items(const struct item *items, size_t count)
{
	uint64_t hash = count;

	for (size_t i = 0; i < count; i++)
		hash = hash_mix(hash, items[i].hash);
	return hash;
}

static bool is_marker_with_number(const struct pttrace_event *event)
{
	return event->kind == PTTRACE_MARKER && !view_is_span_end(event);
}

static uint64_t hash_line(const struct fold *fold, const struct line *line)
{
	const struct pttrace_event *event = &line->event;
	uint64_t hash = hash_mix(1, (uint64_t)line->symbol << 32 | (uint64_t)event->notes << 16 |
					    event->kind << 8 |
					    (event->kind == PTTRACE_MARKER ? event->marker : 0));

	if (has_values(event)) {
		const char *end = put_values(fold->view, fold->view->at, "", event, QUOTE_TEXT);

		for (const char *at = fold->view->at; at < end; at++)
			hash = hash_mix(hash, (unsigned char)*at);
	}
	if (is_marker_with_number(event))
		hash = hash_mix(hash, event->value);
	return fold->view->options->srcline ? hash_mix(hash, (uintptr_t)event->site) : hash;
}

/* Adds the lines from @from up to @end into those at @into, and closes the hole. */
static void add_lines(struct fold_thread *thread, size_t into, size_t from, size_t end)
{
	struct line *lines = thread->lines.items;

	for (size_t i = from; i < end; i++, into++) {
		lines[into].count += lines[i].count;
		if (lines[into].body || !is_marker_with_number(&lines[into].event))
			lines[into].event.duration += lines[i].event.duration;
	}
	memmove(lines + from, lines + end, (thread->lines.count - end) * sizeof(*lines));
	thread->lines.count -= end - from;
}

static uint64_t time_in(const struct fold_thread *thread, size_t from, size_t end, uint32_t depth)
{
	uint64_t time = 0;

	for (const struct line *line = thread->lines.items + from; from++ < end; line++)
		if (!line->body && line->event.kind == PTTRACE_LEAVE && line->event.depth == depth)
			time += line->event.duration;
	return time;
}

/* Turns the @period items from @first into a sequence that has happened once. There must be room
 * for one more line. */
static void begin_sequence(struct fold_thread *thread, struct item *first, size_t period,
			   size_t lines)
{
	struct line *head = &thread->lines.items[first->line];
	uint64_t sequence = hash_items(first, period);

	memmove(head + 1, head, (thread->lines.count++ - first->line) * sizeof(*head));
	head->count = 1;
	head->body = lines;
	*first = (struct item){ hash_mix(sequence, 1), sequence, first->line, period };
}

static bool repeats_before(const struct item *items, size_t period)
{
	for (size_t i = period; i--;)
		if (items[i].hash != (items - period)[i].hash)
			return false;
	return true;
}

/* Folds the innermost frame's last items, whose lines stop at @end, if they repeat those before. */
static void fold_sequence(struct fold_thread *thread, size_t first_item, size_t end)
{
	size_t count = thread->items.count - first_item;

	for (size_t period = 2; period < count && period <= PERIOD_MAX; period++) {
		struct item *last = thread->items.items + thread->items.count - period,
			    *head = last - 1;
		size_t from = last->line, size = end - from;
		struct line *line;

		if (2 * period <= count && repeats_before(last, period) &&
		    from - (last - period)->line == size) {
			head = last - period;
			begin_sequence(thread, head, period, size);
			from++;
		} else if (head->period != period || from - head->line != size + 1 ||
			   head->sequence != hash_items(last, period)) {
			continue;
		}
		add_lines(thread, head->line + 1, from, from + size);
		line = &thread->lines.items[head->line];
		line->count++;
		line->event.duration = time_in(thread, head->line, from, line->event.depth);
		thread->items.count = head + 1 - thread->items.items;
		return;
	}
}

static size_t first_item(const struct fold_thread *thread)
{
	return thread->frames.count ? thread->frames.items[thread->frames.count - 1].item : 0;
}

/* Takes the lines from @line on as the innermost frame's next item. Sequences are looked for only
 * when a different item comes, since until then the last may still be repeated. */
static void add_item(struct fold *fold, struct fold_thread *thread, uint64_t hash, size_t line)
{
	size_t size = thread->lines.count - line, first = first_item(thread);

	if (thread->items.count > first) {
		const struct item *last = &thread->items.items[thread->items.count - 1];

		if (last->hash == hash && line - last->line == size) {
			add_lines(thread, last->line, line, line + size);
			return;
		}
		fold_sequence(thread, first, line);
	}
	view_got(fold->view,
		 vec_push(&thread->items, (struct item){ hash, 0, thread->lines.count - size }));
}

static void add_leave(struct fold *fold, struct fold_thread *thread, struct line leave)
{
	struct frame frame = thread->frames.items[--thread->frames.count];
	uint64_t hash;

	fold_sequence(thread, frame.item, thread->lines.count);
	hash = hash_items(thread->items.items + frame.item, thread->items.count - frame.item);
	thread->items.count = frame.item;
	thread->lines.items[thread->lines.count++] = leave;
	if (frame.line == PRINTED)
		return;
	if (has_values(&thread->lines.items[frame.line].event))
		hash = hash_mix(hash, hash_line(fold, &thread->lines.items[frame.line]));
	add_item(fold, thread, hash_mix(hash, hash_line(fold, &leave)), frame.line);
}

static void add_event(struct fold *fold, struct fold_thread *thread,
		      const struct pttrace_event *event)
{
	struct line line = { *event, 1 };
	size_t index = thread->lines.count;

	/* Room for this line, and for the heads of the two sequences that it can complete. */
	if (!view_got(fold->view, vec_reserve(&thread->lines, index + 3) &&
					  vec_reserve(&thread->items, thread->items.count + 1)))
		return;
	if (event->kind != PTTRACE_OFF_CPU)
		line.symbol = view_symbol(fold->view, event->function)->index;
	if (event->kind == PTTRACE_LEAVE && thread->frames.count) {
		add_leave(fold, thread, line);
		return;
	}
	thread->lines.items[thread->lines.count++] = line;
	if (event->kind == PTTRACE_ENTER)
		view_got(fold->view,
			 vec_push(&thread->frames, (struct frame){ index, thread->items.count }));
	else
		add_item(fold, thread, hash_line(fold, &line), index);
}

/* A repeated sequence is indented like a call with no name. */
static void print_brace(struct fold *fold, const struct pttrace_thread *thread,
			const struct line *head, bool opens)
{
	struct pttrace_event event = head->event;
	struct view *view = fold->view;
	char *at;

	event.depth += fold->tree.added_depth = fold->heads.count;
	at = PUT(paint(view,
		       stpcpy(tree_begin_line(&fold->tree, thread, &event, !opens),
			      opens ? "{" : "}"),
		       CYAN),
		 " /* ");
	at = PUT(put_number(at, head->count), " times */");
	view_commit(view, PUT(paint(view, at, PLAIN), "\n"));
}

/* Returns the last line that it printed: a call with no callees takes two. */
static const struct line *print_line(struct fold *fold, const struct pttrace_thread *thread,
				     const struct line *line, const struct line *end)
{
	struct pttrace_event events[2] = { line->event };
	size_t count = 1;

	if (line->event.kind == PTTRACE_ENTER && line + 1 < end && !line[1].body &&
	    line[1].event.kind == PTTRACE_LEAVE)
		events[count++] = (++line)->event;
	events->depth += fold->tree.added_depth = fold->heads.count;
	tree_print_line(&fold->tree, &(struct pttrace_batch){ thread, events, count }, line->count);
	return line;
}

static void print_thread(struct fold *fold, struct fold_thread *thread)
{
	const struct line *end = thread->lines.items + thread->lines.count;

	for (const struct line *line = thread->lines.items; line < end; line++) {
		if (line->body) {
			print_brace(fold, thread->thread, line, true);
			view_got(fold->view, vec_push(&fold->heads, line));
			continue;
		}
		line = print_line(fold, thread->thread, line, end);
		while (fold->heads.count) {
			const struct line *head = fold->heads.items[fold->heads.count - 1];

			if (head + head->body != line)
				break;
			fold->heads.count--;
			print_brace(fold, thread->thread, head, false);
		}
	}
	for (size_t i = 0; i < thread->frames.count; i++)
		thread->frames.items[i] = (struct frame){ PRINTED };
	vec_free(&thread->lines);
	vec_free(&thread->items);
}

static void print_all(struct fold *fold)
{
	for (size_t i = 0; i < fold->threads.count && !fold->view->failed; i++)
		if (fold->threads.items[i].lines.count)
			print_thread(fold, &fold->threads.items[i]);
	fold->lines = 0;
}

static void add_batch(struct fold *fold, const struct pttrace_batch *batch)
{
	struct fold_thread *thread;

	if (!view_reach(fold->view, &fold->threads, batch->thread->index))
		return;
	thread = &fold->threads.items[batch->thread->index];
	thread->thread = batch->thread;
	fold->lines -= thread->lines.count;
	for (size_t i = 0; i < batch->count && !fold->view->failed; i++)
		if (batch->events[i].kind != PTTRACE_OFF_CPU || fold->tree.off_cpu)
			add_event(fold, thread, &batch->events[i]);
	fold->lines += thread->lines.count;
	if (fold->lines > LINES_MAX)
		print_all(fold);
}

void view_fold(struct view *view)
{
	struct fold fold = { view };
	struct pttrace_batch batch;

	tree_open(&fold.tree, view, TREE_FIELDS);
	tree_print_header(&fold.tree);
	while (view_next(view, &batch))
		add_batch(&fold, &batch);
	for (size_t i = 0; i < fold.threads.count && !view->failed; i++) {
		struct fold_thread *thread = &fold.threads.items[i];

		if (view_got(view, vec_reserve(&thread->lines, thread->lines.count + 1)))
			fold_sequence(thread, first_item(thread), thread->lines.count);
	}
	print_all(&fold);
	for (size_t i = 0; i < fold.threads.count; i++) {
		vec_free(&fold.threads.items[i].lines);
		vec_free(&fold.threads.items[i].items);
		vec_free(&fold.threads.items[i].frames);
	}
	vec_free(&fold.threads);
	vec_free(&fold.heads);
	tree_close(&fold.tree);
}
