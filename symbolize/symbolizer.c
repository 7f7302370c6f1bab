/* The lists of modules and functions. */
#include "support/glob.h"
#include "symbolize/elf/build_id.h"
#include "symbolize/elf/demangle.h"
#include "symbolize/elf/flags.h"
#include "symbolize/internal.h"
#include "symbolize/jitdump.h"
#include "symbolize/needed.h"

#include <inttypes.h>
#include <libiberty/hashtab.h>
#include <string.h>

#define FIRST_BLOCK_BITS 8
#define DELETED " (deleted)"

static const char *keep(struct symbolizer *symbolizer, const char *text)
{
	return arena_strndup(&symbolizer->arena, text, SIZE_MAX);
}

struct symbolizer *symbolizer_new(const struct symbolizer_options *options)
{
	struct symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
	struct symbolizer_options *own;

	if (!symbolizer)
		return NULL;
	pthread_mutex_init(&symbolizer->lock, NULL);
	if (!options)
		return symbolizer;
	own = &symbolizer->options;
	own->demangle = options->demangle;
	own->reads_locations = options->reads_locations;
	if (options->symfs && !(own->symfs = keep(symbolizer, options->symfs))) {
		symbolizer_free(symbolizer);
		return NULL;
	}
	return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	for (size_t i = 0; i < symbolizer->modules.count; i++)
		module_state_free(symbolizer->modules.items[i]);
	for (size_t i = 0; i < FUNCTION_BLOCKS; i++)
		free(symbolizer->functions[i]);
	vec_free(&symbolizer->modules);
	map_free(&symbolizer->modules_by_hash);
	map_free(&symbolizer->named_by_hash);
	map_free(&symbolizer->jits);
	packed_files_free(&symbolizer->packed);
	arena_free(&symbolizer->arena);
	pthread_mutex_destroy(&symbolizer->lock);
	free(symbolizer);
}

bool symbolizer_add_file(struct symbolizer *symbolizer, const char *name, int fd)
{
	return packed_files_add(&symbolizer->packed, name, fd);
}

bool symbolizer_add_piece(struct symbolizer *symbolizer, const char *name, int fd, uint64_t offset,
			  size_t size)
{
	return packed_files_add_piece(&symbolizer->packed, name, fd, offset, size);
}

static uint32_t flags_of_module(const struct module_state *module)
{
	static const char *const system[] = { "/lib/*",     "/lib64/*",     "/lib32/*",
					      "/usr/lib/*", "/usr/lib64/*", "/usr/lib32/*",
					      "\\[vdso*",   "\\[vsyscall]", NULL };
	static const char *const loaders[] = { "ld-linux*.so*", "ld-2.*.so", "ld.so*", NULL };
	static const char *const anonymous[] = { "//anon",    "/anon_hugepage", "/dev/zero",
						 "/memfd:*",  "/SYSV*",         "\\[heap]",
						 "\\[stack*", "\\[anon*",       "\\[uprobes]",
						 NULL };

	if (!module->module.build_id.size && (glob_matches_any(anonymous, module->origin.path) ||
					      is_jitdump_path(module->origin.path)))
		return MODULE_ANONYMOUS;
	return (glob_matches_any(system, module->origin.path) ? MODULE_SYSTEM : 0) |
	       (glob_matches_any(loaders, module->module.name) ? MODULE_LOADER : 0);
}

static struct module_state *add_module(struct symbolizer *symbolizer, const char *path,
				       const struct build_id *id)
{
	struct module_state *module = arena_alloc(&symbolizer->arena, sizeof(*module));
	size_t length = strlen(path), mark = strlen(DELETED);

	if (!module)
		return NULL;
	module->symbolizer = symbolizer;
	module->origin =
		(struct origin){ symbolizer->options.symfs, &symbolizer->packed,
				 .build_id = &module->module.build_id, .code = &module->file };
	module->origin.is_deleted = length > mark && strcmp(path + length - mark, DELETED) == 0;
	module->origin.path = arena_strndup(&symbolizer->arena, path,
					    length - (module->origin.is_deleted ? mark : 0));
	module->module.path = keep(symbolizer, path);
	if (!module->origin.path || !module->module.path || !vec_push(&symbolizer->modules, module))
		return NULL;
	module->module.id = symbolizer->modules.count - 1;
	module->module.name = strrchr(module->origin.path, '/');
	module->module.name = module->module.name ? module->module.name + 1 : module->origin.path;
	module->module.build_id = *id;
	module->module.flags = flags_of_module(module);
	pthread_mutex_init(&module->lock, NULL);
	return module;
}

