/* The runtime logs a jump only if it leaves its function, so it needs the same boundaries that a
 * reader of the recording will see. It asks for those of each mapping that it comes to. */
#include "src/record/engines/translate/translator.h"
#include "src/record/session/targets.h"
#include "src/record/session/values.h"
#include "support/maps.h"
#include "symbolize/inventory.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

struct code_file {
	range_list ranges;
	struct map watches; /* by the function's entry: 1 + the number of its watch */
	bool uses_rseq;
};

int code_open(struct translator *translator, struct pttrace_error *error)
{
	struct recorder *recorder = translator->recorder;
	const struct record_options *options = recorder->options;
	target_list targets = { 0 };
	int result;

	if (targets_selection(recorder, &translator->selection, error))
		return -1;
	/* A name that matches nothing is refused before the program runs. */
	result = (options->only && targets_of_only(recorder, &targets, error)) ||
		 (options->trigger && targets_of_trigger(recorder, &targets, error));
	vec_free(&targets);
	return -result;
}

void code_close(struct translator *translator)
{
	struct code_file *file;

	for (size_t at = 0; (file = map_next(&translator->files, &at)); free(file)) {
		vec_free(&file->ranges);
		map_free(&file->watches);
	}
	vec_free(&translator->watched);
	map_free(&translator->files);
	selection_free(&translator->selection);
}

/* Programs list their restartable sequences in this section, for debuggers. */
static bool declares_rseq(struct module *module)
{
	return elf_file_region_named(module_file(module), "__rseq_cs").size;
}

static void add_watches(struct translator *translator, struct module *module,
			struct code_file *file)
{
	for (size_t i = 0; i < file->ranges.count && translator->watched.count < WATCHES_MAX; i++) {
		const struct code_range *range = &file->ranges.items[i];

		if (range->choices & (CHOICE_TRIGGER | CHOICE_VALUES) &&
		    range->start == range->entry && !(range->flags & FUNCTION_PLT) &&
		    vec_push(&translator->watched, (struct watched_function){ module, range }) &&
		    !map_put(&file->watches, range->entry, (void *)translator->watched.count))
			translator->watched.count--;
	}
}

struct recorder_reply code_watch(struct traced_process *process, uint64_t number, bool *is_trigger)
{
	struct translator *translator = process->translator;
	struct watched_function *function;

	if (number >= translator->watched.count)
		return (struct recorder_reply){ OBSTACLE_MEMORY };
	function = &translator->watched.items[number];
	if (!function->is_described && function->range->choices & CHOICE_VALUES)
		function->captures = values_for(translator->recorder, &translator->selection,
						function->module, function->range);
	function->is_described = true;
	process->shared->watch = (struct function_watch){ 0 };
	if (function->captures)
		process->shared->watch.captures = *function->captures;
	if (function->range->choices & CHOICE_TRIGGER) {
		process->shared->watch.trigger_ticks = translator->trigger_ticks;
		*is_trigger = !translator->trigger_ticks;
	}
	return (struct recorder_reply){ 0 };
}

static const struct code_file *file_of(struct translator *translator, struct module *module,
				       bool is_program)
{
	struct code_file *file = map_get(&translator->files, module->id);

	if (file)
		return file;
	file = calloc(1, sizeof(*file));
	if (!file || !map_put(&translator->files, module->id, file)) {
		free(file);
		return NULL;
	}
	if (!module_ranges(module, &file->ranges))
		file->ranges.count = 0;
	selection_mark(&translator->selection, module, is_program, &file->ranges);
	add_watches(translator, module, file);
	file->uses_rseq = declares_rseq(module);
	return file;
}

static unsigned marks_of(const struct selection *selection, const struct code_range *range)
{
	bool is_plt = range->flags & FUNCTION_PLT;
	/* A stub is traced only on behalf of a traced caller. */
	bool is_traced = is_plt ? !(selection->choices & (CHOICE_ONLY | CHOICE_SKIP))
				: selection_traces(selection, range->choices);

	return (is_plt ? FUNCTION_IS_PLT : 0) | (is_traced ? 0 : FUNCTION_LEFT_OUT) |
	       (range->choices & CHOICE_SKIP ? FUNCTION_SKIPPED : 0);
}

