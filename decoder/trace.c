/* The public iterator: joins the recording, its sources, the stack builder and the filter. */
#include "decoder/details.h"
#include "decoder/filter/filter.h"
#include "decoder/log/source.h"
#include "decoder/model/task_source.h"
#include "decoder/open.h"
#include "decoder/pt/source.h"
#include "decoder/stack/builder.h"
#include "decoder/text/source.h"
#include "support/error.h"
#include "symbolize/elf/build_id.h"

#include <string.h>

/* What one pass over the recording needs. */
struct pass {
	struct source_totals totals;
	struct merge *merge;
	struct builder *builder;
	struct filter *filter;
	bool is_over, is_filtered;
};

struct pttrace {
	struct pttrace_options options;
	struct recording *recording;
	struct places *places;
	struct pt_reader *pt;
	struct pass pass;

	struct details_cache details;
	struct pttrace_info info;
	VEC(struct pttrace_missing) missing;
	VEC(struct build_id_text) missing_ids;
	VEC(const char *) warnings;
};

const char *pttrace_version(void)
{
	return PTTRACE_VERSION;
}

static void end_pass(struct pass *pass)
{
	filter_free(pass->filter);
	builder_free(pass->builder);
	merge_free(pass->merge);
	*pass = (struct pass){ 0 };
}

/* A thread that no filter wants still gives its children their first frames. */
static bool mark_parents(const struct recording *recording, struct map *parents)
{
	for (size_t i = 0; i < recording->task_events.count; i++) {
		struct task_event *event = &recording->task_events.items[i];

		if (event->change == TASK_FORK && !map_put(parents, (uint32_t)event->tid, event))
			return false;
	}
	return true;
}

/* The time of an option that counts from the start; @otherwise if it is not set or cannot be known.
 */
static uint64_t absolute(const struct pttrace *trace, uint64_t time, uint64_t otherwise)
{
	uint64_t start = trace->recording->start_time;

	return time && start && start + time > start ? start + time : otherwise;
}

static int add_pt_sources(struct pttrace *trace, const struct source_context *context,
			  struct pttrace_error *error)
{
	const struct recording *recording = trace->recording;
	const struct pttrace_options *options = &trace->options;
	struct map parents = { 0 };
	/* These filters depend on every caller, which only decoding from the start shows. */
	bool needs_callers = options->keep || options->drop || options->max_depth;
	uint64_t from = needs_callers ? 0 : absolute(trace, options->from, 0);
	int result = mark_parents(recording, &parents) ? 0 : error_nomem(error);

	for (size_t i = 0; i < recording->streams.count && !result; i++) {
		const struct aux_stream *stream = &recording->streams.items[i];

		if (stream->cpu >= 0 || map_get(&parents, (uint32_t)stream->tid) ||
		    filter_wants_thread(trace->pass.filter, stream->pid, stream->tid))
			result = pt_add_source(trace->pt, context, stream, from, error);
		else
			context->totals->bytes_read += stream->size;
	}
	map_free(&parents);
	return result;
}

static int add_sources(struct pttrace *trace, source_list *sources, struct pttrace_error *error)
{
	const struct source_context context = { trace->recording, &trace->options, trace->places,
						&trace->pass.totals, sources };

	if (trace->recording->is_text)
		return text_trace_add_sources(&context, error);
	if (add_pt_sources(trace, &context, error) || log_add_sources(&context, error))
		return -1;
	return task_add_source(&context, error);
}

static int start_filter(struct pttrace *trace, struct pttrace_error *error)
{
	filter_free(trace->pass.filter);
	trace->pass.filter =
		filter_new(trace->recording, &trace->options, trace->info.start_time, error);
	return trace->pass.filter ? 0 : -1;
}

/* Raw dumps and text say when they begin only by their first branch. */
static int find_start_time(struct pttrace *trace, struct pttrace_error *error)
{
	int result = merge_advance(trace->pass.merge, error);

	if (result <= 0)
		return result;
	trace->info.start_time = merge_current(trace->pass.merge)->branches->time;
	return start_filter(trace, error);
}

