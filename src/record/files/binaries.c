#include "src/record/files/binaries.h"

#include "src/record/files/cache.h"
#include "src/record/host/proc.h"
#include "src/record/host/user.h"
#include "support/files.h"
#include "symbolize/elf/build_id.h"
#include "symbolize/elf/elf_file.h"

#include <inttypes.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file as it was at one time. Compared as bytes, so it has no padding. */
struct version {
	uint64_t device, inode, size, seconds, nanoseconds;
};

struct known_file {
	struct version version;
	struct build_id build_id;
	bool saved;
};

struct binaries {
	struct perf_writer *writer;
	struct record_user reader;
	struct cache *cache;
	void *known; /* a tree of struct known_file */
	int vdso;    /* a copy of it, or -1 */
};

struct binaries *binaries_new(struct perf_writer *writer, const struct record_user *user,
			      bool attached)
{
	/* A launched program can name any file, so it gets no help from root in reading it. */
	struct record_user reader = attached ? (struct record_user){ 0 } : *user;
	struct binaries *binaries = malloc(sizeof(*binaries));

	if (!binaries)
		return NULL;
	*binaries = (struct binaries){ writer, reader, cache_new(user), NULL, -1 };
	if (binaries->cache)
		return binaries;
	free(binaries);
	return NULL;
}

const char *binaries_finish(struct binaries *binaries)
{
	return cache_finish(binaries->cache);
}

void binaries_free(struct binaries *binaries)
{
	if (!binaries)
		return;
	cache_free(binaries->cache);
	tdestroy(binaries->known, free);
	if (binaries->vdso >= 0)
		close(binaries->vdso);
	free(binaries);
}

static int compare_versions(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct version));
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

static struct known_file *get_to_know(struct binaries *binaries, int fd, const struct stat *file)
{
	struct version version = { file->st_dev, file->st_ino, file->st_size, file->st_mtim.tv_sec,
				   file->st_mtim.tv_nsec };
	struct known_file **found = tfind(&version, &binaries->known, compare_versions), *known;

	if (found)
		return *found;
	known = malloc(sizeof(*known));
	if (!known)
		return NULL;
	*known = (struct known_file){ version, read_build_id(fd) };
	if (tsearch(known, &binaries->known, compare_versions))
		return known;
	free(known);
	return NULL;
}

/* False if @fd is not the file that was mapped. */
static bool take_file(struct binaries *binaries, int fd, struct perf_mapping *mapping)
{
	const struct build_id *wanted = &mapping->build_id;
	struct known_file *known;
	struct stat file;

	if (fstat(fd, &file) || (!wanted->size && mapping->inode && mapping->inode != file.st_ino))
		return false;
	known = get_to_know(binaries, fd, &file);
	if (!known || (wanted->size && !build_id_equal(wanted, &known->build_id)))
		return false;
	mapping->build_id = known->build_id;
	if (known->build_id.size && !known->saved) {
		perf_writer_list_file(binaries->writer, mapping->path, &known->build_id);
		cache_add(binaries->cache, fd, mapping->path, &known->build_id);
		known->saved = true;
	}
	return true;
}

static bool take_path(struct binaries *binaries, const char *path, struct perf_mapping *mapping)
{
	const char *problem;
	bool taken;
	int fd;

	user_borrow_rights(&binaries->reader);
	fd = open_regular(path, 0, &problem);
	user_return_rights(&binaries->reader);
	if (fd < 0)
		return false;
	taken = take_file(binaries, fd, mapping);
	close(fd);
	return taken;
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
static void take_vdso(struct binaries *binaries, struct perf_mapping *mapping)
{
	struct pttrace_error ignored;

	if (mapping->start <= UINT32_MAX)
		return;
	if (binaries->vdso < 0) {
		binaries->vdso = memfd_create("vdso", MFD_CLOEXEC);
		proc_mappings(getpid(), copy_vdso, &binaries->vdso, &ignored);
	}
	take_file(binaries, binaries->vdso, mapping);
}

void binaries_identify(struct binaries *binaries, struct perf_mapping *mapping, pid_t pid)
{
	char path[PATH_MAX + 64];

	if (!strcmp(mapping->path, "[vdso]"))
		take_vdso(binaries, mapping);
	if (mapping->path[0] != '/' || mapping->path[1] == '/' ||
	    take_path(binaries, mapping->path, mapping))
		return;
	/* The process may be in a container, or its file may have been replaced. */
	snprintf(path, sizeof(path), "/proc/%d/root%s", pid, mapping->path);
	if (take_path(binaries, path, mapping) || (!mapping->inode && !mapping->build_id.size))
		return;
	snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
		 mapping->start + mapping->size);
	if (take_path(binaries, path, mapping))
		return;
	snprintf(path, sizeof(path), "/proc/%d/exe", pid);
	take_path(binaries, path, mapping);
}