static struct module_state *intern_module(struct symbolizer *symbolizer, const char *path,
					  const struct build_id *given)
{
	static const struct build_id none;
	struct build_id id = given && !build_id_equal(given, &none)
				     ? build_id_from(given->bytes, given->size)
				     : none;
	uint64_t hash = iterative_hash(path, strlen(path), iterative_hash_object(id.bytes, 0));
	struct module_state *first = map_get(&symbolizer->modules_by_hash, hash), *module;

	for (module = first; module; module = module->next)
		if (strcmp(module->module.path, path) == 0 &&
		    build_id_equal(&module->module.build_id, &id))
			return module;
	module = add_module(symbolizer, path, &id);
	if (!module || !map_put(&symbolizer->modules_by_hash, hash, module))
		return NULL;
	module->next = first;
	return module;
}

struct module *symbolizer_module(struct symbolizer *symbolizer, const char *path,
				 const struct build_id *build_id)
{
	struct module_state *module;

	pthread_mutex_lock(&symbolizer->lock);
	module = intern_module(symbolizer, path, build_id);
	pthread_mutex_unlock(&symbolizer->lock);
	return module ? &module->module : NULL;
}

struct module_state *symbolizer_new_module(struct symbolizer *symbolizer, const char *path)
{
	struct module_state *module;

	pthread_mutex_lock(&symbolizer->lock);
	module = add_module(symbolizer, path, &(struct build_id){ 0 });
	pthread_mutex_unlock(&symbolizer->lock);
	return module;
}

struct module *symbolizer_raw_module(struct symbolizer *symbolizer, const char *path,
				     uint64_t offset, uint64_t size)
{
	struct module_state *module = symbolizer_new_module(symbolizer, path);

	if (!module)
		return NULL;
	module->is_raw = true;
	module->raw_offset = offset;
	module->raw_size = size;
	return &module->module;
}

struct module *symbolizer_module_at(struct symbolizer *symbolizer, uint32_t id)
{
	struct module *module = NULL;

	pthread_mutex_lock(&symbolizer->lock);
	if (id < symbolizer->modules.count)
		module = &symbolizer->modules.items[id]->module;
	pthread_mutex_unlock(&symbolizer->lock);
	return module;
}

static size_t block_of(uint32_t id)
{
	return 31 - __builtin_clz((id >> FIRST_BLOCK_BITS) + 1);
}

static struct function_state *function_with_id(const struct symbolizer *symbolizer, uint32_t id)
{
	size_t block = block_of(id);

	return &symbolizer->functions[block][id - (((1U << block) - 1) << FIRST_BLOCK_BITS)];
}

/* Needs the symbolizer's lock. */
static struct function_state *add_function(struct module_state *module, uint64_t entry,
					   uint32_t flags, const char *symbol)
{
	struct symbolizer *symbolizer = module->symbolizer;
	uint32_t id = symbolizer->function_count;
	size_t block = block_of(id);
	struct function_state *state;

	if (block == FUNCTION_BLOCKS)
		return NULL;
	if (!symbolizer->functions[block])
		symbolizer->functions[block] =
			calloc((size_t)1 << (block + FIRST_BLOCK_BITS), sizeof(*state));
	if (!symbolizer->functions[block])
		return NULL;
	state = function_with_id(symbolizer, id);
	state->function = (struct function){ id, flags, &module->module, entry };
	state->symbol = symbol;
	symbolizer->function_count = id + 1;
	return state;
}

struct function_state *function_new(struct module_state *module, uint64_t entry, uint32_t flags,
				    const char *symbol)
{
	struct function_state *state;

	pthread_mutex_lock(&module->symbolizer->lock);
	state = add_function(module, entry, flags, symbol);
	pthread_mutex_unlock(&module->symbolizer->lock);
	return state;
}

const struct function *symbolizer_function(struct symbolizer *symbolizer, uint32_t id)
{
	return id < symbolizer->function_count ? &function_with_id(symbolizer, id)->function : NULL;
}

