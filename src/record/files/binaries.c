#include "src/record/files/binaries.h"

#include "src/record/files/cache.h"
#include "src/record/files/embed.h"
#include "src/record/files/jit_files.h"
#include "src/record/files/memory.h"
#include "src/record/host/proc.h"
#include "support/files.h"
#include "support/text.h"
#include "symbolize/inventory.h"
#include "symbolize/locate/version.h"

#include <dirent.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define HUGE_PAGE (2 << 20)
#define DELETED " (deleted)"

/* A file as it was at one time. Compared as bytes, so it has no padding. */
struct file_key {
	uint64_t device, inode, size, seconds, nanoseconds;
};

struct known_file {
	struct file_key key;
	struct build_id build_id; /* none if it is not ELF */
	struct module *module;    /* NULL until it is saved */
};

/* The addresses at which some process has had a file's code. */
struct code_span {
	uint64_t start, end;
};

struct binaries {
	struct perf_writer *writer;
	struct record_user reader;
	struct symbolizer *symbolizer;
	struct cache *cache;
	struct jit_files *jit_files;
	struct arena arena;
	void *known; /* a tree of struct known_file */
	void *spans; /* a tree of struct code_span */
	int vdso;    /* a copy of it, or -1 */
};

/* One search for the file behind a mapping. */
struct search {
	struct binaries *binaries;
	struct perf_mapping *mapping;
	pid_t pid;
	bool is_rebuilt;       /* the candidate comes from the process's memory */
	struct module *module; /* the result */
};

struct binaries *binaries_new(struct perf_writer *writer, const struct record_user *user,
			      bool attached)
{
	/* A launched program can name any file, so it gets no help from root in reading it. */
	struct record_user reader = attached ? (struct record_user){ 0 } : *user;
	struct binaries *binaries = malloc(sizeof(*binaries));

	if (!binaries)
		return NULL;
	*binaries = (struct binaries){ writer,
				       reader,
				       symbolizer_new(&(struct symbolizer_options){
					       .reads_locations = true }),
				       cache_new(user),
				       jit_files_new(&reader, !attached),
				       .vdso = -1 };
	if (binaries->symbolizer && binaries->cache && binaries->jit_files)
		return binaries;
	binaries_free(binaries);
	return NULL;
}

static bool embed_code(struct perf_writer *writer, const struct saved_file *file)
{
	char name[PATH_MAX];

	return packed_name_of_id(name, &file->build_id, *file->path == '/' ? "/elf" : "/vdso") &&
	       embed_file(writer, name, file->fd);
}

const char *binaries_finish(struct binaries *binaries)
{
	const char *problem;
	const saved_file_list *left = cache_finish(binaries->cache, &problem);
	bool has_jit_files = jit_files_save(binaries->jit_files, binaries->writer), has_code = true;

	for (size_t i = 0; has_code && i < left->count; i++)
		has_code = embed_code(binaries->writer, &left->items[i]);
	if (!has_code)
		return arena_printf(&binaries->arena, "%s; a rebuild would spoil this recording",
				    problem ? problem : "there is no build-id cache");
	if (!has_jit_files)
		return "the recording has no room left for the names of generated code";
	return problem ? arena_printf(&binaries->arena, "%s; the recording holds a copy instead",
				      problem)
		       : NULL;
}

void binaries_free(struct binaries *binaries)
{
	if (!binaries)
		return;
	cache_free(binaries->cache);
	jit_files_free(binaries->jit_files);
	symbolizer_free(binaries->symbolizer);
	tdestroy(binaries->known, free);
	tdestroy(binaries->spans, free);
	arena_free(&binaries->arena);
	if (binaries->vdso >= 0)
		close(binaries->vdso);
	free(binaries);
}

static int compare_keys(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct file_key));
}

static struct build_id read_build_id(int fd)
{
	struct elf_file file = { 0 };
	struct build_id id = { 0 };

	if (!elf_file_read(&file, fd, "") && file.is_elf)
		id = elf_file_identity(&file);
	elf_file_close(&file);
	return id;
}

static struct known_file *known_file_of(struct binaries *binaries, int fd, const struct stat *file)
{
	struct file_key key = { file->st_dev, file->st_ino, file->st_size, file->st_mtim.tv_sec,
				file->st_mtim.tv_nsec };
	struct known_file **found = tfind(&key, &binaries->known, compare_keys), *known;

