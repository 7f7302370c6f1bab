#include "decoder/pt/chosen.h"

#include "decoder/pt/ranges.h"

#include <string.h>

#define CACHE_SIZE 1024

struct cut {
	const struct recording *recording;
	struct branch *out;
	bool is_inside;
	struct {
		const struct function *function;
		bool is_chosen;
	} cache[CACHE_SIZE];
};

/* Whole functions are chosen, so one place speaks for the others of its function. */
static bool is_chosen(struct cut *cut, const place_t *place)
{
	size_t slot = place ? place->function_id % CACHE_SIZE : 0;

	if (!place)
		return false;
	if (cut->cache[slot].function != place->function) {
		cut->cache[slot].function = place->function;
		cut->cache[slot].is_chosen = is_in_range(cut->recording, place);
	}
	return cut->cache[slot].is_chosen;
}

static void take_transfer(struct cut *cut, struct branch branch)
{
	bool was_inside = cut->is_inside;

	cut->is_inside = is_chosen(cut, branch.to);
	if (was_inside && cut->is_inside) {
		*cut->out++ = branch;
	} else if (cut->is_inside) {
		*cut->out++ =
			(struct branch){ branch.time, .to = branch.to, .kind = BRANCH_RESUME };
	} else if (was_inside && branch.kind != BRANCH_RESUME) {
		branch.detail = STOP_FILTERED;
		*cut->out++ = branch;
		*cut->out++ = (struct branch){
			branch.time, { branch.to }, .kind = BRANCH_STOP, .detail = STOP_FILTERED
		};
	}
}

static void take(struct cut *cut, struct branch branch)
{
	switch (branch.kind) {
	case BRANCH_GAP:
		*cut->out++ = branch;
		cut->is_inside = false;
		break;
	case BRANCH_STOP:
	case BRANCH_TRANSACTION:
	case BRANCH_MARKER:
		if (cut->is_inside)
			*cut->out++ = branch;
		break;
	default:
		take_transfer(cut, branch);
	}
}

bool keep_chosen_code(struct pt_job *job, const struct recording *recording)
{
	struct job_output *output = &job->base.out;
	struct cut cut = { recording };
	size_t count = output->branches.count;
	struct branch *in;

	if (!count)
		return true;
	/* A branch becomes at most two, so the output never overtakes this copy. */
	if (!vec_reserve(&output->branches, 2 * count))
		return false;
	cut.out = output->branches.items;
	in = memcpy(cut.out + count, cut.out, count * sizeof(*in));
	job->begins_on &= is_chosen(&cut, in->to);
	for (size_t run = 0, i = 0; run < output->runs.count; run++) {
		size_t end =
			run + 1 < output->runs.count ? output->runs.items[run + 1].first : count;

		output->runs.items[run].first = cut.out - output->branches.items;
		for (cut.is_inside = false; i < end; i++)
			take(&cut, in[i]);
	}
	job->ends_on &= cut.is_inside;
	output->branches.count = cut.out - output->branches.items;
	return true;
}
