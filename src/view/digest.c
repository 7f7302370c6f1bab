#include "src/view/digest.h"

#include "src/view/text.h"

static inline void add_line(struct digest *digest, const struct pttrace_event *event,
			    uint64_t count)
{
	struct digest_line *line;

	if (!view_got(digest->view, vec_reserve(&digest->lines, digest->lines.count + 1)))
		return;
	line = &digest->lines.items[digest->lines.count++];
	line->event = *event;
	line->event.depth = digest->open.count;
	line->count = count;
}

static size_t first_sum(const struct digest *digest)
{
	return digest->open.count ? digest->open.items[digest->open.count - 1].sums : 0;
}

/* Calls add up by function; gaps, markers and time off the CPU only by kind. */
static size_t key_of(const struct pttrace_event *event)
{
	return event->kind == PTTRACE_LEAVE ? (size_t)event->function + PTTRACE_OFF_CPU + 1
					    : event->kind;
}

static inline void add_to_sum(struct digest *digest, const struct pttrace_event *event,
			      uint64_t count)
{
	uint64_t time = event->kind == PTTRACE_MARKER ? 0 : event->duration;
	struct digest_line *sum;
	uint32_t *latest;

	if (!view_reach(digest->view, &digest->latest_sums, key_of(event)) ||
	    !view_got(digest->view, vec_reserve(&digest->sums, digest->sums.count + 1)))
		return;
	latest = &digest->latest_sums.items[key_of(event)];
	if (*latest > first_sum(digest)) {
		sum = &digest->sums.items[*latest - 1];
		sum->count += count;
		sum->event.duration += time;
		return;
	}
	sum = &digest->sums.items[digest->sums.count++];
	sum->event = *event;
	sum->event.duration = time;
	sum->count = count;
	sum->shadowed = *latest;
	*latest = digest->sums.count;
}

static inline void drop_sums(struct digest *digest, size_t first)
{
	while (digest->sums.count > first) {
		const struct digest_line *sum = &digest->sums.items[--digest->sums.count];

		digest->latest_sums.items[key_of(&sum->event)] = sum->shadowed;
	}
}

static int compare_sums(const void *first, const void *second)
{
	const struct digest_line *a = first, *b = second;

	return COMPARE(b->event.duration, a->event.duration);
}

/* Moves the sums from @first on to the lines, longest first. */
static void keep_sums(struct digest *digest, size_t first)
{
	size_t count = digest->sums.count - first;

	if (count)
		qsort(digest->sums.items + first, count, sizeof(struct digest_line), compare_sums);
	for (size_t i = first; i < digest->sums.count; i++)
		add_line(digest, &digest->sums.items[i].event, digest->sums.items[i].count);
	drop_sums(digest, first);
}

static inline void add_leave(struct digest *digest, const struct pttrace_event *leave)
{
	const struct digest_frame *frame = &digest->open.items[digest->open.count - 1];

	if (leave->duration >= digest->least) {
		keep_sums(digest, frame->sums);
		digest->open.count--;
		add_line(digest, leave, 0);
	} else {
		drop_sums(digest, frame->sums);
		digest->lines.count = frame->line;
		digest->open.count--;
		add_to_sum(digest, leave, 1);
	}
}

void digest_add(struct digest *digest, const struct pttrace_event *event)
{
	bool has_length = event->kind != PTTRACE_MARKER || view_is_span_end(event);

	if (event->kind == PTTRACE_LEAVE) {
		if (digest->too_deep)
			digest->too_deep--;
		else if (digest->open.count)
			add_leave(digest, event);
	} else if (digest->open.count >= digest->levels) {
		digest->too_deep += event->kind == PTTRACE_ENTER;
	} else if (event->kind == PTTRACE_ENTER) {
		struct digest_frame frame = { digest->lines.count, digest->sums.count };

		add_line(digest, event, 0);
		view_got(digest->view, vec_push(&digest->open, frame));
	} else if ((has_length ? event->duration : 0) >= digest->least || view_is_crash(event)) {
		add_line(digest, event, 0);
	} else {
		add_to_sum(digest, event, 1);
	}
}

void digest_merge(struct digest *digest, const struct digest *inner)
{
	for (size_t i = 0; i < inner->lines.count; i++) {
		const struct digest_line *line = &inner->lines.items[i];

		if (!line->count)
			digest_add(digest, &line->event);
		else if (digest->open.count < digest->levels)
			add_to_sum(digest, &line->event, line->count);
	}
}

void digest_finish(struct digest *digest, uint64_t time)
{
	while (digest->open.count && !digest->view->failed) {
		struct pttrace_event leave =
			digest->lines.items[digest->open.items[digest->open.count - 1].line].event;

		leave.kind = PTTRACE_LEAVE;
		leave.notes |= PTTRACE_NEVER_RETURNED;
		leave.duration = time - leave.time;
		leave.time = time;
		add_leave(digest, &leave);
	}
	keep_sums(digest, 0);
	vec_free(&digest->sums);
	vec_free(&digest->latest_sums);
	vec_free(&digest->open);
}

/* @name is NULL unless all the events are calls of one function. */
static void print_sum(struct tree *tree, const struct pttrace_thread *thread,
		      const struct digest_line *sum, const struct label *name, const char *noun)
{
	struct view *view = tree->view;
	char *at = tree_begin_line(tree, thread, &sum->event, sum->event.kind != PTTRACE_MARKER);

	if (name)
		at = PUT(put_label(at, name), "; ");
	at = put_number(PUT(paint(view, at, CYAN), "/* "), sum->count);
	at = stpcpy(stpcpy(PUT(at, " "), noun), sum->count == 1 ? "" : "s");
	view_commit(view, PUT(paint(view, PUT(at, " */"), PLAIN), "\n"));
}

void digest_print(const struct digest *digest, struct tree *tree,
		  const struct pttrace_thread *thread)
{
	static const char *const nouns[] = {
		[PTTRACE_GAP] = "gap",
		[PTTRACE_MARKER] = "marker",
		[PTTRACE_OFF_CPU] = "short wait",
	};
	struct digest_line rest = { 0 };

	for (size_t i = 0; i < digest->lines.count; i++) {
		const struct digest_line *line = &digest->lines.items[i];
		const struct pttrace_event *event = &line->event;
		bool is_long = event->duration >= digest->least;

		if (!line->count) {
			tree_print(tree, &(struct pttrace_batch){ thread, event, 1 });
		} else if (event->kind != PTTRACE_LEAVE) {
			if (is_long || event->kind != PTTRACE_OFF_CPU)
				print_sum(tree, thread, line, NULL, nouns[event->kind]);
		} else if (is_long) {
			print_sum(tree, thread, line,
				  labels_get(tree->view, &tree->calls, event->function), "call");
		} else {
			uint64_t time = rest.event.duration + event->duration;

			rest = (struct digest_line){ *event, rest.count + line->count };
			rest.event.duration = time;
		}
		if (rest.count && (i + 1 == digest->lines.count || !line[1].count)) {
			if (rest.event.duration >= digest->least)
				print_sum(tree, thread, &rest, NULL, "other call");
			rest = (struct digest_line){ 0 };
		}
	}
}

void digest_free(struct digest *digest)
{
	vec_free(&digest->lines);
	vec_free(&digest->sums);
	vec_free(&digest->latest_sums);
	vec_free(&digest->open);
}