	if (found)
		return *found;
	known = malloc(sizeof(*known));
	if (!known)
		return NULL;
	*known = (struct known_file){ key, read_build_id(fd) };
	if (tsearch(known, &binaries->known, compare_keys))
		return known;
	free(known);
	return NULL;
}

/* NULL if memory ran out. */
static struct module *save(const struct search *search, int fd)
{
	struct binaries *binaries = search->binaries;
	struct saved_file file = { fd, search->mapping->path, search->mapping->build_id };
	struct module *module = symbolizer_module(binaries->symbolizer, file.path, &file.build_id);
	char name[PATH_MAX];

	if (!module)
		return NULL;
	module_use_file(module, fd);
	file.path = module->path;
	file.symbols = symbols_version_of(module_file(module), fd);
	if (file.symbols.checksum && version_file_name(name, file.path, &file.build_id)) {
		struct version_text line = version_file_text(file.symbols);

		embed_bytes(binaries->writer, name, line.text, strlen(line.text));
	}
	perf_writer_list_file(binaries->writer, file.path, &file.build_id);
	/* In the cache, a rebuilt file would stand in the way of the real one. */
	if (search->is_rebuilt)
		embed_code(binaries->writer, &file);
	else
		cache_add(binaries->cache, file);
	return module;
}

/* With a build-id, readers will not mistake a new file at the path for this one. */
static void drop_deleted_mark(struct binaries *binaries, struct perf_mapping *mapping)
{
	const char *path = ends_with(mapping->path, DELETED)
				   ? arena_strndup(&binaries->arena, mapping->path,
						   strlen(mapping->path) - strlen(DELETED))
				   : NULL;

	if (path)
		mapping->path = path;
}

/* False if @fd is not the file that was mapped. */
static bool take_file(struct search *search, int fd)
{
	struct perf_mapping *mapping = search->mapping;
	const struct build_id *wanted = &mapping->build_id;
	struct known_file *known;
	struct stat file;

	if (fstat(fd, &file) || (!wanted->size && !search->is_rebuilt && mapping->inode &&
				 mapping->inode != file.st_ino))
		return false;
	known = known_file_of(search->binaries, fd, &file);
	if (!known || (wanted->size && !build_id_equal(wanted, &known->build_id)))
		return false;
	if (!known->build_id.size)
		return true;
	mapping->build_id = known->build_id;
	drop_deleted_mark(search->binaries, mapping);
	if (!known->module)
		known->module = save(search, fd);
	search->module = known->module;
	return true;
}

/* Closes @fd, which may be -1. */
static bool take_descriptor(struct search *search, int fd)
{
	bool taken = fd >= 0 && take_file(search, fd);

	if (fd >= 0)
		close(fd);
	return taken;
}

static bool take_path(struct search *search, const char *path)
{
	const char *problem;
	int fd;

	user_borrow_rights(&search->binaries->reader);
	fd = open_regular(path, 0, &problem);
	user_return_rights(&search->binaries->reader);
	return take_descriptor(search, fd);
}

/* A library that is loaded from a memfd has no other name. */
static bool take_open_file(struct search *search)
{
	char path[PATH_MAX], target[PATH_MAX];
	const struct dirent *entry;
	bool taken = false;
	DIR *folder;

	path_printf(path, "/proc/%d/fd", search->pid);
	folder = opendir(path);
	while (folder && !taken && (entry = readdir(folder))) {
		ssize_t length =
			readlinkat(dirfd(folder), entry->d_name, target, sizeof(target) - 1);

		target[length > 0 ? length : 0] = '\0';
		taken = starts_with(target, search->mapping->path) &&
			path_printf(path, "/proc/%d/fd/%s", search->pid, entry->d_name) &&
			take_path(search, path);
	}
	if (folder)
		closedir(folder);
	return taken;
}

/* The file was moved, or was reported by a process that could not name it. */
static bool take_present_path(struct search *search)
{
	const char *reported = search->mapping->path, *kept = NULL;
	char path[PATH_MAX];

	if (memory_path_at(search->pid, search->mapping->start, path) &&
	    strcmp(path, reported) != 0)
		kept = arena_strndup(&search->binaries->arena, path, SIZE_MAX);
	if (!kept)
		return false;
	search->mapping->path = kept;
	if (take_path(search, kept))
		return true;
	search->mapping->path = reported;
	return false;
}

