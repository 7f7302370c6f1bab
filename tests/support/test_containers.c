#include "support/cursor.h"
#include "support/error.h"
#include "support/map.h"
#include "support/sorted.h"
#include "support/spill.h"
#include "support/vec.h"
#include "tests/lib/harness.h"

#include <errno.h>

static void a_map_agrees_with_an_array(void **state)
{
	enum {
		KEYS = 300
	};
	static char values[KEYS];
	void *model[KEYS] = { 0 };
	struct map map = { 0 };
	size_t count = 0, visited = 0;
	uint64_t seed = 1;

	(void)state;
	for (int step = 0; step < 20000; step++) {
		uint64_t key = random_below(&seed, KEYS), probe = random_below(&seed, KEYS);

		count -= model[key] != NULL;
		if (random_below(&seed, 2)) {
			model[key] = &values[random_below(&seed, KEYS)];
			assert_true(map_put(&map, key << 40, model[key]));
			count++;
		} else {
			assert_ptr_equal(map_remove(&map, key << 40), model[key]);
			model[key] = NULL;
		}
		assert_ptr_equal(map_get(&map, probe << 40), model[probe]);
		assert_int_equal(map.count, count);
	}
	for (size_t at = 0; map_next(&map, &at);)
		visited++;
	assert_int_equal(visited, count);
	map_free(&map);
}

static void a_vec_keeps_its_items_when_it_cannot_grow(void **state)
{
	VEC(uint64_t) vec = { 0 };
	volatile size_t too_many = SIZE_MAX / 4;

	(void)state;
	require(vec_push(&vec, 7) && vec_extend(&vec, (size_t)100));
	assert_false(vec_reserve(&vec, too_many));
	assert_int_equal(vec.count, 100);
	assert_int_equal(vec.items[0], 7);
	assert_int_equal(vec.items[99], 0);
	vec_free(&vec);
}

/* The examples are those of the DWARF standard. */
static void a_cursor_reads_leb128_and_stops_at_the_end(void **state)
{
	struct cursor cursor = cursor_over("\xb9\x64\xff\x7e\x7ehi\0\x81", 9);

	(void)state;
	assert_int_equal(cursor_uleb(&cursor), 12857);
	assert_int_equal(cursor_sleb(&cursor), -129);
	assert_int_equal(cursor_sleb(&cursor), -2);
	assert_string_equal(cursor_string(&cursor), "hi");
	assert_false(cursor.failed);
	assert_string_equal(cursor_string(&cursor), "");
	assert_true(cursor.failed);
	assert_int_equal(cursor_u32(&cursor), 0);
}

static void an_error_can_quote_itself(void **state)
{
	struct pttrace_error error;

	(void)state;
	assert_int_equal(error_os(&error, ENOENT, "cannot open %s", "x"), -1);
	error_set(&error, PTTRACE_EINVAL, "--maps: %s", error.message);
	assert_string_equal(error.message, "--maps: cannot open x: No such file or directory");
	assert_int_equal(error.code, PTTRACE_EINVAL);
}

/* Large enough to be in a file. Keys repeat, and those of some rounds are nearly in order. */
static void a_spilled_array_sorts_stably(void **state)
{
	enum {
		COUNT = 200003
	};
	struct item {
		uint64_t key, serial;
	};

	(void)state;
	for (uint64_t spread = 100, seed = 1; spread <= 1000000; spread *= 100) {
		SPILL(struct item) spilled = { 0 };
		VEC(struct item) expected = { 0 };

		for (uint64_t i = 0; i < COUNT; i++) {
			struct item item = { i / 4 + random_below(&seed, spread), i };

			require(spill_push(&spilled, item) && vec_push(&expected, item));
		}
		assert_true(spilled.spill.is_mapped);
		require(spill_sort_by_key(&spilled) && vec_sort_by_key(&expected));
		assert_memory_equal(spilled.items, expected.items, COUNT * sizeof(struct item));
		spill_free(&spilled);
		vec_free(&expected);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_spilled_array_sorts_stably),
		cmocka_unit_test(a_map_agrees_with_an_array),
		cmocka_unit_test(a_vec_keeps_its_items_when_it_cannot_grow),
		cmocka_unit_test(a_cursor_reads_leb128_and_stops_at_the_end),
		cmocka_unit_test(an_error_can_quote_itself),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
