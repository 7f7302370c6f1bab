/* Fedora and its kin strip their programs, but keep the functions that .dynsym lacks in a small
 * xz-compressed ELF file, in the section .gnu_debugdata. */
#include "support/libarchive.h"
#include "symbolize/locate/locate.h"

#include <sys/mman.h>
#include <unistd.h>

/* The largest programs have a few tens of megabytes. */
#define UNPACKED_MAX (256 << 20)

static bool unpack(struct archive *reader, struct region packed, int fd)
{
	struct archive_entry *entry;
	const void *bytes;
	la_int64_t offset;
	size_t size;
	int status;

	if (ARCHIVE(archive_read_support_filter_xz)(reader) ||
	    ARCHIVE(archive_read_support_format_raw)(reader) ||
	    ARCHIVE(archive_read_open_memory)(reader, packed.bytes, packed.size) ||
	    ARCHIVE(archive_read_next_header)(reader, &entry))
		return false;
	while (!(status = ARCHIVE(archive_read_data_block)(reader, &bytes, &size, &offset)))
		if (offset > UNPACKED_MAX || pwrite(fd, bytes, size, offset) != (ssize_t)size)
			return false;
	return status == ARCHIVE_EOF;
}

bool open_embedded_file(const struct elf_file *code, struct elf_file *file)
{
	struct region packed = elf_file_region_named(code, ".gnu_debugdata");
	struct archive *reader =
		packed.size && !lazy_load(&libarchive, NULL) ? ARCHIVE(archive_read_new)() : NULL;
	int fd = reader ? memfd_create("symbols", MFD_CLOEXEC) : -1;
	bool opened = fd >= 0 && unpack(reader, packed, fd) && !elf_file_read(file, fd, NULL);

	if (fd >= 0)
		close(fd);
	if (reader)
		ARCHIVE(archive_read_free)(reader);
	return opened;
}
