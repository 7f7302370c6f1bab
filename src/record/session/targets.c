#include "src/record/session/targets.h"

#include "src/record/host/libraries.h"
#include "support/files.h"
#include "support/sorted.h"
#include "support/suggest.h"
#include "symbolize/inventory.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct search {
	struct recorder *recorder;
	struct selection *selection;
	target_list *targets; /* may be NULL */
	struct symbolizer *symbolizer;
	path_list files; /* the program first */
};

static bool add_target(struct search *search, const char *path, struct module *module,
		       const struct code_range *range)
{
	struct target target = { path, .size = range->end - range->start };

	if (!(range->choices & CHOICE_ONLY) &&
	    !(range->choices & CHOICE_TRIGGER && range->start == range->entry && !range->flags))
		return true;
	return !module_offset(module, range->start, &target.offset) ||
	       vec_push(search->targets, target);
}

static bool search_file(struct search *search, size_t index, bool in_system)
{
	const char *path = search->files.items[index];
	struct module *module = symbolizer_module(search->symbolizer, path, NULL);
	range_list ranges = { 0 };
	bool fine;

	if (!module || (index && module->flags & MODULE_SYSTEM) != in_system)
		return module;
	if (in_system && !selection_may_match_library(search->selection, module))
		return true;
	fine = module_ranges(module, &ranges);
	selection_mark(search->selection, module, !index, &ranges);
	for (size_t i = 0; fine && search->targets && i < ranges.count; i++)
		fine = add_target(search, path, module, &ranges.items[i]);
	vec_free(&ranges);
	return fine;
}

static bool search_files(struct search *search, bool in_system)
{
	for (size_t i = 0; i < search->files.count; i++)
		if (!search_file(search, i, in_system))
			return false;
	return true;
}

static bool add_file(struct search *search, const char *path)
{
	char real[PATH_MAX];
	const char *copy;

	if (!realpath(path, real))
		return true;
	for (size_t i = 0; i < search->files.count; i++)
		if (!strcmp(search->files.items[i], real))
			return true;
	copy = arena_printf(&search->recorder->arena, "%s", real);
	return copy && vec_push(&search->files, copy);
}

static bool matches_file(struct search *search, const struct pattern *pattern, const char *path)
{
	struct module *module = symbolizer_module(search->symbolizer, path, NULL);

	return module && pattern_matches_module(pattern, module) && module_file(module)->is_elf;
}

/* A library that the program does not start with may come by dlopen(). */
static bool add_named_files(struct search *search, const struct pattern *pattern)
{
	char wanted[PATH_MAX];
	bool fine = true;
	glob_t found;

	if (pattern->file)
		return add_file(search, pattern->file);
	for (size_t i = 0; i < search->files.count; i++)
		if (matches_file(search, pattern, search->files.items[i]))
			return true;
	if (!path_printf(wanted, "%s%s*",
			 strchr(pattern->module, '/') ? ""
						      : "/usr/{,local/}lib{/x86_64-linux-gnu,64,}/",
			 pattern->module) ||
	    glob(wanted, GLOB_BRACE, NULL, &found))
		return true;
	for (size_t i = 0; fine && i < found.gl_pathc; i++)
		if (matches_file(search, pattern, found.gl_pathv[i]))
			fine = add_file(search, found.gl_pathv[i]);
	globfree(&found);
	return fine;
}

static const char *suggest_functions(struct search *search, struct suggestions *suggestions)
{
	struct module *program =
		symbolizer_module(search->symbolizer, search->files.items[0], NULL);
	extent_list extents = { 0 };

	if (program)
		module_extents(program, &extents);
	for (size_t i = 0; i < extents.count; i++)
		suggest_offer(suggestions,
			      symbolizer_describe(search->symbolizer, extents.items[i].function->id)
				      .name);
	vec_free(&extents);
	return suggest_text(suggestions);
}

static int explain_no_match(struct search *search, const struct pattern *pattern,
			    struct pttrace_error *error)
{
	const char *option = pattern->choice == CHOICE_ONLY ? "--only" : "--trigger";
	struct module *module =
		pattern->file ? symbolizer_module(search->symbolizer, pattern->file, NULL) : NULL;
	struct suggestions suggestions = suggestions_for(pattern->text);
	const char *near;

	if (module && module_problem(module))
		return error_set(error, PTTRACE_EINVAL, "%s: cannot use %s: %s", option,
				 pattern->module, module_problem(module));
	if (strchr("./", *pattern->module) && access(pattern->module, R_OK))
		return error_os(error, errno, "%s: cannot read %s", option, pattern->module);
	if (pattern_has_both(pattern) || !search->files.count)
		return error_set(error, PTTRACE_EINVAL, "%s: no function matches %s", option,
				 pattern->text);
	near = suggest_functions(search, &suggestions);
	if (*near)
		return error_set(error, PTTRACE_EINVAL,
				 "%s: nothing matches %s in %s or its libraries%s", option,
				 pattern->text, search->files.items[0], near);
	return error_set(
		error, PTTRACE_EINVAL,
		"%s: nothing matches %s in %s or its libraries; for code that is loaded later, write %s@FILE",
		option, pattern->text, search->files.items[0], pattern->text);
}

