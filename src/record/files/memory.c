#include "src/record/files/memory.h"

#include "support/files.h"
#include "support/maps.h"
#include "symbolize/elf/elf_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define PAGE UINT64_C(4096)
#define SEGMENTS_MAX 64
#define DYNAMIC_ENTRIES_MAX 1024

struct process_memory {
	int fd;
	FILE *maps;
	char text[PATH_MAX + 128];
	struct maps_line line;
};

struct loaded_file {
	Elf64_Ehdr header;
	Elf64_Phdr segments[SEGMENTS_MAX];
	uint64_t bias;
};

static void memory_close(struct process_memory *memory)
{
	if (memory->fd >= 0)
		close(memory->fd);
	if (memory->maps)
		fclose(memory->maps);
}

static bool memory_open(struct process_memory *memory, pid_t pid)
{
	path_printf(memory->text, "/proc/%d/mem", pid);
	memory->fd = open(memory->text, O_RDONLY | O_CLOEXEC);
	path_printf(memory->text, "/proc/%d/maps", pid);
	memory->maps = fopen(memory->text, "re");
	return memory->fd >= 0 && memory->maps;
}

/* Steps to the next mapping that begins at or below @limit. */
static bool next_line(struct process_memory *memory, uint64_t limit)
{
	/* NOLINTBEGIN(clang-analyzer-unix.Stream): it takes these writes to lose @memory->maps. */
	return fgets(memory->text, sizeof(memory->text), memory->maps) &&
	       maps_parse_line(memory->text, &memory->line) && memory->line.start <= limit;
	/* NOLINTEND(clang-analyzer-unix.Stream) */
}

bool memory_path_at(pid_t pid, uint64_t address, char path[PATH_MAX])
{
	struct process_memory memory;
	bool found = false;

	memory_open(&memory, pid);
	while (memory.maps && !found && next_line(&memory, address))
		found = address < memory.line.end && *memory.line.path == '/' &&
			path_printf(path, "%s", memory.line.path);
	memory_close(&memory);
	return found;
}

static bool read_at(int fd, uint64_t position, void *bytes, size_t size)
{
	return pread(fd, bytes, size, (off_t)position) == (ssize_t)size;
}

static bool read_loaded(int memory, uint64_t base, struct loaded_file *loaded)
{
	const Elf64_Ehdr *header = &loaded->header;

	if (!read_at(memory, base, &loaded->header, sizeof(*header)) ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_phnum > SEGMENTS_MAX ||
	    !read_at(memory, base + header->e_phoff, loaded->segments,
		     header->e_phnum * sizeof(*loaded->segments)))
		return false;
	for (size_t i = 0; i < header->e_phnum; i++) {
		if (loaded->segments[i].p_type == PT_LOAD) {
			loaded->bias =
				base - (loaded->segments[i].p_vaddr - loaded->segments[i].p_offset);
			return true;
		}
	}
	return false;
}

/* The executable segment that the file has in the page at @address, or NULL. */
static const Elf64_Phdr *code_segment(const struct loaded_file *loaded, uint64_t address)
{
	for (size_t i = 0; i < loaded->header.e_phnum; i++) {
		const Elf64_Phdr *segment = &loaded->segments[i];
		uint64_t start = loaded->bias + segment->p_vaddr;

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
		    address >= (start & -PAGE) && address < start + segment->p_filesz)
			return segment;
	}
	return NULL;
}

static bool copy_segment(int file, int memory, const struct loaded_file *loaded,
			 const Elf64_Phdr *segment)
{
	char block[16 * PAGE];

	for (uint64_t done = 0; done < segment->p_filesz; done += sizeof(block)) {
		size_t size = MIN(sizeof(block), segment->p_filesz - done);

		if (!read_at(memory, loaded->bias + segment->p_vaddr + done, block, size) ||
		    pwrite(file, block, size, (off_t)(segment->p_offset + done)) != (ssize_t)size)
			return false;
	}
	return true;
}

/* glibc's loader adds the bias to the addresses there. */
static bool restore_dynamic(int file, const struct loaded_file *loaded, const Elf64_Phdr *segment)
{
	Elf64_Dyn entries[DYNAMIC_ENTRIES_MAX];
	size_t size = MIN(sizeof(entries), segment->p_filesz);

	if (!read_at(file, segment->p_offset, entries, size))
		return false;
	for (size_t i = 0; i < size / sizeof(*entries); i++)
		if (entries[i].d_un.d_ptr >= loaded->bias)
			entries[i].d_un.d_ptr -= loaded->bias;
	return pwrite(file, entries, size, (off_t)segment->p_offset) == (ssize_t)size;
}

static bool write_loaded(int file, int memory, struct loaded_file *loaded)
{
	bool written = true;

	for (size_t i = 0; written && i < loaded->header.e_phnum; i++)
		if (loaded->segments[i].p_type == PT_LOAD)
			written = copy_segment(file, memory, loaded, &loaded->segments[i]);
	for (size_t i = 0; written && i < loaded->header.e_phnum; i++)
		if (loaded->segments[i].p_type == PT_DYNAMIC)
			written = restore_dynamic(file, loaded, &loaded->segments[i]);
	loaded->header.e_shoff = loaded->header.e_shnum = loaded->header.e_shstrndx = 0;
	return written && pwrite(file, &loaded->header, sizeof(loaded->header), 0) > 0;
}

/* Steps to the first page of a loaded file that has a code segment at @address. */
static bool next_loaded(struct process_memory *memory, uint64_t address, struct loaded_file *loaded)
{
	while (next_line(memory, address))
		if (memory->line.inode && !memory->line.offset &&
		    read_loaded(memory->fd, memory->line.start, loaded) &&
		    code_segment(loaded, address))
			return true;
	return false;
}

int memory_rebuild_file(pid_t pid, const struct perf_mapping *mapping)
{
	struct process_memory memory;
	struct loaded_file loaded;
	int file = -1;

	if (memory_open(&memory, pid) && next_loaded(&memory, mapping->start, &loaded) &&
	    (!mapping->inode || mapping->inode == memory.line.inode))
		file = memfd_create("pttrace", MFD_CLOEXEC);
	if (file >= 0 && !write_loaded(file, memory.fd, &loaded)) {
		close(file);
		file = -1;
	}
	memory_close(&memory);
	return file;
}

bool memory_find_original(pid_t pid, const struct perf_mapping *copy,
			  struct original_code *original)
{
	struct process_memory memory;
	struct loaded_file loaded;
	bool found = memory_open(&memory, pid) && next_loaded(&memory, copy->start, &loaded) &&
		     path_printf(original->path, "%s", memory.line.path) &&
		     read_at(memory.fd, copy->start, original->present, sizeof(original->present));

	if (found) {
		const Elf64_Phdr *segment = code_segment(&loaded, copy->start);

		original->mapping = (struct perf_mapping){
			copy->start,
			copy->size,
			copy->start - loaded.bias - segment->p_vaddr + segment->p_offset,
			original->path,
			.major = memory.line.major,
			.minor = memory.line.minor,
			.inode = memory.line.inode,
		};
	}
	memory_close(&memory);
	return found;
}