static bool take_from_memory(struct search *search)
{
	struct binaries *binaries = search->binaries;
	struct perf_mapping *mapping = search->mapping;
	int fd;

	user_borrow_rights(&binaries->reader);
	fd = memory_rebuild_file(search->pid, mapping);
	user_return_rights(&binaries->reader);
	search->is_rebuilt = true;
	return take_descriptor(search, fd);
}

static int copy_vdso(void *context, const struct perf_mapping *mapping, struct pttrace_error *error)
{
	int fd = *(int *)context;

	(void)error;
	if (mapping->start != getauxval(AT_SYSINFO_EHDR))
		return 0;
	return write(fd, (const void *)mapping->start, mapping->size) < 0 ? -1 : 1;
}

/* All 64-bit processes have the same vdso, which they map above 4 GiB. */
static void take_vdso(struct search *search)
{
	struct binaries *binaries = search->binaries;
	struct pttrace_error ignored;

	if (search->mapping->start <= UINT32_MAX)
		return;
	if (binaries->vdso < 0) {
		binaries->vdso = memfd_create("vdso", MFD_CLOEXEC);
		proc_mappings(getpid(), copy_vdso, &binaries->vdso, &ignored);
	}
	take_file(search, binaries->vdso);
}

static void find_file(struct search *search)
{
	const struct perf_mapping *mapping = search->mapping;
	char path[PATH_MAX];

	if (!strcmp(mapping->path, "[vdso]"))
		take_vdso(search);
	if (mapping->path[0] != '/' || mapping->path[1] == '/' || take_path(search, mapping->path))
		return;
	/* The process may be in a container, or its file may have been replaced. */
	if ((path_printf(path, "/proc/%d/root%s", search->pid, mapping->path) &&
	     take_path(search, path)) ||
	    (!mapping->inode && !mapping->build_id.size) || take_present_path(search))
		return;
	path_printf(path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, search->pid, mapping->start,
		    mapping->start + mapping->size);
	if (take_path(search, path))
		return;
	/* Only root may open those. */
	path_printf(path, "/proc/%d/exe", search->pid);
	if (!take_path(search, path) && !take_open_file(search))
		take_from_memory(search);
}

/* Spans that overlap are equal. */
static int compare_spans(const void *left, const void *right)
{
	const struct code_span *a = left, *b = right;

	return (a->start >= b->end) - (a->end <= b->start);
}

static void note_code(struct binaries *binaries, struct code_span span)
{
	struct code_span *kept = malloc(sizeof(*kept)), **found;

	if (!kept)
		return;
	while ((found = tfind(&span, &binaries->spans, compare_spans))) {
		struct code_span *old = *found;

		span = (struct code_span){ MIN(span.start, old->start), MAX(span.end, old->end) };
		tdelete(old, &binaries->spans, compare_spans);
		free(old);
	}
	*kept = span;
	if (!tsearch(kept, &binaries->spans, compare_spans))
		free(kept);
}

/* A JIT compiler maps memory too often to read the process's mappings each time. */
static bool may_be_copy(const struct binaries *binaries, struct code_span span)
{
	return (span.start | span.end) % HUGE_PAGE == 0 ||
	       tfind(&span, &binaries->spans, compare_spans);
}

/* Programs copy code to other memory at the same address, to have it in huge pages. */
static void find_original(struct search *search)
{
	struct original_code original;
	struct search again = { search->binaries, &original.mapping, search->pid };
	const struct elf_file *file;

	if (!memory_find_original(search->pid, search->mapping, &original))
		return;
	find_file(&again);
	file = again.module ? module_file(again.module) : NULL;
	if (!file || original.mapping.offset >= file->size ||
	    memcmp(file->bytes + original.mapping.offset, original.present,
		   MIN(sizeof(original.present), file->size - original.mapping.offset)) != 0)
		return;
	*search->mapping = original.mapping;
	search->mapping->path = again.module->path;
	search->module = again.module;
}

struct module *binaries_identify(struct binaries *binaries, struct perf_mapping *mapping, pid_t pid)
{
	struct code_span span = { mapping->start, mapping->start + mapping->size };
	struct search search = { binaries, mapping, pid };

	find_file(&search);
	if (!mapping->size)
		return search.module;
	if (!search.module && may_be_copy(binaries, span))
		find_original(&search);
	if (search.module)
		note_code(binaries, span);
	else if (strcmp(mapping->path, "[vsyscall]") != 0)
		jit_files_note(binaries->jit_files, pid, mapping);
	return search.module;
}
