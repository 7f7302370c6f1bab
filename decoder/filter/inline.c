/* --inline. A trace shows an inlined function only through the calls made from it, so its frame
 * runs from the first of a row of such calls to the end of the last. */
#include "support/inline.h"
#include "decoder/filter/scope.h"
#include "decoder/model/place.h"

#define CHAIN_MAX 64

/* One inlined copy of a function; the line tells two copies in one caller apart. */
struct instance {
	uint32_t function, line;
};

/* The inlined functions around a call site, outermost first. */
struct chain {
	size_t count;
	struct instance instances[];
};

struct inliner {
	struct stage stage;
	struct arena arena;
	struct map chains; /* by site */
	bool has_sites, has_debug_information;
};

struct inline_frame {
	struct instance instance;
	uint64_t time;
	bool inlined;
	uint64_t in_calls; /* the durations of the calls that it made */
};

struct inliner_thread {
	VEC(struct inline_frame) frames;
	uint64_t time; /* of the last event */
	/* Durations leave out the tracer's cost. How much of it lies between calls is not known, so
	 * an inlined frame then gets just the time of its calls. */
	bool has_cost;
};

static struct chain *read_chain(struct inliner *inliner, const place_t *site)
{
	struct source_frame frames[CHAIN_MAX];
	size_t found = module_source(site->function->module, site->address - 1, frames, CHAIN_MAX);
	size_t count = found ? found - 1 : 0;
	struct chain *chain =
		arena_alloc(&inliner->arena, sizeof(*chain) + count * sizeof(struct instance));

	inliner->has_sites = true;
	inliner->has_debug_information |= found > 0;
	for (size_t i = count; chain && i-- > 0;)
		if (frames[i].function)
			chain->instances[chain->count++] =
				(struct instance){ frames[i].function->id, frames[i + 1].line };
	return chain;
}

/* How many frames lie below the inlined ones at the top. */
static size_t real_depth(const struct inliner_thread *thread)
{
	size_t depth = thread->frames.count;

	while (depth && thread->frames.items[depth - 1].inlined)
		depth--;
	return depth;
}

/* The chain between the frame @caller and its callee. NULL if memory ran out. */
static const struct chain *chain_of(struct inliner *inliner, const struct inline_frame *caller,
				    const struct pttrace_event *event)
{
	static const struct chain none;
	const struct scope *scope = inliner->stage.context->scope;
	const place_t *site = event->site;

	if (!caller || !site || event->notes & PTTRACE_SIGNAL || site->flags & FUNCTION_NO_CODE ||
	    site->function_id != caller->instance.function ||
	    (scope && scope_folds(scope, site->function_id)))
		return &none;

	struct chain *chain = map_get(&inliner->chains, (uintptr_t)site);

	if (chain)
		return chain;
	chain = read_chain(inliner, site);
	return chain && map_put(&inliner->chains, (uintptr_t)site, chain) ? chain : NULL;
}

/* The depth is set in place: to copy a struct that was just changed stalls the processor. */
HOT bool emit(const struct inliner_thread *thread, const struct pttrace_event *event,
	      event_list *out)
{
	if (!vec_push(out, *event))
		return false;
	out->items[out->count - 1].depth = thread->frames.count;
	return true;
}

static bool close_down_to(struct inliner_thread *thread, size_t depth, event_list *out)
{
	while (thread->frames.count > depth) {
		const struct inline_frame *frame = &thread->frames.items[--thread->frames.count];
		struct pttrace_event end = {
			.time = thread->time,
			.duration = thread->has_cost ? frame->in_calls : thread->time - frame->time,
			.function = frame->instance.function,
			.notes = PTTRACE_INLINED,
			.kind = PTTRACE_LEAVE,
		};

		if (thread->frames.count)
			thread->frames.items[thread->frames.count - 1].in_calls += end.duration;
		if (!emit(thread, &end, out))
			return false;
	}
	return true;
}

