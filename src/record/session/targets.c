#include "src/record/session/targets.h"

#include "src/record/host/libraries.h"
#include "support/glob.h"
#include "support/sorted.h"
#include "symbolize/inventory.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

struct search {
	struct recorder *recorder;
	const char *option;
	bool entries_only; /* no modules, and no split-off parts of functions */
	target_list *targets;
	struct symbolizer *symbolizer;
	path_list files;
};

static int add(struct search *search, const char *path, uint64_t offset, uint64_t size,
	       struct pttrace_error *error)
{
	return vec_push(search->targets, (struct target){ path, offset, size })
		       ? 0
		       : error_nomem(error);
}

static int add_module(struct search *search, const char *path, struct module *module,
		      struct pttrace_error *error)
{
	const struct elf_file *file = module_file(module);

	for (size_t i = 0; i < file->segments.count; i++) {
		const struct segment *segment = &file->segments.items[i];

		if (segment->executable && add(search, path, segment->offset, segment->size, error))
			return -1;
	}
	return 0;
}

static int search_file(struct search *search, const char *glob, const char *path,
		       struct module *module, struct pttrace_error *error)
{
	extent_list extents = { 0 };
	int result = 0;

	if (!search->entries_only && (!strcmp(glob, path) || glob_matches(glob, module->name)))
		return add_module(search, path, module, error);
	if (!module_extents_matching(module, glob, &extents))
		result = error_nomem(error);
	for (size_t i = 0; !result && i < extents.count; i++) {
		const struct extent *extent = &extents.items[i];
		uint64_t offset;

		if (!(extent->function->flags & FUNCTION_PLT) &&
		    (!search->entries_only || extent->start == extent->function->entry) &&
		    module_offset(module, extent->start, &offset))
			result = add(search, path, offset, extent->end - extent->start, error);
	}
	vec_free(&extents);
	return result;
}

static int search_program(struct search *search, const char *glob, bool in_system,
			  struct pttrace_error *error)
{
	for (size_t i = 0; i < search->files.count; i++) {
		const char *path = search->files.items[i];
		struct module *module = symbolizer_module(search->symbolizer, path, NULL);

		if (!module)
			return error_nomem(error);
		if ((i && module->flags & MODULE_SYSTEM) == in_system &&
		    search_file(search, glob, path, module, error))
			return -1;
	}
	return 0;
}

static int search_named_file(struct search *search, const char *glob, const char *file,
			     struct pttrace_error *error)
{
	char real[PATH_MAX];
	struct module *module;
	const char *path;

	if (!realpath(file, real))
		return error_os(error, errno, "%s: cannot read %s", search->option, file);
	path = arena_printf(&search->recorder->arena, "%s", real);
	module = path ? symbolizer_module(search->symbolizer, path, NULL) : NULL;
	if (!module || !glob)
		return error_nomem(error);
	if (module_problem(module))
		return error_set(error, PTTRACE_EINVAL, "%s: cannot use %s: %s", search->option,
				 file, module_problem(module));
	return search_file(search, glob == file ? path : glob, path, module, error);
}

static int find(struct search *search, const char *glob, struct pttrace_error *error)
{
	const char *at = strchr(glob, '@');
	size_t before = search->targets->count;
	int result;

	if (at)
		result = search_named_file(search,
					   arena_strndup(&search->recorder->arena, glob, at - glob),
					   at + 1, error);
	else if (strchr(glob, '/') && !strstr(glob, "operator/") && !search->entries_only)
		result = search_named_file(search, glob, glob, error);
	else if (!(result = search_program(search, glob, false, error)) &&
		 search->targets->count == before)
		result = search_program(search, glob, true, error);
	if (result || search->targets->count > before)
		return result;
	if (at)
		return error_set(error, PTTRACE_EINVAL, "%s: no function matches %s",
				 search->option, glob);
	return error_set(
		error, PTTRACE_EINVAL,
		"%s: nothing matches %s in %s or its libraries; for code that is loaded later, write %s@FILE",
		search->option, glob, search->files.count ? search->files.items[0] : "the program",
		glob);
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

static int find_all(struct search *search, const char *const *globs, struct pttrace_error *error)
{
	int result;

	search->symbolizer = symbolizer_new(&(struct symbolizer_options){ 0 });
	if (!search->symbolizer)
		return error_nomem(error);
	result = list_files(search->recorder, &search->files, error);
	for (; !result && *globs; globs++)
		result = find(search, *globs, error);
	symbolizer_free(search->symbolizer);
	vec_free(&search->files);
	return result;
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
	struct search search = { recorder, "--only", false, targets };

	if (find_all(&search, recorder->options->only, error))
		return -1;
	qsort(targets->items, targets->count, sizeof(*targets->items), compare_targets);
	targets_join(targets, 0);
	return 0;
}

int targets_of_trigger(struct recorder *recorder, target_list *targets, struct pttrace_error *error)
{
	struct search search = { recorder, "--trigger", true, targets };
	const char *const globs[] = { recorder->options->trigger, NULL };

	return find_all(&search, globs, error);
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
