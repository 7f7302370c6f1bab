/* Fedora and its kin strip their programs, but keep the functions that .dynsym lacks in a small
 * xz-compressed ELF file, in the section .gnu_debugdata. */
#include "symbolize/internal.h"

#include <archive.h>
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

	if (archive_read_support_filter_xz(reader) || archive_read_support_format_raw(reader) ||
	    archive_read_open_memory(reader, packed.bytes, packed.size) ||
	    archive_read_next_header(reader, &entry))
		return false;
	while (!(status = archive_read_data_block(reader, &bytes, &size, &offset)))
		if (offset > UNPACKED_MAX || pwrite(fd, bytes, size, offset) != (ssize_t)size)
			return false;
	return status == ARCHIVE_EOF;
}

bool open_embedded_file(const struct elf_file *file, struct elf_file *embedded)
{
	struct region packed = elf_file_region_named(file, ".gnu_debugdata");
	struct archive *reader = packed.size ? archive_read_new() : NULL;
	int fd = reader ? memfd_create("symbols", MFD_CLOEXEC) : -1;
	bool opened = fd >= 0 && unpack(reader, packed, fd) && !elf_file_read(embedded, fd, NULL);

	if (fd >= 0)
		close(fd);
	archive_read_free(reader);
	return opened;
}