HOT bool open_frame(struct inliner_thread *thread, const struct pttrace_event *event,
		    struct inline_frame frame, event_list *out)
{
	return emit(thread, event, out) && vec_push(&thread->frames, frame);
}

static bool same_instance(const struct instance *a, const struct instance *b)
{
	return a->function == b->function && a->line == b->line;
}

static bool enter(struct inliner *inliner, struct inliner_thread *thread,
		  const struct pttrace_event *event, event_list *out)
{
	size_t base = real_depth(thread), shared = 0;
	const struct chain *chain =
		chain_of(inliner, base ? &thread->frames.items[base - 1] : NULL, event);

	if (!chain)
		return false;
	while (shared < chain->count && base + shared < thread->frames.count &&
	       same_instance(&chain->instances[shared],
			     &thread->frames.items[base + shared].instance))
		shared++;
	if (base + shared < thread->frames.count && !close_down_to(thread, base + shared, out))
		return false;
	for (size_t i = shared; i < chain->count; i++) {
		struct pttrace_event inlined = {
			.time = event->time,
			.function = chain->instances[i].function,
			.notes = PTTRACE_INLINED,
			.kind = PTTRACE_ENTER,
		};

		if (!open_frame(thread, &inlined,
				(struct inline_frame){ chain->instances[i], event->time, true },
				out))
			return false;
	}
	return open_frame(thread, event, (struct inline_frame){ { event->function }, event->time },
			  out);
}

static void leave(struct inliner_thread *thread, const struct pttrace_event *event)
{
	struct inline_frame *frame = &thread->frames.items[--thread->frames.count];

	thread->has_cost |= event->duration != event->time - frame->time;
	if (thread->frames.count)
		frame[-1].in_calls += event->duration;
}

static bool inliner_apply(struct stage *stage, void *state, const struct pttrace_batch *batch,
			  event_list *out)
{
	struct inliner_thread *thread = state;
	bool ok = true;

	for (size_t i = 0; ok && i < batch->count; i++) {
		const struct pttrace_event *event = &batch->events[i];

		if (event->kind == PTTRACE_ENTER) {
			ok = enter((struct inliner *)stage, thread, event, out);
		} else {
			ok = real_depth(thread) == thread->frames.count ||
			     close_down_to(thread, real_depth(thread), out);
			if (event->kind == PTTRACE_LEAVE)
				leave(thread, event);
			ok = ok && emit(thread, event, out);
		}
		thread->time = event->time;
	}
	return ok;
}

/* Inlined frames end with the last call in them, which only the next event shows. */
static uint64_t inliner_first_held(const struct stage *stage, const void *state)
{
	const struct inliner_thread *thread = state;

	(void)stage;
	return real_depth(thread) < thread->frames.count ? thread->time : UINT64_MAX;
}

static bool inliner_catch_up(struct stage *stage, void *state, uint64_t now, event_list *out)
{
	struct inliner_thread *thread = state;

	(void)stage;
	return thread->time >= now || close_down_to(thread, real_depth(thread), out);
}

static bool inliner_wanted(const struct pttrace_options *options)
{
	return options->inlines;
}

static void inliner_review(struct stage *stage, bool emptied, struct complaints *complaints)
{
	const struct inliner *inliner = (struct inliner *)stage;

	(void)emptied;
	if (inliner->has_sites && !inliner->has_debug_information)
		complain(complaints, "--inline found no debug information; build with -g");
}

static void inliner_free(struct stage *stage)
{
	struct inliner *inliner = (struct inliner *)stage;

	map_free(&inliner->chains);
	arena_free(&inliner->arena);
}

const struct stage_type inline_stage = {
	.size = sizeof(struct inliner),
	.thread_size = sizeof(struct inliner_thread),
	.item_size = sizeof(struct inline_frame),
	.wanted = inliner_wanted,
	.apply = inliner_apply,
	.first_held = inliner_first_held,
	.catch_up = inliner_catch_up,
	.review = inliner_review,
	.free = inliner_free,
};
