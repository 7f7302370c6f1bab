#include "decoder/trace.h"
#include "tests/stack/rig.h"

#include <string.h>

static const place_t *random_place(struct rig *rig, uint64_t *seed)
{
	static const char *const names[] = {
		"a", "b", "c", "setjmp", "swapcontext", "runtime.schedule", "_Unwind_Resume", "plt"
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
		tree = rig_render(&rig);
		assert_true(count_of(tree, "(") > 20);
		rig.lists[0]->batch_size = rig.lists[1]->batch_size = 1 + round % 5;
		assert_string_equal(rig_render(&rig), tree);
		rig.has_no_fast_path = true;
		assert_string_equal(rig_render(&rig), tree);
		rig_close(&rig);
	}
}

static void batches_begin_in_time_order_and_the_merge_looks_ahead_truly(void **state)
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
		merge = merge_new(&sources, UINT64_MAX);
		while (merge_advance(merge, &error) > 0) {
			const struct branch_batch *batch = merge_current(merge);

			if (peeked)
				assert_int_equal(batch->branches->time, peeked);
			peeked = random_below(&seed, 2) && merge_peek(merge, 0, &ahead)
					 ? ahead.branches->time
					 : 0;
			assert_true(batch->branches->time >= last);
			last = merge_span(merge)->is_alone ? merge_span(merge)->end
							   : batch->branches->time;
			count += batch->count;
		}
		assert_int_equal(count, 6 * 200);
		merge_free(merge);
		rig_close(&rig);
	}
}

struct reading {
	size_t events, waiting_max;
};

static struct reading read_events(struct rig *rig, struct pttrace_options options)
{
	struct pttrace trace = { options, &rig->recording };
	struct reading reading = { 0 };
	source_list sources = { 0 };
	struct pttrace_error error;
	struct pttrace_batch batch;
	uint64_t last = 0;
	int result;

	rig->recording.timed = trace.options.all = true;
	for (size_t i = 0; i < rig->list_count; i++)
		require(vec_push(&sources, &rig->lists[i]->source));
	trace.pass.merge = merge_new(&sources, UINT64_MAX);
	trace.pass.filter = filter_new(&rig->recording, &trace.options, 1, &error);
	trace.builder = builder_new(&rig->recording, rig->places, trace.pass.merge);
	require(trace.pass.merge && trace.pass.filter && trace.builder);
	while ((result = pttrace_next(&trace, &batch, &error)) > 0) {
		const struct order *order = &trace.pass.order;

		for (size_t i = 0; options.time_ordered && i < batch.count; i++) {
			assert_true(batch.events[i].time >= last);
			last = batch.events[i].time;
		}
		for (size_t i = 0; i < order->heap.count; i++)
			if (order->heap.items[i].queue->events.count > reading.waiting_max)
				reading.waiting_max = order->heap.items[i].queue->events.count;
		reading.events += batch.count;
	}
	assert_int_equal(result, 0);
	pass_end(&trace);
	builder_free(trace.builder);
	return reading;
}

static void events_of_threads_side_by_side_come_in_time_order(void **state)
{
	static const struct pttrace_options filters[] = {
		{ 0 },
		{ .min_duration = 30 },
		{ .from = 500, .to = 2000 },
		{ .min_duration = 10, .from = 900 },
	};

	(void)state;
	for (uint64_t round = 0; round < 400; round++) {
		struct pttrace_options options = filters[round % COUNT_OF(filters)];
		uint64_t seed = round;
		size_t events;
		struct rig rig;

		rig_open(&rig);
		for (int32_t tid = 1; tid <= 4; tid++) {
			struct branch_list *list =
				rig_source(&rig, tid, 1 + random_below(&seed, 9));
			uint64_t time = 1 + random_below(&seed, 500);

			for (int i = 0; i < 300; i++) {
				time += random_below(&seed, random_below(&seed, 20) ? 4 : 300);
				rig_add(list, random_branch(&rig, &seed, time), 0);
			}
		}
		events = read_events(&rig, options).events;
		assert_true(events > 20);
		options.time_ordered = true;
		assert_int_equal(read_events(&rig, options).events, events);
		rig_close(&rig);
	}
}

static void a_thread_that_stalls_in_a_stub_holds_few_events_back(void **state)
{
	enum {
		CALLS = 20000
	};
	struct branch_list *quiet, *busy;
	struct reading reading;
	struct rig rig;

	(void)state;
	rig_open(&rig);
	quiet = rig_source(&rig, 1, 1);
	rig_script(&rig, quiet, "exec; resume main; call main+1 plt", 0);
	rig_script(&rig, quiet, "goto plt+1 f; ret main+1", 10 * CALLS);
	busy = rig_source(&rig, 2, 1);
	rig_script(&rig, busy, "exec; resume main", 10);
	for (int i = 0; i < CALLS; i++)
		rig_script(&rig, busy, "call main+1 f; ret main+1", 10);
	reading = read_events(&rig, (struct pttrace_options){ .time_ordered = true });
	assert_int_equal(reading.events, 2 * CALLS + 6);
	assert_in_range(reading.waiting_max, 1, CALLS / 4);
	rig_close(&rig);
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
	tree = rig_render(&rig);
	assert_int_equal(count_of(tree, "GAP"), 1);
	assert_int_equal(count_of(tree, "[lost]"), DEPTH_MAX);
	assert_int_equal(count_of(tree, "[open]"), 2);
	rig_close(&rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_branches_give_balanced_events_however_they_are_batched),
		cmocka_unit_test(batches_begin_in_time_order_and_the_merge_looks_ahead_truly),
		cmocka_unit_test(events_of_threads_side_by_side_come_in_time_order),
		cmocka_unit_test(a_thread_that_stalls_in_a_stub_holds_few_events_back),
		cmocka_unit_test(a_stack_past_the_limit_is_cut_off_with_a_gap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
