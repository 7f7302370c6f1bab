/* Reports executable mappings as the kernel would. QEMU maps the program's code without PROT_EXEC,
 * so only the program's own requests tell which those are. */
#include "decoder/perfdata/writer.h"
#include "src/record/engines/emulate/plugin/plugin.h"
#include "src/record/engines/emulate/program.h"
#include "support/cursor.h"
#include "support/maps.h"
#include "support/text.h"
#include "support/vec.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

struct mmap_record {
	struct perf_mmap2 fixed;
	char path[PATH_MAX];
};

struct code_region {
	uint64_t start, end, offset;
	uint64_t device, inode; /* 0 for generated code */
};

/* A later region hides an earlier one. */
static VEC(struct code_region) regions;
static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;

/* A reader then has the generated code too. */
static atomic_bool has_jitdump;

static void lock_regions(void)
{
	pthread_mutex_lock(&regions_lock);
}

static void unlock_regions(void)
{
	pthread_mutex_unlock(&regions_lock);
}

bool mappings_install(void)
{
	return !pthread_atfork(lock_regions, unlock_regions, unlock_regions);
}

/* Generated code is not listed. Where it takes the place of a file's, it may be a copy of that for
 * huge pages, so the file stays listed. Returns whether the region overlaps a file's. */
static bool remember(struct code_region region)
{
	bool overlaps = false;
	size_t kept = 0;

	lock_regions();
	for (size_t i = 0; i < regions.count; i++) {
		struct code_region old = regions.items[i];

		overlaps |= old.start < region.end && old.end > region.start;
		if (!region.inode || old.start < region.start || old.end > region.end)
			regions.items[kept++] = old;
	}
	regions.count = kept;
	if (region.inode && !vec_push(&regions, region))
		abort(); /* as QEMU itself does without memory */
	unlock_regions();
	return overlaps;
}

static struct code_region region_at(uint64_t address)
{
	struct code_region found = { 0 };

	lock_regions();
	for (size_t i = regions.count; i-- && !found.end;)
		if (address >= regions.items[i].start && address < regions.items[i].end)
			found = regions.items[i];
	unlock_regions();
	return found;
}

unsigned code_flags(uint64_t address)
{
	struct code_region region = region_at(address);
	uint64_t offset = address - region.start + region.offset;
	unsigned flags = region.inode || has_jitdump ? CODE_IN_FILE : 0;
	bool filtered = false;

	for (uint32_t i = 0; i < process.settings.place_count; i++) {
		const struct code_place *place = &process.settings.places[i];

		filtered |= !place->is_trigger;
		if (place->device == region.device && place->inode == region.inode &&
		    offset - place->offset < place->size)
			flags |= place->is_trigger ? CODE_TRIGGER : CODE_SELECTED;
	}
	return filtered ? flags : flags | CODE_SELECTED;
}

static bool find_build_id_in(struct cursor notes, struct mmap_record *record)
{
	while (cursor_left(&notes)) {
		uint64_t name_size = cursor_u32(&notes), size = cursor_u32(&notes);
		uint32_t type = cursor_u32(&notes);
		const void *name = cursor_take(&notes, (name_size + 3) / 4 * 4);
		const void *bytes = cursor_take(&notes, (size + 3) / 4 * 4);

		if (notes.failed || type != NT_GNU_BUILD_ID || name_size != 4 ||
		    memcmp(name, "GNU", 4) != 0 || !size || size > sizeof(record->fixed.id.bytes))
			continue;
		record->fixed.id.size = size;
		memcpy(record->fixed.id.bytes, bytes, size);
		return true;
	}
	return false;
}

/* Read now, since the file may be another by the time that the recorder gets to it. */
static bool find_build_id(int fd, struct mmap_record *record)
{
	struct elf_headers headers;
	uint8_t notes[1024];

	if (!elf_headers_read(fd, &headers))
		return false;
	for (unsigned i = 0; i < headers.file.e_phnum; i++) {
		const Elf64_Phdr *segment = &headers.segments[i];
		size_t size = segment->p_filesz < sizeof(notes) ? segment->p_filesz : sizeof(notes);

		if (segment->p_type == PT_NOTE &&
		    pread(fd, notes, size, segment->p_offset) == (ssize_t)size &&
		    find_build_id_in(cursor_over(notes, size), record))
			return true;
	}
	return false;
}

