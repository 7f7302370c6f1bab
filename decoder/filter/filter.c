#include "decoder/filter/filter.h"

#include "decoder/filter/ids.h"

#include <string.h>
#include <sys/param.h>

/* -t comes before -r, so that it sees whole durations. */
static const struct stage_type *const stage_types[FILTER_STAGES] = {
	&python_stage, &scope_stage, &inline_stage, &name_stage, &duration_stage, &range_stage,
};

/* How a stage's state for a thread begins. */
typedef VEC(char) thread_state_t;

/* By the thread's index; NULL stands for all zeros. */
typedef VEC(thread_state_t *) state_list;

struct filter_checkpoint {
	state_list threads[COUNT_OF(stage_types)];
};

struct link {
	struct stage *stage;
	state_list threads;
	event_list out;
	bool passed_a_frame;
};

struct filter {
	struct stage_context context;
	struct ids pids, tids;
	struct link links[COUNT_OF(stage_types)];
	size_t link_count;
	size_t holders; /* pairs of a stage and a thread for which it holds events */
	bool saw_a_frame, complained;
	struct complaints complaints;
};

void complaints_add(struct complaints *complaints, const char *message)
{
	if (message)
		(void)vec_push(&complaints->messages, message);
}

static int add_stage(struct filter *filter, const struct stage_type *type,
		     struct pttrace_error *error)
{
	struct stage *stage = calloc(1, type->size);

	if (!stage)
		return error_nomem(error);
	*stage = (struct stage){ type, &filter->context };
	filter->links[filter->link_count++].stage = stage;
	if (type == &scope_stage)
		filter->context.scope = (struct scope *)stage;
	return type->start ? type->start(stage, error) : 0;
}

static bool is_wanted(const struct stage_type *type, const struct stage_context *context)
{
	return type->wanted ? type->wanted(context->options) : type->needed(context->recording);
}

static int filter_init(struct filter *filter, struct pttrace_error *error)
{
	const struct pttrace_options *options = filter->context.options;

	if ((options->min_duration || options->from || options->to) &&
	    !filter->context.recording->timed)
		return error_set(error, PTTRACE_EINVAL,
				 "%s has no timing, so it cannot be filtered by %s",
				 filter->context.recording->path,
				 options->min_duration ? "duration (-t)" : "time (-r)");
	if (ids_parse(&filter->pids, "process", options->pids, error) < 0 ||
	    ids_parse(&filter->tids, "thread", options->tids, error) < 0)
		return -1;
	for (size_t i = 0; i < COUNT_OF(stage_types); i++)
		if (is_wanted(stage_types[i], &filter->context) &&
		    add_stage(filter, stage_types[i], error) < 0)
			return -1;
	return 0;
}

struct filter *filter_new(const struct recording *recording, const struct pttrace_options *options,
			  uint64_t start_time, struct pttrace_error *error)
{
	struct filter *filter = calloc(1, sizeof(*filter));

	if (!filter) {
		error_nomem(error);
		return NULL;
	}
	filter->context = (struct stage_context){ recording, options, start_time };
	if (filter_init(filter, error) < 0) {
		filter_free(filter);
		return NULL;
	}
	return filter;
}

static void free_states(state_list *states)
{
	for (size_t i = 0; i < states->count; i++) {
		if (states->items[i])
			vec_free(states->items[i]);
		free(states->items[i]);
	}
	vec_free(states);
}

static void link_free(struct link *link)
{
	const struct stage_type *type = link->stage->type;

	free_states(&link->threads);
	if (type->free)
		type->free(link->stage);
	free(link->stage);
	vec_free(&link->out);
}

void filter_free(struct filter *filter)
{
	if (!filter)
		return;
	for (size_t i = 0; i < filter->link_count; i++)
		link_free(&filter->links[i]);
	ids_free(&filter->pids);
	ids_free(&filter->tids);
	vec_free(&filter->complaints.messages);
	arena_free(&filter->complaints.arena);
	free(filter);
}

bool filter_wants_thread(const struct filter *filter, int32_t pid, int32_t tid)
{
	return ids_have(&filter->pids, pid) && ids_have(&filter->tids, tid);
}

