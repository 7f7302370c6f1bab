#include "tests/stack/rig.h"

#include <string.h>

static const place_t *random_place(struct rig *rig, uint64_t *seed)
{
	static const char *const names[] = {
		"a", "b", "c", "setjmp", "swapcontext", "runtime.schedule", "_Unwind_Resume"
	};

	return rig_place(rig, text("%s+%d", names[random_below(seed, COUNT_OF(names))],
				   (int)random_below(seed, 3)));
}

static struct branch random_branch(struct rig *rig, uint64_t *seed, uint64_t time)
{
	struct branch branch = { time, { random_place(rig, seed) }, random_place(rig, seed) };

	branch.kind = random_below(seed, random_below(seed, 4) ? BRANCH_JUMP_IMPORT + 1
							       : BRANCH_START + 1);
	branch.detail = random_below(seed, 8) ? 0 : random_below(seed, 4);
	if (branch.kind <= BRANCH_JUMP_IMPORT && !random_below(seed, 16))
		branch.to = NULL;
	if (branch.kind <= BRANCH_STOP && !random_below(seed, 16))
		branch.from = NULL;
	if (branch.kind == BRANCH_FORK)
		branch.value = 1 + (int64_t)random_below(seed, 4);
	return branch;
}

/* The rig checks the events. */
static void any_branches_give_balanced_events_however_they_are_batched(void **state)
{
	(void)state;
	for (uint64_t round = 0; round < 1000; round++) {
		uint64_t seed = round;
		const char *tree;
		struct rig rig;

		rig_open(&rig);
		for (int32_t tid = 1; tid <= 2; tid++) {
			struct branch_list *list = rig_source(&rig, tid, SIZE_MAX);

			for (uint64_t i = 0; i < 300; i++)
				rig_add(list, random_branch(&rig, &seed, (uint64_t)tid * 1000 + i),
					random_below(&seed, 2) < round % 3
						? 1000 + 8 * random_below(&seed, 12)
						: 0);
		}
		tree = rig_render(&rig, false);
		assert_true(count_of(tree, "(") > 20);
		rig.lists[0]->batch_size = rig.lists[1]->batch_size = 1 + round % 5;
		assert_string_equal(rig_render(&rig, false), tree);
		rig.has_no_fast_path = true;
		assert_string_equal(rig_render(&rig, false), tree);
		rig_close(&rig);
	}
}

static void a_strict_merge_is_in_time_order_and_looks_ahead_truly(void **state)
{
	(void)state;
	for (uint64_t round = 0; round < 50; round++) {
		uint64_t seed = round, last = 0, count = 0, peeked = 0;
		source_list sources = { 0 };
		struct pttrace_error error;
		struct branch_batch ahead;
		struct merge *merge;
		struct rig rig;

		rig_open(&rig);
		for (int32_t tid = 0; tid < 6; tid++) {
			struct branch_list *list =
				rig_source(&rig, tid, 1 + random_below(&seed, 40));
			uint64_t time = 1;

			list->source.interleaves = tid >= 4;
			for (int i = 0; i < 200; i++)
				rig_add(list,
					(struct branch){ .time = time += random_below(
								 &seed, 1 + (uint64_t)tid * 9) },
					0);
			require(vec_push(&sources, &list->source));
		}
		merge = merge_new(&sources, true, UINT64_MAX);
		while (merge_advance(merge, &error) > 0) {
			const struct branch_batch *batch = merge_current(merge);

			if (peeked)
				assert_int_equal(batch->branches->time, peeked);
			peeked = random_below(&seed, 2) && merge_peek(merge, 0, &ahead)
					 ? ahead.branches->time
					 : 0;
			for (size_t i = 0; i < batch->count; i++, count++) {
				assert_true(batch->branches[i].time >= last);
				last = batch->branches[i].time;
			}
		}
		assert_int_equal(count, 6 * 200);
		merge_free(merge);
		rig_close(&rig);
	}
}

static void a_stack_past_the_limit_is_cut_off_with_a_gap(void **state)
{
	struct branch_list *list;
	const char *tree;
	struct rig rig;
	struct branch call;

	(void)state;
	rig_open(&rig);
	list = rig_source(&rig, 1, SIZE_MAX);
	call = (struct branch){ 1, { rig_place(&rig, "r+1") }, rig_place(&rig, "r"), BRANCH_CALL };
	rig_add(list, (struct branch){ .kind = BRANCH_EXEC }, 0);
	for (int i = 0; i < DEPTH_MAX + 2; i++)
		rig_add(list, call, 0);
	tree = rig_render(&rig, false);
	assert_int_equal(count_of(tree, "GAP"), 1);
	assert_int_equal(count_of(tree, "[lost]"), DEPTH_MAX);
	assert_int_equal(count_of(tree, "[open]"), 2);
	rig_close(&rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_branches_give_balanced_events_however_they_are_batched),
		cmocka_unit_test(a_strict_merge_is_in_time_order_and_looks_ahead_truly),
		cmocka_unit_test(a_stack_past_the_limit_is_cut_off_with_a_gap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
