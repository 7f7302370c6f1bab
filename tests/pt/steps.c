#include "tests/pt/steps.h"

#include "decoder/model/job.h"
#include "decoder/model/recording.h"
#include "decoder/open.h"
#include "decoder/pt/source.h"
#include "tests/lib/harness.h"

#include <inttypes.h>

static void add_batch(step_list *steps, const struct branch_batch *batch,
		      struct symbolizer *symbolizer)
{
	for (size_t i = 0; i < batch->count; i++) {
		const struct branch *branch = &batch->branches[i];
		struct step step = { branch->kind, branch->time };

		if (branch->kind == BRANCH_MARKER) { /* every PTW packet has this value */
			assert_int_equal(branch->value, 0x82028202);
			continue;
		}
		if (branch->kind == BRANCH_GAP) {
			step.reason =
				text("%s",
				     symbolizer_describe(symbolizer, branch->to->function_id).name);
		} else {
			step.from = branch->from ? branch->from->address : 0;
			step.to = branch->to ? branch->to->address : 0;
		}
		require(vec_push(steps, step));
	}
}

step_list decode(const struct trace *trace, const struct pttrace_options *options)
{
	struct source_totals totals = { 0 };
	source_list sources = { 0 };
	struct source_context context = { NULL, options, NULL, &totals, &sources };
	struct pool *pool = pool_new(options->threads);
	struct recording *recording;
	struct pttrace_error error;
	struct branch_batch batch;
	struct pt_reader *reader;
	step_list steps = { 0 };
	int result;

	write_file("trace", trace->bytes.items, trace->bytes.count);
	context.recording = recording = recording_open("trace", options, &error);
	if (!recording)
		give_up("%s", error.message);
	context.places = places_new(recording->symbolizer);
	reader = pt_reader_new(recording, context.places);
	context.jobs = jobs_new(pool);
	require(pt_add_source(reader, &context, recording->streams.items, 0, &error) == 0);
	while ((result = sources.items[0]->next(sources.items[0], &batch, &error)) > 0)
		add_batch(&steps, &batch, recording->symbolizer);
	if (result < 0)
		give_up("%s", error.message);
	assert_int_equal(totals.bytes_read, trace->bytes.count);
	sources_free(&sources);
	pt_reader_free(reader);
	jobs_free(context.jobs);
	pool_free(pool);
	places_free(context.places);
	recording_close(recording);
	return steps;
}

const char *step_text(const struct step *step)
{
	static const char *const names[BRANCH_EXIT + 1] = {
		[BRANCH_CALL] = "call",         [BRANCH_RETURN] = "return",
		[BRANCH_JUMP] = "jump",         [BRANCH_JUMP_INDIRECT] = "jump*",
		[BRANCH_STOP] = "stop",         [BRANCH_RESUME] = "resume",
		[BRANCH_TRANSACTION] = "begin", [BRANCH_ABORT] = "abort",
	};

	if (step->kind == BRANCH_GAP)
		return text("gap: %s", step->reason);
	require(names[step->kind]);
	return text("%s%s%s", names[step->kind], step->from ? text(" %" PRIx64, step->from) : "",
		    step->to ? text(" > %" PRIx64, step->to) : "");
}