static bool has_a_frame(const struct pttrace_batch *batch)
{
	for (size_t i = 0; i < batch->count; i++)
		if (batch->events[i].kind == PTTRACE_ENTER)
			return true;
	return false;
}

static void *thread_state(struct link *link, size_t index)
{
	if (!vec_extend(&link->threads, index + 1))
		return NULL;
	if (!link->threads.items[index])
		link->threads.items[index] = calloc(1, link->stage->type->thread_size);
	return link->threads.items[index];
}

static uint64_t first_held(const struct link *link, const void *thread)
{
	const struct stage_type *type = link->stage->type;

	return thread && type->first_held ? type->first_held(link->stage, thread) : UINT64_MAX;
}

static bool is_holder(const struct filter *filter, const struct link *link, const void *thread)
{
	return filter->context.options->time_ordered && first_held(link, thread) != UINT64_MAX;
}

static bool link_apply(struct filter *filter, struct link *link, struct pttrace_batch *batch)
{
	void *thread = thread_state(link, batch->thread->index);

	link->out.count = 0;
	filter->holders -= is_holder(filter, link, thread);
	if (!thread || !vec_reserve(&link->out, batch->count) ||
	    !link->stage->type->apply(link->stage, thread, batch, &link->out))
		return false;
	filter->holders += is_holder(filter, link, thread);
	batch->events = link->out.items;
	batch->count = link->out.count;
	link->passed_a_frame = link->passed_a_frame || has_a_frame(batch);
	return true;
}

static bool apply_from(struct filter *filter, size_t first, struct pttrace_batch *batch)
{
	for (size_t i = first; i < filter->link_count && batch->count; i++)
		if (!link_apply(filter, &filter->links[i], batch))
			return false;
	return true;
}

int filter_apply(struct filter *filter, struct pttrace_batch *batch, struct pttrace_error *error)
{
	if (!filter_wants_thread(filter, batch->thread->pid, batch->thread->tid)) {
		batch->count = 0;
		return 0;
	}
	ids_note_seen(&filter->pids, batch->thread->pid);
	ids_note_seen(&filter->tids, batch->thread->tid);
	if (filter->link_count && !filter->saw_a_frame)
		filter->saw_a_frame = has_a_frame(batch);
	return apply_from(filter, 0, batch) ? 0 : error_nomem(error);
}

bool filter_holds_events(const struct filter *filter)
{
	return filter->holders;
}

uint64_t filter_first_held(const struct filter *filter)
{
	uint64_t first = UINT64_MAX;

	for (size_t i = 0; i < filter->link_count; i++) {
		const struct link *link = &filter->links[i];

		for (size_t k = 0; k < link->threads.count; k++)
			first = MIN(first, first_held(link, link->threads.items[k]));
	}
	return first;
}

bool filter_catch_up(struct filter *filter, uint64_t now, struct pttrace_batch *batch)
{
	batch->count = 0;
	for (size_t i = 0; i < filter->link_count && !batch->count; i++) {
		struct link *link = &filter->links[i];
		void *state = thread_state(link, batch->thread->index);

		if (!state)
			return false;
		if (!is_holder(filter, link, state))
			continue;
		link->out.count = 0;
		if (!link->stage->type->catch_up(link->stage, state, now, &link->out))
			return false;
		filter->holders -= !is_holder(filter, link, state);
		batch->events = link->out.items;
		batch->count = link->out.count;
		link->passed_a_frame |= has_a_frame(batch);
		if (!apply_from(filter, i + 1, batch))
			return false;
	}
	return true;
}

static void gather_complaints(struct filter *filter)
{
	bool got_a_frame = filter->saw_a_frame;

	ids_complain(&filter->pids, &filter->complaints);
	ids_complain(&filter->tids, &filter->complaints);
	/* With no thread chosen, the other filters had nothing to match. */
	if (filter->complaints.messages.count && !got_a_frame)
		return;
	for (size_t i = 0; i < filter->link_count; i++) {
		struct link *link = &filter->links[i];

		link->stage->type->review(link->stage, got_a_frame && !link->passed_a_frame,
					  &filter->complaints);
		got_a_frame = link->passed_a_frame;
	}
}