static struct function_state *intern_named(struct module_state *module, const char *name,
					   const char *file, uint32_t line)
{
	struct symbolizer *symbolizer = module->symbolizer;
	uint64_t hash = iterative_hash(name, strlen(name), module->module.id * 65599U + line);
	struct function_state *first = map_get(&symbolizer->named_by_hash, hash), *state;

	for (state = first; state; state = state->next)
		if (state->function.module == &module->module && state->line == line &&
		    strcmp(state->symbol, name) == 0 &&
		    (file && state->file ? strcmp(state->file, file) == 0 : file == state->file))
			return state;
	name = keep(symbolizer, name);
	if (!name || (file && !(file = keep(symbolizer, file))))
		return NULL;
	state = add_function(module, 0, FUNCTION_NO_CODE | flags_of_name(name, strlen(name)), name);
	if (!state)
		return NULL;
	/* Only the name of a function in a library can be a symbol. */
	if (file || !*module->module.path)
		state->shown = name;
	state->file = file;
	state->line = line;
	state->next = first;
	return map_put(&symbolizer->named_by_hash, hash, state) ? state : NULL;
}

const struct function *symbolizer_named(struct symbolizer *symbolizer, const char *name,
					const char *module, const char *file, uint32_t line)
{
	struct function_state *state = NULL;
	struct module_state *owner;

	pthread_mutex_lock(&symbolizer->lock);
	owner = intern_module(symbolizer, module, NULL);
	if (owner)
		state = intern_named(owner, name, file, line);
	pthread_mutex_unlock(&symbolizer->lock);
	return state ? &state->function : NULL;
}

/* Needs the module's lock. */
static const char *show_symbol(struct module_state *module, const char *symbol)
{
	char *name = demangle(symbol, module->symbolizer->options.demangle);
	const char *shown = symbol;

	if (name && *name && strcmp(name, symbol) != 0)
		shown = arena_strndup(&module->arena, name, SIZE_MAX);
	free(name);
	return shown ? shown : symbol;
}

const char *function_shown_name(const struct function *function)
{
	struct function_state *state = (struct function_state *)function;
	struct module_state *module = state_of(function->module);
	const char *symbol = state->symbol;

	if (state->shown)
		return state->shown;
	if (!symbol)
		symbol = module_late_name(module, &state->function);
	if (symbol)
		state->shown = show_symbol(module, symbol);
	else
		state->shown = arena_printf(&module->arena, "%s+0x%" PRIx64, module->module.name,
					    state->function.entry);
	return state->shown ? state->shown : "?";
}

struct pttrace_function symbolizer_describe(struct symbolizer *symbolizer, uint32_t id)
{
	struct function_state *state;
	const char *name;

	if (id >= symbolizer->function_count)
		return (struct pttrace_function){ "", "" };
	state = function_with_id(symbolizer, id);
	name = state->shown;
	if (!name) {
		struct module_state *module = module_lock(state->function.module);

		name = function_shown_name(&state->function);
		module_unlock(module);
	}
	return (struct pttrace_function){ name, state->function.module->name, state->file,
					  state->line };
}

const char *function_mangled_name(const struct function *function)
{
	const char *symbol = ((const struct function_state *)function)->symbol;
	struct module_state *module;

	if (symbol)
		return symbol;
	module = module_lock(function->module);
	symbol = module_late_name(module, function);
	module_unlock(module);
	return symbol;
}

/* Symbols that differ can look alike, as the variants of a C++ constructor do. */
static struct function_state *alias_of(struct module_state *module, struct function_state *original,
				       const char *import)
{
	struct function_state *alias;
	const char *shown;

	for (alias = original; alias; alias = alias->next_alias)
		if (alias->symbol && strcmp(alias->symbol, import) == 0)
			return alias;
	import = arena_strndup(&module->arena, import, SIZE_MAX);
	if (!import)
		return NULL;
	shown = show_symbol(module, import);
	for (alias = original; alias; alias = alias->next_alias)
		if (alias->symbol && strcmp(function_shown_name(&alias->function), shown) == 0)
			return alias;
	alias = function_new(module, original->function.entry,
			     original->function.flags | flags_of_name(import, strlen(import)),
			     import);
	if (!alias)
		return NULL;
	alias->shown = shown;
	alias->original = original;
	alias->next_alias = original->next_alias;
	original->next_alias = alias;
	return alias;
}

const struct function *symbolizer_alias(struct symbolizer *symbolizer,
					const struct function *function, const char *import)
{
	struct function_state *state = function_with_id(symbolizer, function->id);
	struct module_state *module = module_lock(function->module);

	state = alias_of(module, state->original ? state->original : state, import);
	module_unlock(module);
	return state ? &state->function : NULL;
}
