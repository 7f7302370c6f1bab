/* Answers depend neither on the order of the questions nor on the thread that asks. */
#include "tests/symbolize/common.h"

#include <libiberty/hashtab.h>
#include <pthread.h>

#define THREADS 4

struct asker {
	struct module *module;
	const address_list *sites;
	uint64_t seed; /* 0 for address order */
	uint64_t sum;
	pthread_t thread;
};

static uint64_t hash_name(const struct function *function)
{
	return function ? htab_hash_string(symbolizer_describe(symbolizer, function->id).name) : 0;
}

static uint64_t answer(struct module *module, uint64_t address, bool with_source)
{
	struct source_frame frames[2] = { 0 };
	struct extent extent;
	uint64_t facts[8] = { address };

	if (with_source)
		module_source(module, address, frames, COUNT_OF(frames));
	extent = module_function_at(module, address);
	facts[1] = extent.start << 32 | extent.end;
	facts[2] = extent.function->entry << 32 | extent.function->flags;
	facts[3] = hash_name(extent.function);
	facts[4] = hash_name(symbolizer_alias(symbolizer, extent.function, "setjmp"));
	facts[5] = module_landing_pad(module, address + 5);
	facts[6] = hash_name(frames[0].function);
	facts[7] = frames[0].line;
	return iterative_hash_object(facts, 0);
}

static void *ask(void *context)
{
	struct asker *asker = context;
	size_t count = asker->sites->count,
	       first = asker->seed ? random_below(&asker->seed, count) : 0;

	for (size_t i = 0; i < count; i++) {
		size_t index = (first + (asker->seed ? count - i : i)) % count;

		asker->sum += answer(asker->module, asker->sites->items[index], index % 64 == 0);
	}
	return NULL;
}

static void threads_agree_with_one_in_order(void **state)
{
	struct module *module = load(LIBC);
	address_list sites = call_sites_of(module);
	struct asker alone = { module, &sites }, askers[THREADS];

	(void)state;
	ask(&alone);
	restart((struct symbolizer_options){ 0 });
	module = symbolizer_module(symbolizer, LIBC, NULL);
	for (size_t i = 0; i < THREADS; i++) {
		askers[i] = (struct asker){ module, &sites, i + 1 };
		require(pthread_create(&askers[i].thread, NULL, ask, &askers[i]) == 0);
	}
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(askers[i].thread, NULL);
	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(askers[i].sum, alone.sum);
	vec_free(&sites);
}

int main(void)
{
	const struct CMUnitTest tests[] = { symbolizer_test(threads_agree_with_one_in_order) };

	return run_in_scratch(tests);
}