const char *filter_complaint(struct filter *filter, size_t index)
{
	if (!filter->complained)
		gather_complaints(filter);
	filter->complained = true;
	return index < filter->complaints.messages.count ? filter->complaints.messages.items[index]
							 : NULL;
}

static bool copy_states(state_list *copies, const state_list *states, const struct stage_type *type,
			size_t *size)
{
	free_states(copies);
	if (!vec_extend(copies, states->count))
		return false;
	*size += copies->capacity * sizeof(*copies->items);
	for (size_t i = 0; i < states->count; i++) {
		const thread_state_t *state = states->items[i];
		size_t bytes = state ? state->count * type->item_size : 0;
		thread_state_t *copy;

		if (!state)
			continue;
		copy = copies->items[i] = malloc(type->thread_size);
		if (!copy)
			return false;
		memcpy(copy, state, type->thread_size);
		copy->items = bytes ? malloc(bytes) : NULL;
		copy->capacity = copy->count;
		if (bytes && !copy->items)
			return false;
		if (bytes)
			memcpy(copy->items, state->items, bytes);
		*size += type->thread_size + bytes;
	}
	return true;
}

struct filter_checkpoint *filter_save(const struct filter *filter, size_t *size)
{
	struct filter_checkpoint *checkpoint = calloc(1, sizeof(*checkpoint));

	for (size_t i = 0; checkpoint && i < filter->link_count; i++) {
		const struct link *link = &filter->links[i];

		if (!copy_states(&checkpoint->threads[i], &link->threads, link->stage->type,
				 size)) {
			filter_checkpoint_free(checkpoint);
			return NULL;
		}
	}
	return checkpoint;
}

bool filter_restore(struct filter *filter, const struct filter_checkpoint *checkpoint)
{
	size_t size = 0;

	for (size_t i = 0; i < filter->link_count; i++) {
		struct link *link = &filter->links[i];

		if (!copy_states(&link->threads, &checkpoint->threads[i], link->stage->type, &size))
			return false;
	}
	return true;
}

void filter_checkpoint_free(struct filter_checkpoint *checkpoint)
{
	for (size_t i = 0; checkpoint && i < COUNT_OF(checkpoint->threads); i++)
		free_states(&checkpoint->threads[i]);
	free(checkpoint);
}

bool filter_position(struct filter *filter, const struct pttrace_thread *thread, uint64_t start,
		     uint64_t end, struct filter_position *position)
{
	*position = (struct filter_position){ .drops_all = !filter_wants_thread(filter, thread->pid,
										thread->tid) };
	if (position->drops_all)
		return true;
	for (size_t i = 0; i < filter->link_count; i++) {
		struct link *link = &filter->links[i];
		const struct stage_type *type = link->stage->type;
		const void *state = type->position ? thread_state(link, thread->index) : NULL;
		enum stage_answer answer =
			state ? type->position(link->stage, state, start, end, &position->stages[i])
			      : STAGE_NEEDS_THEM;

		if (answer == STAGE_NEEDS_THEM)
			return false;
		position->drops_all = answer == STAGE_DROPS_THEM;
		if (position->drops_all)
			break;
	}
	ids_note_seen(&filter->pids, thread->pid);
	ids_note_seen(&filter->tids, thread->tid);
	return true;
}

bool filter_start_at(struct filter *filter, const struct pttrace_thread *thread,
		     const struct filter_position *position)
{
	for (size_t i = 0; i < filter->link_count; i++) {
		struct link *link = &filter->links[i];
		const struct stage_type *type = link->stage->type;
		void *state = thread_state(link, thread->index);

		if (!state || (type->start_at && !type->start_at(state, position->stages[i])))
			return false;
	}
	return true;
}

void filter_absorb(struct filter *filter, const struct filter *other)
{
	filter->saw_a_frame |= other->saw_a_frame;
	for (size_t i = 0; i < filter->link_count; i++) {
		struct link *link = &filter->links[i];

		link->passed_a_frame |= other->links[i].passed_a_frame;
		if (link->stage->type->absorb)
			link->stage->type->absorb(link->stage, other->links[i].stage);
	}
}
