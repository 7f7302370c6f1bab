/* A call that begins and ends within a job, with only the fast path's cases inside, gives the same
 * events whatever its callers are, but for their depth. So a worker runs the fast path on an empty
 * stack. Where the loop stops, the frames still open are left to the builder, and the whole calls
 * before, between and after those are noted as prebuilt. The builder takes each such row in one
 * step if the thread's state allows, and otherwise reads its branches as usual. */
#include "decoder/stack/prebuild.h"

#include "decoder/stack/fast_path.h"

/* The builder is quicker to build fewer events again than to hand them on. */
enum {
	PREBUILT_EVENTS_MIN = 16
};

struct prebuild_worker {
	struct builder *builder; /* for its cache of imports */
	VEC(struct fast_frame) frames;
};

struct prebuilder {
	const struct recording *recording;
	struct places *places;
	struct prebuild_worker workers[WORKERS_MAX];
};

struct prebuilder *prebuilder_new(const struct recording *recording, struct places *places)
{
	struct prebuilder *prebuilder = calloc(1, sizeof(*prebuilder));

	if (prebuilder)
		*prebuilder = (struct prebuilder){ recording, places };
	return prebuilder;
}

void prebuilder_free(struct prebuilder *prebuilder)
{
	for (size_t i = 0; prebuilder && i < WORKERS_MAX; i++) {
		builder_free(prebuilder->workers[i].builder);
		vec_free(&prebuilder->workers[i].frames);
	}
	free(prebuilder);
}

/* True if the loop stopped at an import that it did not know, and now does. */
static bool learn_import(struct builder *builder, const struct branch *branch,
			 const struct branch *end)
{
	if (branch->kind > BRANCH_JUMP_IMPORT || branch->kind == BRANCH_RETURN || !branch->to)
		return false;
	branch += goes_to_plt(branch);
	return branch < end &&
	       (branch->kind == BRANCH_CALL_IMPORT || branch->kind == BRANCH_JUMP_IMPORT) &&
	       cache_import(builder, branch->from, branch->to);
}

/* The points just before and after the one or two branches that opened @frame. */
static void find_edges(const struct fast_frame *frame, struct fast_point *before,
		       struct fast_point *after)
{
	const struct branch *first = frame->branch;
	bool is_pair = goes_to_plt(first);
	uint64_t second = is_pair ? first[1].cost : 0, cost = frame->enter->time - frame->own_start;

	/* A call through a stub begins at its first branch, and a tail call at its second. */
	*after = (struct fast_point){ first + 1 + is_pair, frame->enter + 1,
				      cost + (frame->enter->notes ? 0 : second) };
	*before = (struct fast_point){ first, frame->enter, after->cost - second - first->cost };
}

static bool add_row(struct job_output *out, struct fast_point from, struct fast_point to,
		    uint32_t depth)
{
	return to.event - from.event < PREBUILT_EVENTS_MIN ||
	       vec_push(&out->prebuilt,
			(struct prebuilt){ from.branch, from.event, to.branch - from.branch,
					   to.event - from.event, depth, from.branch->time,
					   to.branch[-1].time, to.cost - from.cost });
}

/* Notes the whole calls from @from to where the run stopped. */
static bool add_rows(struct job_output *out, struct fast_point from, const struct fast_run *run)
{
	const struct fast_frame *frames = run->top + 1 - run->depth;

	for (uint32_t depth = 0; depth < run->depth; depth++) {
		struct fast_point before, after;

		find_edges(&frames[depth], &before, &after);
		if (!add_row(out, from, before, depth))
			return false;
		from = after;
	}
	return add_row(out, from, run->at, run->depth);
}

static bool prebuild_run(struct prebuild_worker *worker, struct job_output *out,
			 const struct branch_batch *batch)
{
	const struct branch *end = batch->branches + batch->count;
	struct fast_run run = { { batch->branches, out->events.items + out->events.count },
				find_stack_pointer(batch, batch->branches, end),
				.imports = worker->builder->import_cache };

	while (run.at.branch < end) {
		struct fast_point from = run.at;

		if (run.end < run.at.branch)
			run.end = find_stack_pointer(batch, run.at.branch, end);
		run.depth = 0;
		fast_run_begin(&run, worker->frames.items);
		do
			fast_run_calls(&run);
		while (run.at.branch < run.end &&
		       learn_import(worker->builder, run.at.branch, run.end));
		if (!add_rows(out, from, &run))
			return false;
		run.at.branch += run.at.branch < end;
	}
	out->events.count = run.at.event - out->events.items;
	return !worker->builder->failed;
}

bool prebuild(void *context, struct job *job)
{
	struct prebuilder *prebuilder = context;
	struct prebuild_worker *worker = &prebuilder->workers[job->work.worker];
	struct job_output *out = &job->out;
	size_t count = out->branches.count;

	if (count < PREBUILT_EVENTS_MIN)
		return true;
	if (!worker->builder)
		worker->builder = builder_new(prebuilder->recording, prebuilder->places, NULL);
	/* A tail call gives two events. Only the part that is used takes memory. */
	if (!worker->builder || !vec_reserve(&out->events, 2 * out->branches.capacity) ||
	    !vec_reserve(&worker->frames, out->branches.capacity + 1))
		return false;
	for (size_t i = 0; i < out->runs.count; i++) {
		struct run *run = &out->runs.items[i];
		size_t end = i + 1 < out->runs.count ? run[1].first : count;
		struct branch_batch batch = { .branches = out->branches.items + run->first,
					      .count = end - run->first };

		if (out->stack_pointers.count)
			batch.stack_pointers = out->stack_pointers.items + run->first;
		run->first_prebuilt = out->prebuilt.count;
		if (!prebuild_run(worker, out, &batch))
			return false;
	}
	return vec_push(&out->prebuilt, (struct prebuilt){ out->branches.items + count });
}