int pttrace_rewind(struct pttrace *trace, struct pttrace_error *error)
{
	struct pass *pass = &trace->pass;
	source_list sources = { 0 };

	end_pass(pass);
	if (start_filter(trace, error) || add_sources(trace, &sources, error)) {
		sources_free(&sources);
		return -1;
	}
	pass->merge = merge_new(&sources, trace->options.time_ordered,
				absolute(trace, trace->options.to, UINT64_MAX));
	if (pass->merge)
		pass->builder = builder_new(trace->recording, trace->places, pass->merge);
	if (!pass->builder)
		return error_nomem(error);
	return trace->info.timed && !trace->info.start_time ? find_start_time(trace, error) : 0;
}

static int take_options(struct pttrace_options *own, const struct pttrace_options *options,
			struct pttrace_error *error)
{
	if (options && options->size < sizeof(options->size))
		return error_set(error, PTTRACE_EINVAL,
				 "set the options' size to sizeof(struct pttrace_options)");
	for (size_t i = sizeof(*own); options && i < options->size; i++)
		if (((const char *)options)[i])
			return error_set(error, PTTRACE_EINVAL,
					 "an option is newer than libpttrace %s", PTTRACE_VERSION);
	if (options)
		memcpy(own, options, options->size < sizeof(*own) ? options->size : sizeof(*own));
	own->size = sizeof(*own);
	return 0;
}

static void describe(struct pttrace_info *info, const struct recording *recording)
{
	*info = (struct pttrace_info){
		.engine = recording->engine,
		.slowed = recording->slowed,
		.timed = recording->timed,
		.has_branches = recording->streams.count > 0,
		.has_switches = recording->has_switches,
		.start_time = recording->start_time,
		.facts = recording->facts.items,
		.fact_count = recording->facts.count,
		.bytes_total = recording->is_text ? recording->file_size : 0,
	};
	for (size_t i = 0; i < recording->streams.count; i++)
		info->bytes_total += recording->streams.items[i].size;
	for (size_t i = 0; i < recording->log_chunks.count; i++)
		info->bytes_total += recording->log_chunks.items[i].size;
}

static int set_up(struct pttrace *trace, const char *path, const struct pttrace_options *options,
		  struct pttrace_error *error)
{
	if (take_options(&trace->options, options, error))
		return -1;
	trace->recording = recording_open(path, &trace->options, error);
	if (!trace->recording)
		return -1;
	describe(&trace->info, trace->recording);
	trace->places = places_new(trace->recording->symbolizer);
	if (trace->places)
		trace->pt = pt_reader_new(trace->recording, trace->places, trace->options.threads);
	return trace->pt ? pttrace_rewind(trace, error) : error_nomem(error);
}

struct pttrace *pttrace_open(const char *path, const struct pttrace_options *options,
			     struct pttrace_error *error)
{
	struct pttrace *trace = calloc(1, sizeof(*trace));

	if (!trace)
		error_nomem(error);
	else if (!set_up(trace, path, options, error))
		return trace;
	pttrace_close(trace);
	return NULL;
}

void pttrace_close(struct pttrace *trace)
{
	if (!trace)
		return;
	end_pass(&trace->pass);
	pt_reader_free(trace->pt);
	places_free(trace->places);
	recording_close(trace->recording);
	details_cache_free(&trace->details);
	vec_free(&trace->missing);
	vec_free(&trace->missing_ids);
	vec_free(&trace->warnings);
	free(trace);
}

static int next_unfiltered(struct pass *pass, struct pttrace_batch *batch,
			   struct pttrace_error *error)
{
	int result;

	if (!pass->builder)
		return error_set(error, PTTRACE_EINVAL,
				 "the trace could not be rewound; open it again");
	result = builder_next(pass->builder, batch, error);
	pass->is_over = !result;
	return result;
}

int pttrace_next(struct pttrace *trace, struct pttrace_batch *batch, struct pttrace_error *error)
{
	int result;

	trace->pass.is_filtered = true;
	while ((result = next_unfiltered(&trace->pass, batch, error)) > 0) {
		if (filter_apply(trace->pass.filter, batch, error))
			return -1;
		if (batch->count)
			break;
	}
	return result;
}

