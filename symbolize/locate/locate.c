#include "symbolize/locate/locate.h"

#include "support/files.h"
#include "symbolize/elf/symbols.h"
#include "symbolize/locate/server.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

struct search {
	const struct origin *origin;
	struct elf_file *file;     /* receives the result */
	const struct build_id *id; /* wanted, if it has a size */
	const char *(*check)(const struct search *search);
	uint32_t crc; /* of a debug file that has no build-id */
	const struct split_search *split;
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

/* Closes @fd, which is -1 where there is no file. */
static bool try_descriptor(struct search *search, int fd)
{
	bool found = fd >= 0 && accept(search, elf_file_read(search->file, fd, NULL));

	if (fd >= 0)
		close(fd);
	return found;
}

static bool try_packed(struct search *search, const char *name)
{
	return try_descriptor(search, packed_file_open(search->origin->packed, name));
}

static bool try_packed_id(struct search *search, struct build_id id, const char *suffix)
{
	char name[PATH_MAX];

	return packed_name_of_id(name, &id, suffix) && try_packed(search, name);
}

static bool try_packed_path(struct search *search, const char *path, const char *suffix)
{
	char name[PATH_MAX];

	return packed_name_of_path(name, path, suffix) && try_packed(search, name);
}

/* @path is as on the recording machine. */
static bool try_recorded_path(struct search *search, const char *path)
{
	const char *symfs = search->origin->symfs;
	char full[PATH_MAX];

	if (try_packed_path(search, path, ""))
		return true;
	if (!symfs)
		return try_file(search, path);
	return path_printf(full, "%s/%s", symfs, path) && try_file(search, full);
}

/* For files whose id is checked, which can thus come from this machine in spite of --symfs. */
static bool try_here_too(struct search *search, const char *path)
{
	return try_recorded_path(search, path) || (search->origin->symfs && try_file(search, path));
}

static bool try_server(struct search *search, enum server_file kind)
{
	return try_descriptor(search, server_fetch(search->id, kind));
}

/* The length of the folders in @path, with the last slash. */
static int folder_length(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 - path : 0;
}

/* A NULL @root is the archive. */
static bool try_cache(struct search *search, const char *root, const char *suffix)
{
	/* Older versions of perf pad ids with zeros, in recordings and in the cache. */
	const uint8_t sizes[] = { search->id->size, BUILD_ID_MAX, 16, 8 };
	char path[PATH_MAX];

	for (size_t i = 0; search->id->size && i < COUNT_OF(sizes); i++) {
		struct build_id id = build_id_from(search->id->bytes, sizes[i]);

		if ((i == 0 || id.size != sizes[0]) && build_id_equal(&id, search->id) &&
		    (root ? build_id_path(path, root, &id, suffix) && try_file(search, path)
			  : try_packed_id(search, id, suffix)))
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

static bool find_vdso(struct search *search)
{
	return try_cache(search, NULL, "/vdso") || try_packed_path(search, VDSO_PATH, "") ||
	       try_perf_cache(search, "/vdso") ||
	       ((search->id->size || !search->origin->symfs) &&
		accept(search, elf_file_open_vdso(search->file)));
}

static bool find_code(struct search *search, const struct origin *origin)
{
	if (strcmp(origin->path, VDSO_PATH) == 0)
		return find_vdso(search);
	/* Only a build-id can show that what is there now is the same. */
	if (origin->is_deleted && !search->id->size) {
		search->problem = "the file was deleted";
		return false;
	}
	return try_cache(search, NULL, "/elf") || try_recorded_path(search, origin->path) ||
	       try_perf_cache(search, "/elf") || try_server(search, SERVER_CODE);
}

const char *locate_code(const struct origin *origin, struct elf_file *file)
{
	struct search search = { origin, file, origin->build_id, check_code,
				 .problem = no_such_file };

	if (!find_code(&search, origin))
		return search.problem;
	return file->is_elf ? NULL : elf_file_take_as_code(file, 0, UINT64_MAX);
}

static const char *check_symbols(const struct search *search)
{
	return has_symbols_version(search->file, search->origin->symbols) ? NULL
									  : "its symbols differ";
}

bool locate_symbol_file(const struct origin *origin, struct elf_file *file)
{
	struct search search = { origin, file, origin->build_id, check_symbols };
	struct version_text suffix = version_suffix(origin->symbols);

	return try_cache(&search, NULL, suffix.text) || try_perf_cache(&search, suffix.text);
}

static const char *check_debug_file(const struct search *search)
{
	const struct elf_file *file = search->file;

	if (!elf_file_has_dwarf(file) &&
	    (!elf_file_has_symbol_table(file) || elf_file_has_symbol_table(search->origin->code)))
		return "it adds nothing";
	if (!search->id->size && crc32_z(0, file->bytes, file->size) != search->crc)
		return "its checksum differs";
	return NULL;
}

/* The places where GDB looks. */
static bool try_debug_link(struct search *search)
{
	static const char *const places[][2] = { { "", "" },
						 { "", ".debug/" },
						 { SYSTEM_DEBUG_DIR "/", "" } };
	const char *link = dwelf_elf_gnu_debuglink(search->origin->code->elf, &search->crc);
	const char *code = search->origin->path;
	char path[PATH_MAX];

	if (!link)
		return false;
	if (try_packed_path(search, code, ".debug"))
		return true;
	for (size_t i = 0; i < COUNT_OF(places); i++)
		if (path_printf(path, "%s%.*s%s%s", places[i][0], folder_length(code), code,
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
		try_here_too(search, path)) ||
	       try_perf_cache(search, "/debug");
}

bool locate_debug_file(const struct origin *origin, struct elf_file *file)
{
	struct search search = { origin, file, &origin->code->build_id, check_debug_file };

	/* The cache has the file as it was recorded, which may be before it was stripped. */
	return try_debug_folders(&search) || try_debug_link(&search) ||
	       try_perf_cache(&search, "/elf");
}

bool download_debug_file(const struct origin *origin, struct elf_file *file)
{
	struct search search = { origin, file, &origin->code->build_id, check_debug_file };

	return try_server(&search, SERVER_DEBUG_INFO);
}

static const char *check_nothing_more(const struct search *search)
{
	(void)search;
	return NULL;
}

static bool find_shared_file(const void *origin, const struct elf_file *debug_file,
			     const char *name, const struct build_id *id, struct elf_file *file)
{
	struct search search = { origin, file, id, check_nothing_more };
	char real[PATH_MAX], path[PATH_MAX];

	if (try_debug_folders(&search) || (*name == '/' && try_here_too(&search, name)))
		return true;
	if (*name != '/' && debug_file->path && realpath(debug_file->path, real) &&
	    path_printf(path, "%.*s%s", folder_length(real), real, name) && try_file(&search, path))
		return true;
	return try_server(&search, SERVER_DEBUG_INFO);
}

static const char *check_split_file(const struct search *search)
{
	return search->split->accepts(search->split->context) ? NULL : "it has other units";
}

static bool find_split_file(const void *context, const struct split_search *split)
{
	const struct origin *origin = context;
	struct search search = { origin, split->file, &(struct build_id){ 0 }, check_split_file,
				 .split = split };
	const char *code = origin->path, *name = split->name;
	const char *folder = *name != '/' && split->folder ? split->folder : ".";
	char path[PATH_MAX];

	return try_packed_id(&search, build_id_from(&split->id, sizeof(split->id)), "/dwo") ||
	       (path_printf(path, "%s.dwp", code) && try_recorded_path(&search, path)) ||
	       (path_printf(path, "%s/%s", *name == '/' ? "" : folder, name) &&
		try_here_too(&search, path)) ||
	       (path_printf(path, "%.*s%s", folder_length(code), code, name) &&
		try_recorded_path(&search, path)) ||
	       (path_printf(path, "%.*s%s", folder_length(code), code,
			    name + folder_length(name)) &&
		try_recorded_path(&search, path));
}

struct dwarf_finder dwarf_finder_for(const struct origin *origin)
{
	return (struct dwarf_finder){ origin, find_shared_file, find_split_file };
}
