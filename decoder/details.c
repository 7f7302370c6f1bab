/* An event log has one record for every name: a name, a module and a source file. The module says
 * what kind of thing it names, and a kernel section keeps its stack in place of the file. */
#include "decoder/details.h"

#include "decoder/model/kernel.h"
#include "symbolize/elf/build_id.h"

#include <string.h>

void details_cache_free(struct details_cache *cache)
{
	vec_free(&cache->by_id);
	arena_free(&cache->arena);
}

static enum pttrace_function_kind kind_of(const struct function *function, bool has_file)
{
	static const struct {
		const char *module;
		enum pttrace_function_kind kind;
	} kinds[] = {
		{ "", PTTRACE_FUNCTION_LABEL },
		{ SECTION_MODULE, PTTRACE_FUNCTION_SECTION },
		{ "[built-in]", PTTRACE_FUNCTION_PYTHON },
		{ "[jit]", PTTRACE_FUNCTION_GENERATED },
	};
	const struct module *module = function->module;

	if (module->flags & MODULE_ANONYMOUS)
		return PTTRACE_FUNCTION_GENERATED;
	if (!(function->flags & FUNCTION_NO_CODE))
		return PTTRACE_FUNCTION_NATIVE;
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		if (strcmp(module->path, kinds[i].module) == 0)
			return kinds[i].kind;
	if (has_file)
		return PTTRACE_FUNCTION_PYTHON;
	return module->path[0] == '[' && !(module->flags & MODULE_SYSTEM) ? PTTRACE_FUNCTION_KERNEL
									  : PTTRACE_FUNCTION_NATIVE;
}

struct pttrace_function public_function(struct symbolizer *symbolizer, uint32_t id)
{
	struct pttrace_function about = symbolizer_describe(symbolizer, id);

	if (about.file &&
	    kind_of(symbolizer_function(symbolizer, id), true) == PTTRACE_FUNCTION_SECTION)
		about.file = NULL;
	return about;
}

static const struct pttrace_function_details *
make_details(struct arena *arena, struct symbolizer *symbolizer, const struct function *function)
{
	struct pttrace_function about = symbolizer_describe(symbolizer, function->id);
	struct pttrace_function_details *details = arena_alloc(arena, sizeof(*details));
	const struct module *module = function->module;
	enum pttrace_function_kind kind = kind_of(function, about.file);

	if (!details)
		return NULL;
	*details = (struct pttrace_function_details){
		.kind = kind,
		.address = function->entry,
		.symbol = function_mangled_name(function),
		.module_path = module->path,
		.build_id = arena_printf(arena, "%s", build_id_text(&module->build_id).hex),
		.kernel_stack = kind == PTTRACE_FUNCTION_SECTION ? about.file : NULL,
	};
	return details->build_id ? details : NULL;
}

const struct pttrace_function_details *details_of(struct details_cache *cache,
						  struct symbolizer *symbolizer, uint32_t id)
{
	const struct function *function = symbolizer_function(symbolizer, id);
	const struct pttrace_function_details *details = NULL;

	pthread_mutex_lock(&cache->lock);
	if (function && vec_extend(&cache->by_id, (size_t)id + 1)) {
		if (!cache->by_id.items[id])
			cache->by_id.items[id] = make_details(&cache->arena, symbolizer, function);
		details = cache->by_id.items[id];
	}
	pthread_mutex_unlock(&cache->lock);
	return details;
}