static int list_files(struct recorder *recorder, path_list *files, struct pttrace_error *error)
{
	if (recorder->command.path)
		return libraries_of_command(&recorder->command, &recorder->user, &recorder->arena,
					    files, error);
	for (size_t i = 0; i < recorder->attached.count; i++)
		if (libraries_of_process(recorder->attached.items[i], &recorder->arena, files,
					 error))
			return -1;
	return 0;
}

static int find_targets(struct search *search, struct pttrace_error *error)
{
	const struct pattern *patterns = search->selection->patterns.items;
	size_t count = search->selection->patterns.count;

	for (size_t i = 0; i < count; i++)
		if (pattern_names_module(&patterns[i]) && !add_named_files(search, &patterns[i]))
			return error_nomem(error);
	if (!search_files(search, false) || !search_files(search, true))
		return error_nomem(error);
	for (size_t i = 0; i < count; i++)
		if (!patterns[i].matched)
			return explain_no_match(search, &patterns[i], error);
	return 0;
}

/* Without @targets, only the program's own files are searched, and nothing need match. */
static int run_search(struct recorder *recorder, struct selection *selection, target_list *targets,
		      struct pttrace_error *error)
{
	struct search search = { recorder, selection, targets, symbolizer_new(NULL) };
	int result =
		search.symbolizer ? list_files(recorder, &search.files, error) : error_nomem(error);

	if (!result && targets)
		result = find_targets(&search, error);
	else if (!result && !search_files(&search, false))
		result = error_nomem(error);
	symbolizer_free(search.symbolizer);
	vec_free(&search.files);
	return result;
}

static int find_all(struct recorder *recorder, enum choice choice, const char *const *texts,
		    target_list *targets, struct pttrace_error *error)
{
	struct selection selection = { 0 };
	int result = selection_add(&selection, choice, texts)
			     ? run_search(recorder, &selection, targets, error)
			     : error_nomem(error);

	selection_free(&selection);
	return result;
}

int targets_selection(struct recorder *recorder, struct selection *selection,
		      struct pttrace_error *error)
{
	const struct record_options *options = recorder->options;
	const char *const trigger[] = { options->trigger, NULL };

	if (!selection_add(selection, CHOICE_ONLY, options->only) ||
	    !selection_add(selection, CHOICE_SKIP, options->skip) ||
	    !selection_add(selection, CHOICE_ARGUMENTS, options->arguments) ||
	    !selection_add(selection, CHOICE_RESULT, options->results) ||
	    !selection_add(selection, CHOICE_TRIGGER, trigger))
		return error_nomem(error);
	return selection->choices & ~CHOICE_SKIP ? run_search(recorder, selection, NULL, error) : 0;
}

static int compare_targets(const void *left, const void *right)
{
	const struct target *a = left, *b = right;
	int order = strcmp(a->path, b->path);

	return order ? order : COMPARE(a->offset, b->offset);
}

void targets_join(target_list *targets, uint64_t distance)
{
	size_t count = 0;

	for (size_t i = 0; i < targets->count; i++) {
		struct target next = targets->items[i];
		struct target *last = count ? &targets->items[count - 1] : NULL;

		if (!last || strcmp(last->path, next.path) != 0 ||
		    next.offset > last->offset + last->size + distance)
			targets->items[count++] = next;
		else if (next.offset + next.size > last->offset + last->size)
			last->size = next.offset + next.size - last->offset;
	}
	targets->count = count;
}

int targets_of_only(struct recorder *recorder, target_list *targets, struct pttrace_error *error)
{
	if (find_all(recorder, CHOICE_ONLY, recorder->options->only, targets, error))
		return -1;
	qsort(targets->items, targets->count, sizeof(*targets->items), compare_targets);
	targets_join(targets, 0);
	return 0;
}

int targets_of_trigger(struct recorder *recorder, target_list *targets, struct pttrace_error *error)
{
	const char *const texts[] = { recorder->options->trigger, NULL };

	return find_all(recorder, CHOICE_TRIGGER, texts, targets, error);
}

const char *targets_filter(const target_list *targets, struct arena *arena)
{
	char *text = NULL;
	const char *copy;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	if (!stream)
		return NULL;
	for (size_t i = 0; i < targets->count; i++) {
		const struct target *target = &targets->items[i];

		fprintf(stream, "%sfilter 0x%" PRIx64 "/0x%" PRIx64 "@", i ? "," : "",
			target->offset, target->size);
		for (const char *at = target->path; *at; at++)
			fputc(strchr(FILTER_SEPARATORS, *at) ? '?' : *at, stream);
	}
	copy = fclose(stream) ? NULL : arena_printf(arena, "%s", text);
	free(text);
	return copy;
}