/* Returns how many there are; at least one, for the start of the mapping. */
static uint32_t write_boundaries(struct traced_process *process, struct module *module,
				 const struct code_file *file, const struct perf_mapping *mapping)
{
	const range_list *ranges = &file->ranges;
	const struct selection *selection = &process->translator->selection;
	struct boundary *boundaries = process->shared->boundaries;
	uint32_t count = 1;

	boundaries[0] =
		(struct boundary){ .marks = marks_of(selection, &(struct code_range){ 0 }) };
	for (size_t i = 0; i < ranges->count && count < BOUNDARIES_MAX; i++) {
		const struct code_range *range = &ranges->items[i];
		uintptr_t watch = (uintptr_t)map_get(&file->watches, range->entry);
		uint64_t offset;

		if (!module_offset(module, range->start, &offset) ||
		    offset + (range->end - range->start) <= mapping->offset ||
		    offset >= mapping->offset + MIN(mapping->size, UINT32_MAX))
			continue;
		offset -= MIN(offset, mapping->offset);
		count -= !offset;
		boundaries[count++] = (struct boundary){
			offset, watch ? WATCHED_IDS + watch - 1 : range->entry % WATCHED_IDS,
			marks_of(selection, range) |
				(watch && range->start == range->entry ? FUNCTION_IS_WATCHED : 0)
		};
	}
	return count;
}

static bool is_executable_of(pid_t tid, const struct perf_mapping *mapping)
{
	char path[32];
	struct stat file;

	snprintf(path, sizeof(path), "/proc/%d/exe", tid);
	return !stat(path, &file) && file.st_ino == mapping->inode;
}

static struct recorder_reply describe_mapping(struct traced_process *process, pid_t tid,
					      const struct maps_line *line, uint64_t time)
{
	struct translator *translator = process->translator;
	struct perf_mapping mapping = { line->start,          line->end - line->start,
					line->offset,         *line->path ? line->path : "//anon",
					.major = line->major, .minor = line->minor,
					.inode = line->inode };
	struct recorder_reply reply = { .start = line->start, .end = line->end };
	const struct code_file *file = NULL;
	struct module *module;

	if (!line->is_executable)
		return reply;
	module = recorder_add_code(translator->recorder, &mapping,
				   &(struct perf_trailer){ process->pid, tid, time });
	if (module)
		file = file_of(translator, module, is_executable_of(tid, &mapping));
	reply.obstacle = file && file->uses_rseq ? OBSTACLE_RSEQ : OBSTACLE_NONE;
	reply.flags = REGION_EXECUTABLE | (line->is_readable ? REGION_READABLE : 0) |
		      (line->is_writable ? REGION_WRITABLE : 0) |
		      (line->is_shared ? REGION_SHARED : 0) | (file ? 0 : REGION_GENERATED);
	reply.boundary_count =
		write_boundaries(process, module, file ? file : &(struct code_file){ 0 }, &mapping);
	return reply;
}

/* False if this thread shows no mappings, as a main thread that has ended does. */
static bool describe_through(struct traced_process *process, pid_t tid,
			     const struct runtime_request *request, struct recorder_reply *reply)
{
	uint64_t time = request->ticks ? clock_time(process->translator, request->ticks) : 0;
	char path[32], *text = NULL;
	struct maps_line line = { 0 };
	size_t capacity = 0;
	FILE *maps;

	snprintf(path, sizeof(path), "/proc/%d/maps", tid);
	maps = fopen(path, "re");
	if (!maps)
		return false;
	while (line.end <= request->address && getline(&text, &capacity, maps) > 0)
		maps_parse_line(text, &line);
	*reply = (struct recorder_reply){ 0 };
	if (line.start <= request->address && request->address < line.end)
		*reply = describe_mapping(process, tid, &line, MAX(time, process->start_time + 1));
	free(text);
	fclose(maps);
	return line.end;
}

struct recorder_reply code_describe(struct traced_process *process,
				    const struct runtime_request *request)
{
	struct pttrace_error ignored;
	struct recorder_reply reply;
	id_list tids = { 0 };
	bool is_described = describe_through(process, process->pid, request, &reply);

	if (!is_described)
		proc_threads(process->pid, &tids, &ignored);
	for (size_t i = 0; i < tids.count && !is_described; i++)
		is_described = describe_through(process, tids.items[i], request, &reply);
	vec_free(&tids);
	return is_described ? reply : (struct recorder_reply){ OBSTACLE_UNREADABLE };
}
