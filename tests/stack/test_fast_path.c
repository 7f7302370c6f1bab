/* On real recordings, where imports and stubs occur, neither the fast path nor building in
 * the workers changes an event. */
#include "decoder/log/call_source.h"
#include "decoder/log/source.h"
#include "decoder/model/task_source.h"
#include "decoder/open.h"
#include "decoder/pt/source.h"
#include "decoder/stack/builder.h"
#include "decoder/stack/prebuild.h"
#include "tests/lib/harness.h"

/* Without the padding at its end. */
#define EVENT_BYTES (offsetof(struct pttrace_event, marker) + 1)

typedef VEC(struct pttrace_event) event_list;

enum way {
	GENERAL_RULES,
	FAST_PATH,
	PREBUILT
};

static event_list build(const struct recording *recording, struct places *places, enum way way)
{
	struct pt_reader *reader = pt_reader_new(recording, places);
	struct prebuilder *prebuilder = prebuilder_new(recording, places);
	struct pool *pool = pool_new(2);
	struct jobs *jobs = jobs_new(pool);
	struct pttrace_options options = { .subtract_cost = true };
	struct source_totals totals = { 0 };
	source_list sources = { 0 };
	struct source_context context = { recording, &options, places, &totals, &sources, jobs };
	event_list events = { 0 };
	struct pttrace_error error;
	struct pttrace_batch batch;
	struct builder *builder;
	struct merge *merge;
	int status;

	for (size_t i = 0; i < recording->streams.count; i++)
		require(!pt_add_source(reader, &context, &recording->streams.items[i], 0, &error));
	require(!log_add_sources(&context, &error) && !call_add_sources(&context, &error) &&
		!task_add_source(&context, &error));
	merge = merge_new(&sources, UINT64_MAX);
	builder = builder_new(recording, places, merge);
	require(merge && builder);
	if (way == GENERAL_RULES)
		builder_disable_fast_path(builder);
	if (way == PREBUILT)
		jobs_prebuild_with(jobs, prebuild, prebuilder);
	while ((status = builder_next(builder, &batch, &error)) > 0) {
		for (size_t i = 0; i < batch.count; i++) {
			require(vec_push(&events, batch.events[i]));
			events.items[events.count - 1].depth +=
				builder_prebuilt(builder)->depth_shift;
		}
	}
	assert_int_equal(status, 0);
	builder_free(builder);
	merge_free(merge);
	jobs_free(jobs);
	pool_free(pool);
	prebuilder_free(prebuilder);
	pt_reader_free(reader);
	return events;
}

static void compare_paths(const char *path)
{
	struct pttrace_error error;
	struct recording *recording = recording_open(path, &(struct pttrace_options){ 0 }, &error);
	struct places *places = recording ? places_new(recording->symbolizer) : NULL;
	event_list slow;

	require(places);
	slow = build(recording, places, GENERAL_RULES);
	assert_true(slow.count > 4);
	for (enum way way = FAST_PATH; way <= PREBUILT; way++) {
		event_list fast = build(recording, places, way);

		assert_int_equal(fast.count, slow.count);
		for (size_t i = 0; i < fast.count; i++)
			assert_memory_equal(&fast.items[i], &slow.items[i], EVENT_BYTES);
		vec_free(&fast);
	}
	vec_free(&slow);
	places_free(places);
	recording_close(recording);
}

static void released_recordings(void **state)
{
	(void)state;
	compare_paths(FIXTURES "/recordings/emulate.tar.zst");
	compare_paths(FIXTURES "/recordings/ftrace.tar.zst");
	compare_paths(FIXTURES "/recordings/pt-simulated.tar.zst");
	compare_paths(FIXTURES "/recordings/python.data");
}

/* Its calls go through imports and tail calls, and have a cost. */
static void a_translated_library(void **state)
{
	(void)state;
	run_ok(PTTRACE " record --engine translate -o sort.data -- sort " SOURCE_DIR "/docs/*.md");
	compare_paths("sort.data");
}

static void programs(void **state)
{
	static const char *const sources[] = { "binding.c",    "tail_calls.c", "longjmp.c",
					       "coroutines.c", "signals.c",    "fork.c" };
	const char *engine = *state;

	if (run(PTTRACE " record --engine %s -- /bin/true", engine).status)
		skip_because(text("the %s engine cannot run here", engine));
	for (size_t i = 0; i < COUNT_OF(sources); i++) {
		run_ok("test -e %zu || gcc -O2 -pthread " FIXTURES "/cases/%s -o %zu", i,
		       sources[i], i);
		run_ok("rm -f pttrace.data; " PTTRACE
		       " record --engine %s -- ./%zu; test -s pttrace.data",
		       engine, i);
		compare_paths("pttrace.data");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(released_recordings),
		cmocka_unit_test(a_translated_library),
		{ "emulated programs", programs, .initial_state = "emulate" },
		{ "translated programs", programs, .initial_state = "translate" },
		{ "probed programs", programs, .initial_state = "ftrace" },
	};

	return run_in_scratch(tests);
}
