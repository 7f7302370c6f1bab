#include "decoder/trace.h"
#include "decoder/perfdata/note.h"

#include "decoder/model/values.h"
#include "decoder/open.h"
#include "decoder/pt/source.h"
#include "decoder/stack/prebuild.h"
#include "support/error.h"
#include "symbolize/x86/encoding.h"

#include <string.h>
#include <sys/param.h>

#define CALL_SEARCH_MAX (1 << 20)

const char *pttrace_version(void)
{
	return PTTRACE_VERSION;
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
		.off_cpu_is_syscalls = recording->syscalls_are_off_cpu,
		.has_branches = recording->streams.count || recording->call_notes.count,
		.has_switches = recording->has_switches,
		.has_values = recording->signatures.count,
		.start_time = recording->start_time,
		.facts = recording->facts.items,
		.fact_count = recording->facts.count,
		.bytes_total = recording->is_text ? recording->file_size : 0,
	};
	for (size_t i = 0; i < recording->streams.count; i++)
		info->bytes_total += recording->streams.items[i].size;
	for (size_t i = 0; i < recording->call_notes.count; i++)
		if (recording->call_notes.items[i].kind == NOTE_CALLS)
			info->bytes_total += recording->call_notes.items[i].size;
	for (size_t i = 0; i < recording->log_chunks.count; i++)
		info->bytes_total += recording->log_chunks.items[i].size;
}

/* What lasts over any number of passes. False if memory ran out. */
static bool make_decoders(struct pttrace *trace)
{
	const struct recording *recording = trace->recording;

	trace->places = places_new(recording->symbolizer);
	trace->pool = pool_new(trace->options.threads);
	if (!trace->places || !trace->pool)
		return false;
	trace->jobs = jobs_new(trace->pool);
	trace->prebuilder = prebuilder_new(recording, trace->places);
	trace->pt = pt_reader_new(recording, trace->places);
	trace->builder = builder_new(recording, trace->places, NULL);
	if (!trace->jobs || !trace->prebuilder || !trace->pt || !trace->builder)
		return false;
	/* Alone, the builder is faster: its small batches stay in the first-level cache. */
	if (pool_workers(trace->pool) > 1)
		jobs_prebuild_with(trace->jobs, prebuild, trace->prebuilder);
	return true;
}

/* False if memory ran out. */
static bool list_crashes(struct pttrace *trace)
{
	const struct recording *recording = trace->recording;

	for (size_t i = 0; i < recording->crashes.count; i++) {
		const struct crash *crash = &recording->crashes.items[i];
		const place_t *text = crash_description(trace->places, crash);
		struct pttrace_crash shown = {
			crash->pid,     crash->tid,
			crash->signal,  crash_has_address(crash),
			crash->address, .site = crash_site(recording, trace->places, crash)
		};

		if (!text)
			return false;
		shown.description = pttrace_function(trace, text->function_id).name;
		if (!vec_push(&trace->crashes, shown))
			return false;
	}
	trace->info.crashes = trace->crashes.items;
	trace->info.crash_count = trace->crashes.count;
	return true;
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
	/* record -t leaves in some short calls, which would be counted as if they were all. */
	if (trace->options.min_duration < trace->recording->min_duration)
		trace->options.min_duration = trace->recording->min_duration;
	if (trace->options.subtract_cost &&
	    (trace->recording->has_costs || trace->recording->probe_cost) && trace->info.slowed)
		trace->info.slowed =
			arena_printf(&trace->recording->arena, "%s; durations leave that out",
				     trace->info.slowed);
	return make_decoders(trace) && list_crashes(trace) ? pass_start(trace, error)
							   : error_nomem(error);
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
	pass_end(trace);
	builder_free(trace->builder);
	jobs_free(trace->jobs);
	pool_free(trace->pool);
	prebuilder_free(trace->prebuilder);
	pt_reader_free(trace->pt);
	places_free(trace->places);
	recording_close(trace->recording);
	details_cache_free(&trace->details);
	vec_free(&trace->missing);
	vec_free(&trace->missing_ids);
	vec_free(&trace->warnings);
	vec_free(&trace->crashes);
	free(trace);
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
	const struct builder_totals *totals = builder_totals(trace->builder);

	list_missing(trace);
	list_warnings(trace);
	/* That takes system calls, and some callers ask often. */
	if (info->bytes_read != pass->totals.bytes_read)
		info->parallel_time = pool_work_time(trace->pool);
	info->bytes_read = pass->totals.bytes_read;
	info->subtracted_cost = pass->totals.cost;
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

size_t pttrace_values(struct pttrace *trace, const struct pttrace_event *event, char *text,
		      size_t capacity)
{
	if (!capacity)
		return 0;
	*text = '\0';
	return event->notes & PTTRACE_HAS_VALUES
		       ? values_text(trace->recording, event, text, capacity)
		       : 0;
}

/* A probe at a function's entry knows only where the call ends. This reads up to there from @start.
 * If that finds no call, it gives the last byte before the site. */
static uint64_t find_call(const struct pttrace_site *site, uint64_t start)
{
	struct x86_instruction insn;
	struct code code;

	if (!module_code(site->function->module, site->address - 1, &code))
		return site->address - 1;
	for (uint64_t at = MAX(start, code.start);
	     at < site->address && site->address - at <= CALL_SEARCH_MAX &&
	     x86_parse(X86_64, code.bytes + (at - code.start), code.end - at, &insn);
	     at += insn.size)
		if (at + insn.size == site->address &&
		    (insn.flow == X86_CALL || insn.flow == X86_CALL_INDIRECT))
			return at;
	return site->address - 1;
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
		struct extent extent = module_function_at(function->module, site->address - 1);

		location.address = size ? site->address - size : find_call(site, extent.start);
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
