#include "src/record/files/embed.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

bool embed_bytes(struct perf_writer *writer, const char *name, const void *bytes, size_t size)
{
	char payload[NOTE_PAYLOAD_MAX], *piece = stpcpy(payload, name) + 1;
	size_t room = payload + sizeof(payload) - piece;

	for (size_t done = 0; done < size; done += room) {
		char *end = mempcpy(piece, (const char *)bytes + done, MIN(room, size - done));

		perf_writer_note(writer, NOTE_FILE, 0, payload, end - payload);
	}
	return !perf_writer_problem(writer);
}

/* Not by mmap(), since the program may still be changing the file. */
bool embed_file(struct perf_writer *writer, const char *name, int fd)
{
	char block[NOTE_PAYLOAD_MAX - PATH_MAX];
	struct stat status;

	if (fstat(fd, &status))
		return false;
	for (off_t done = 0; done < status.st_size;) {
		ssize_t size =
			pread(fd, block, MIN((off_t)sizeof(block), status.st_size - done), done);

		if (size <= 0 || !embed_bytes(writer, name, block, size))
			return false;
		done += size;
	}
	return true;
}
