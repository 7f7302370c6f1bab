#include "tests/symbolize/common.h"

#include "symbolize/x86/x86.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct symbolizer *symbolizer;

void restart(struct symbolizer_options options)
{
	symbolizer_free(symbolizer);
	symbolizer = symbolizer_new(&options);
	require(symbolizer);
}

int end_symbolizer(void **state)
{
	(void)state;
	symbolizer_free(symbolizer);
	symbolizer = NULL;
	return 0;
}

struct module *load(const char *path)
{
	struct module *module;

	restart((struct symbolizer_options){ 0 });
	module = symbolizer_module(symbolizer, absolute(path), NULL);
	require(module);
	if (module_problem(module))
		give_up("%s: %s", path, module_problem(module));
	return module;
}

void need_program(const char *name)
{
	if (run("command -v %s", name).status != 0)
		skip_because(text("%s is not installed", name));
}

const char *absolute(const char *path)
{
	char folder[4096];

	require(getcwd(folder, sizeof(folder)));
	return *path == '/' ? path : text("%s/%s", folder, path);
}

uint64_t address_of(const char *path, const char *symbol)
{
	const char *found = run_ok("{ nm %s; nm -D --without-symbol-versions %s; } | "
				   "awk '$3 == \"%s\" { print $1 }'",
				   path, path, symbol);

	if (!*found)
		give_up("%s has no symbol %s", path, symbol);
	return strtoull(found, NULL, 16);
}

const char *build_id_of(const char *path)
{
	return run_ok("readelf -n %s | awk '/Build ID/ { printf $3 }'", path);
}

struct build_id parse_build_id(const char *hex)
{
	struct build_id id = { 0 };

	for (; hex[0] && hex[1]; hex += 2)
		id.bytes[id.size++] = strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16);
	return id;
}

const char *name_of(const struct function *function)
{
	require(function);
	return symbolizer_describe(symbolizer, function->id).name;
}

const struct function *function_at(struct module *module, uint64_t address)
{
	struct extent extent = module_function_at(module, address);

	require(extent.function && extent.start <= address && address < extent.end);
	return extent.function;
}

address_list call_sites_of(struct module *module)
{
	enum x86_mode mode = module_file(module)->is_32_bit ? X86_32 : X86_64;
	struct x86_decoder *decoder = x86_decoder_new();
	extent_list extents = { 0 };
	address_list sites = { 0 };

	require(decoder && module_extents(module, &extents));
	for (size_t i = 0; i < extents.count; i++) {
		uint64_t at = extents.items[i].start, end = extents.items[i].end;
		struct x86_instruction insn;
		struct code code;

		require(module_code(module, at, &code));
		for (; x86_decode(decoder, mode, code.bytes + (at - code.start), end - at, &insn);
		     at += insn.size)
			if (insn.flow == X86_CALL || insn.flow == X86_CALL_INDIRECT)
				require(vec_push(&sites, at));
	}
	vec_free(&extents);
	x86_decoder_free(decoder);
	return sites;
}

char *next_line(char **text)
{
	return *text && **text ? strsep(text, "\n") : NULL;
}

const char *engine_at(size_t index)
{
	static const char *const engines[] = { "translate", "emulate", "ftrace" };

	need_program("qemu-x86_64");
	if (index >= COUNT_OF(engines) - (geteuid() != 0))
		return NULL;
	print_message("%s\n", engines[index]);
	return engines[index];
}

const char *call_paths(const char *options)
{
	return run_ok(
		PTTRACE
		" tree -f none %s | awk '"
		"/^#/ || /^ *}/ || !/\\(\\)/ { next }"
		"{ depth = (match($0, /[^ ]/) - 1) / 2; sub(/^ */, \"\"); sub(/\\(\\)[ ;].*/, \"\");"
		"  path[depth] = (depth ? path[depth - 1] \";\" : \"\") $0; calls[path[depth]]++ }"
		"END { for (p in calls) print p, calls[p] }' | LC_ALL=C sort",
		options);
}