int pttrace_skip(struct pttrace *trace, struct pttrace_error *error)
{
	struct pttrace_batch batch;
	int result;

	trace->pass.is_filtered = false;
	while ((result = next_unfiltered(&trace->pass, &batch, error)) > 0)
		;
	return result;
}

static int compare_missing(const void *a, const void *b)
{
	const struct pttrace_missing *first = a, *second = b;
	int order = strcmp(first->path, second->path);

	return order ? order : strcmp(first->build_id, second->build_id);
}

/* If memory runs out, these lists stay short. */
static void list_missing(struct pttrace *trace)
{
	size_t count = 0;

	while (pt_missing_module(trace->pt, count))
		count++;
	if (count == trace->missing.count || !vec_reserve(&trace->missing_ids, count) ||
	    !vec_reserve(&trace->missing, count))
		return;
	for (size_t i = 0; i < count; i++) {
		struct module *module = pt_missing_module(trace->pt, i);
		struct build_id_text *id = &trace->missing_ids.items[i];

		*id = build_id_text(&module->build_id);
		trace->missing.items[i] =
			(struct pttrace_missing){ module->path, id->hex, module_problem(module) };
	}
	trace->missing.count = count;
	qsort(trace->missing.items, count, sizeof(*trace->missing.items), compare_missing);
}

static void list_warnings(struct pttrace *trace)
{
	const struct recording *recording = trace->recording;
	const struct pass *pass = &trace->pass;
	const char *complaint;
	bool kept = true;

	trace->warnings.count = 0;
	for (size_t i = 0; kept && i < recording->warnings.count; i++)
		kept = vec_push(&trace->warnings, recording->warnings.items[i]);
	for (size_t i = 0; kept && pass->is_over && pass->is_filtered &&
			   (complaint = filter_complaint(pass->filter, i));
	     i++)
		kept = vec_push(&trace->warnings, complaint);
}

const struct pttrace_info *pttrace_info(struct pttrace *trace)
{
	struct pttrace_info *info = &trace->info;
	const struct pass *pass = &trace->pass;
	const struct builder_totals *totals =
		pass->builder ? builder_totals(pass->builder) : &(struct builder_totals){ 0 };

	list_missing(trace);
	list_warnings(trace);
	info->bytes_read = pass->totals.bytes_read;
	info->call_instructions = pass->totals.call_instructions;
	info->return_instructions = pass->totals.return_instructions;
	info->end_time = totals->end_time;
	info->threads = totals->threads;
	info->gaps = totals->gaps;
	info->gap_time = totals->gap_time;
	info->missing = trace->missing.items;
	info->missing_count = trace->missing.count;
	info->warnings = trace->warnings.items;
	info->warning_count = trace->warnings.count;
	return info;
}

struct pttrace_function pttrace_function(struct pttrace *trace, uint32_t id)
{
	return public_function(trace->recording->symbolizer, id);
}

const struct pttrace_function_details *pttrace_function_details(struct pttrace *trace, uint32_t id)
{
	return details_of(&trace->details, trace->recording->symbolizer, id);
}

struct pttrace_location pttrace_locate(struct pttrace *trace, const struct pttrace_site *site,
				       bool with_line)
{
	const struct function *function = site ? site->function : NULL;
	struct pttrace_location location = { "", "" };
	struct pttrace_function about;
	struct source_frame source;

	if (!site)
		return location;
	/* A site with no address is a named one, such as a line of Python. */
	if (site->address) {
		uint8_t size = atomic_load_explicit(&site->branch_size, memory_order_relaxed);
		struct extent extent;

		location.address = site->address - (size ? size : 1);
		extent = module_function_at(function->module, location.address);
		function = extent.function ? extent.function : function;
		location.offset =
			location.address -
			(location.address >= function->entry ? function->entry : extent.start);
	}
	about = pttrace_function(trace, function->id);
	location.function = about.name;
	location.module = about.module;
	location.file = about.file;
	location.line = about.line;
	if (site->address && with_line &&
	    module_line(function->module, location.address, &source)) {
		location.file = source.file;
		location.line = source.line;
	}
	return location;
}
