/* Finds the files that hold a module's code and debug information. */
#include "symbolize/build_id.h"
#include "symbolize/files.h"
#include "symbolize/internal.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

struct search {
	const struct symbolizer *symbolizer;
	struct elf_file *file;     /* receives the result */
	const struct build_id *id; /* wanted, if it has a size */
	const char *(*check)(const struct search *search);
	uint32_t crc;        /* of a debug file that has no build-id */
	const char *problem; /* the first that says more than "no such file" */
};

static bool has_wanted_id(const struct search *search)
{
	struct build_id id = search->id->size ? elf_file_identity(search->file) : *search->id;

	return build_id_equal(search->id, &id);
}

static bool accept(struct search *search, const char *problem)
{
	if (!problem && !has_wanted_id(search))
		problem = "its build-id differs from the recorded one";
	if (!problem)
		problem = search->check(search);
	if (!problem)
		return true;
	elf_file_close(search->file);
	if (search->problem == no_such_file)
		search->problem = problem;
	return false;
}

static bool try_file(struct search *search, const char *path)
{
	return accept(search, elf_file_open(search->file, path));
}

static bool try_packed(struct search *search, const char *name)
{
	int fd = packed_file(&search->symbolizer->packed, name);

	return fd >= 0 && accept(search, elf_file_read(search->file, fd, NULL));
}

/* @path is as on the recording machine. */
static bool try_recorded_path(struct search *search, const char *path)
{
	const char *symfs = search->symbolizer->options.symfs;
	char full[PATH_MAX];

	if (packed_name_of_path(full, path) && try_packed(search, full))
		return true;
	if (!symfs)
		return try_file(search, path);
	return path_printf(full, "%s/%s", symfs, path) && try_file(search, full);
}

/* A NULL @root is the archive. */
static bool try_cache(struct search *search, const char *root, const char *suffix)
{
	/* Older versions of perf pad ids with zeros, in recordings and in the cache. */
	const uint8_t sizes[] = { search->id->size, BUILD_ID_MOST, 16, 8 };
	char path[PATH_MAX];

	for (size_t i = 0; search->id->size && i < COUNT_OF(sizes); i++) {
		struct build_id id = build_id_from(search->id->bytes, sizes[i]);

		if ((i == 0 || id.size != sizes[0]) && build_id_equal(&id, search->id) &&
		    build_id_path(path, root ? root : ".", &id, suffix) &&
		    (root ? try_file(search, path) : try_packed(search, path)))
			return true;
	}
	return false;
}

static bool try_perf_cache(struct search *search, const char *suffix)
{
	char root[PATH_MAX];

	return search->id->size &&
	       ((build_id_cache_root(root) && try_cache(search, root, suffix)) ||
		(build_id_sudo_cache_root(root) && try_cache(search, root, suffix)));
}

static const char *check_code(const struct search *search)
{
	if (search->file->is_elf && !search->file->is_x86)
		return "it is not x86 code";
	return search->file->is_debug_only ? "it holds only debug information" : NULL;
}

/* Takes the part of the file from @offset as code, whose addresses are its offsets. */
static const char *take_as_plain_code(struct elf_file *file, uint64_t offset, uint64_t size)
{
	struct segment segment = { offset, offset, MIN(size, file->size - offset), true };

	file->is_elf = file->is_32_bit = false;
	file->segments.count = 0;
	if (offset >= file->size)
		return "the file ends before that offset";
	return vec_push(&file->segments, segment) ? NULL : "out of memory";
}

static bool find_vdso(struct search *search)
{
	return try_cache(search, NULL, "/vdso") || try_perf_cache(search, "/vdso") ||
	       ((search->id->size || !search->symbolizer->options.symfs) &&
		accept(search, elf_file_open_vdso(search->file)));
}

static bool find_code(struct search *search, const struct module_state *module)
{
	if (strcmp(module->file_path, "[vdso]") == 0)
		return find_vdso(search);
	/* Only a build-id can show that what is there now is the same. */
	if (module->is_deleted && !search->id->size) {
		search->problem = "the file was deleted";
		return false;
	}
	return try_cache(search, NULL, "/elf") || try_recorded_path(search, module->file_path) ||
	       try_perf_cache(search, "/elf");
}

const char *locate_code(struct module_state *module)
{
	struct search search = { module->symbolizer, &module->file, &module->module.build_id,
				 check_code, .problem = no_such_file };
	const char *problem;

	if (module->is_raw) {
		problem = elf_file_open(&module->file, module->module.path);
		return problem ? problem
			       : take_as_plain_code(&module->file, module->raw_offset,
						    module->raw_size);
	}
	if (module->module.flags & MODULE_ANONYMOUS)
		return "the code was made at run time";
	if (!find_code(&search, module))
		return search.problem;
	return module->file.is_elf ? NULL : take_as_plain_code(&module->file, 0, UINT64_MAX);
}

static const char *check_debug_file(const struct search *search)
{
	const struct elf_file *file = search->file;
	struct section section;

	if (!elf_file_section_of_type(file, SHT_SYMTAB, &section) &&
	    !elf_file_section_named(file, ".debug_info", &section))
		return "it has no debug information";
	if (!search->id->size && crc32_z(0, file->bytes, file->size) != search->crc)
		return "its checksum differs";
	return NULL;
}

/* The places where GDB looks. */
static bool try_debug_link(struct search *search, const struct module_state *module)
{
	static const char *const places[][2] = { { "", "" },
						 { "", ".debug/" },
						 { SYSTEM_DEBUG_DIR "/", "" } };
	const char *link = dwelf_elf_gnu_debuglink(module->file.elf, &search->crc);
	const char *slash = strrchr(module->file_path, '/');
	int folder = slash ? slash + 1 - module->file_path : 0;
	char path[PATH_MAX];

	for (size_t i = 0; link && i < COUNT_OF(places); i++)
		if (path_printf(path, "%s%.*s%s%s", places[i][0], folder, module->file_path,
				places[i][1], link) &&
		    try_recorded_path(search, path))
			return true;
	return false;
}

static bool try_debug_folders(struct search *search)
{
	char path[PATH_MAX];

	return try_cache(search, NULL, "/debug") ||
	       (build_id_path(path, SYSTEM_DEBUG_DIR, search->id, ".debug") &&
		(try_recorded_path(search, path) ||
		 (search->symbolizer->options.symfs && try_file(search, path)))) ||
	       try_perf_cache(search, "/debug");
}

const struct elf_file *locate_debug_file(struct module_state *module, bool ask_server)
{
	struct search search = { module->symbolizer, &module->debug_file, &module->file.build_id,
				 check_debug_file };

	(void)ask_server;
	if (!module->file.is_elf)
		return NULL;
	if (!module->searched_disk && !try_debug_folders(&search))
		try_debug_link(&search, module);
	module->searched_disk = true;
	return module->debug_file.elf ? &module->debug_file : NULL;
}