/* Returns the record's flags. */
static uint16_t describe_file(int fd, struct mmap_record *record, struct code_region *region)
{
	struct stat status;
	char link[40];

	snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", fd);
	if (fstat(fd, &status) || !S_ISREG(status.st_mode)) {
		strcpy(record->path, "//anon");
		record->fixed.offset = record->fixed.start;
		return 0;
	}
	/* After chroot() there may be no /proc. The recorder then finds the file by its address. */
	if (readlink(link, record->path, sizeof(record->path) - 1) <= 0)
		strcpy(record->path, "/unknown");
	if (!fnmatch("*/jit-*.dump", record->path, 0))
		has_jitdump = true;
	if (status.st_nlink || elf_headers_read(fd, &(struct elf_headers){ 0 })) {
		region->device = status.st_dev;
		region->inode = status.st_ino;
	}
	if (find_build_id(fd, record))
		return PERF_RECORD_MISC_MMAP_BUILD_ID;
	record->fixed.file.major = major(status.st_dev);
	record->fixed.file.minor = minor(status.st_dev);
	record->fixed.file.inode = status.st_ino;
	return 0;
}

static void wait_until_read(const struct guest_thread *thread)
{
	const struct perf_event_mmap_page *control = &thread->slot->control;
	uint32_t seen = 0;

	while (thread->slot_index >= 0 &&
	       __atomic_load_n(&control->data_tail, __ATOMIC_ACQUIRE) != control->data_head &&
	       wait_for_recorder(&seen))
		continue;
}

/* @fd is -1 for anonymous memory. */
static void report(struct guest_thread *thread, uint64_t start, uint64_t size, uint64_t offset,
		   int fd)
{
	struct mmap_record record = { .fixed = {
					      .pid = thread->slot->pid,
					      .tid = thread->slot->tid,
					      .start = start,
					      .size = (size + PAGE - 1) / PAGE * PAGE,
					      .offset = offset,
					      .protection = PROT_READ | PROT_EXEC,
					      .flags = MAP_PRIVATE,
				      } };
	struct code_region region = { start, start + record.fixed.size, offset };
	struct perf_event_header header = { PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER };
	static _Atomic pid_t last_generator;
	bool is_fleeting;

	header.misc |= describe_file(fd, &record, &region);
	/* The recorder must see these while the file, the memory or the process's /tmp is there. */
	is_fleeting = remember(region) ||
		      (region.inode ? !starts_with(record.path, "/usr/")
				    : atomic_exchange(&last_generator, record.fixed.pid) !=
					      record.fixed.pid);
	header.size = sizeof(record.fixed) + strlen(record.path) + 1;
	slot_record(thread, trace_reserve_time(&thread->trace), header, &record);
	if (is_fleeting)
		wait_until_read(thread);
}

void mappings_report_mmap(struct guest_thread *thread, uint64_t start)
{
	const uint64_t *arguments = thread->arguments;

	report(thread, start, arguments[1], arguments[5],
	       arguments[3] & MAP_ANONYMOUS ? -1 : (int)arguments[4]);
}

/* Finds the next mapping that ends after @from. The caller closes *@fd: its file, or -1. */
static bool next_listed(FILE *maps, uint64_t from, struct maps_line *listed, int *fd)
{
	char line[PATH_MAX + 128];

	*fd = -1;
	while (maps && fgets(line, sizeof(line), maps)) {
		if (!maps_parse_line(line, listed) || listed->end <= from)
			continue;
		if (listed->path[0] == '/')
			*fd = open(listed->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
		listed->path = NULL;
		return true;
	}
	return false;
}

void mappings_report_range(struct guest_thread *thread, uint64_t start, uint64_t size)
{
	FILE *maps = fopen("/proc/thread-self/maps", "re");
	uint64_t end = start + size;
	struct maps_line listed;
	int fd;

	while (start < end) {
		if (!next_listed(maps, start, &listed, &fd))
			listed = (struct maps_line){ start, end };
		report(thread, start, (listed.end < end ? listed.end : end) - start,
		       listed.offset + start - listed.start, fd);
		close(fd);
		start = listed.end;
	}
	if (maps)
		fclose(maps);
}

static void report_segments(struct guest_thread *thread, int fd, const struct elf_headers *headers,
			    uint64_t bias)
{
	for (unsigned i = 0; i < headers->file.e_phnum; i++) {
		const Elf64_Phdr *segment = &headers->segments[i];
		uint64_t lead = segment->p_vaddr % PAGE;

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
			report(thread, bias + segment->p_vaddr - lead, segment->p_filesz + lead,
			       segment->p_offset - lead, fd);
	}
}

/* For a file that QEMU loaded itself. */
static void report_loaded(struct guest_thread *thread, uint64_t address, bool is_entry)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	struct elf_headers headers;
	struct maps_line listed;
	int fd;

	if (next_listed(maps, address, &listed, &fd) && elf_headers_read(fd, &headers))
		report_segments(thread, fd, &headers,
				address - (is_entry ? headers.file.e_entry : 0));
	close(fd);
	if (maps)
		fclose(maps);
}

void mappings_report_start(struct guest_thread *thread, uint64_t entry, uint64_t loader)
{
	report_loaded(thread, entry, true);
	if (loader)
		report_loaded(thread, loader, false);
}
