#include "symbolize/needed.h"

#include "symbolize/dwarf/units.h"
#include "symbolize/elf/build_id.h"
#include "symbolize/internal.h"
#include "symbolize/jit.h"

#include <string.h>
#include <unistd.h>

static int pack_by_id(struct file_sink *sink, const struct build_id *id, const char *suffix,
		      const struct elf_file *file)
{
	char name[PATH_MAX];

	if (!packed_name_of_id(name, id, suffix))
		return 0;
	return sink->add(sink, name, file->bytes, file->size);
}

static int pack_by_path(struct file_sink *sink, const char *path, const char *suffix,
			const struct elf_file *file)
{
	char name[PATH_MAX];

	if (!packed_name_of_path(name, path, suffix))
		return 0;
	return sink->add(sink, name, file->bytes, file->size);
}

static int pack_split_units(struct module_state *module, struct debug_info *info,
			    struct file_sink *sink)
{
	int result = 0;

	for (size_t i = 0; result == 0 && i < info->units.count; i++) {
		struct unit *unit = info->units.items[i];
		struct split_unit split = { 0 };
		struct build_id id;

		if (!unit->is_skeleton || !split_unit_open(&split, info, unit))
			continue;
		id = build_id_from(&split.id, sizeof(split.id));
		result = split.is_package
				 ? pack_by_path(sink, module->origin.path, ".dwp", &split.file)
				 : pack_by_id(sink, &id, "/dwo", &split.file);
		split_unit_close(&split);
	}
	return result;
}

static int pack_debug_files(struct module_state *module, struct file_sink *sink)
{
	const struct elf_file *debug = NULL;
	struct debug_info *info;

	module_layout(module);
	if (module->symbol_file.elf &&
	    pack_by_id(sink, &module->module.build_id, version_suffix(module->origin.symbols).text,
		       &module->symbol_file) < 0)
		return -1;
	if (!elf_file_has_dwarf(&module->file) || module->debug_file.elf)
		debug = module_debug_file(module, !(module->module.flags & MODULE_SYSTEM));
	if (!debug && !elf_file_has_dwarf(&module->file))
		return 0;
	if (debug && (module->file.build_id.size
			      ? pack_by_id(sink, &module->file.build_id, "/debug", debug)
			      : pack_by_path(sink, module->origin.path, ".debug", debug)) < 0)
		return -1;
	info = module_debug_info(module);
	if (!info)
		return 0;
	if (pack_by_id(sink, &info->shared_file.build_id, "/debug", &info->shared_file) < 0)
		return -1;
	return pack_split_units(module, info, sink);
}

int module_pack(struct module *module, struct file_sink *sink)
{
	struct module_state *state = module_lock(module);
	int result;

	if (module->build_id.size)
		result = pack_by_id(sink, &module->build_id,
				    strcmp(module->path, VDSO_PATH) == 0 ? "/vdso" : "/elf",
				    &state->file);
	else
		result = pack_by_path(sink, state->origin.path, "", &state->file);
	if (result == 0)
		result = pack_debug_files(state, sink);
	module_unlock(state);
	return result;
}

static int pack_jit_file(struct symbolizer *symbolizer, enum jit_file kind, int32_t pid,
			 struct file_sink *sink)
{
	struct elf_file file = { 0 };
	char name[PATH_MAX];
	int fd = jit_file_open(symbolizer, kind, pid), result = 0;

	if (fd < 0)
		return 0;
	jit_file_name(name, kind, pid);
	if (!elf_file_read(&file, fd, NULL))
		result = sink->add(sink, name, file.bytes, file.size);
	elf_file_close(&file);
	close(fd);
	return result;
}

int jit_pack(struct symbolizer *symbolizer, int32_t pid, struct file_sink *sink)
{
	if (pack_jit_file(symbolizer, JIT_MAP, pid, sink) < 0)
		return -1;
	return pack_jit_file(symbolizer, JIT_DUMP, pid, sink);
}
