#include "decoder/input/unpack.h"

#include "decoder/input/spool.h"
#include "decoder/model/limits.h"
#include "support/libarchive.h"
#include "support/text.h"
#include "symbolize/locate/packed.h"

#include <string.h>
#include <unistd.h>

#define BLOCK_SIZE (64 << 10)

struct unpacking {
	struct recording *recording;
	struct pttrace_error *error;
	struct archive *archive;
	size_t members;
	uint64_t total; /* bytes in all members so far */
	bool is_damaged;
	int fd; /* of the recording inside; -1 until it is found */
	uint64_t size;
};

/* Holes in a member, and headers between members, each show in only one of the two counts. */
static int check_size(const struct unpacking *unpacking)
{
	uint64_t streamed = (uint64_t)ARCHIVE(archive_filter_bytes)(unpacking->archive, 0);

	return expansion_check(unpacking->recording->path,
			       (uint64_t)ARCHIVE(archive_filter_bytes)(unpacking->archive, -1),
			       streamed > unpacking->total ? streamed : unpacking->total,
			       unpacking->error);
}

/* Returns a descriptor for as much of the current member as can be read, or -1. */
static int spool_member(struct unpacking *unpacking)
{
	int fd = spool_create(unpacking->error);
	char block[BLOCK_SIZE];
	ssize_t count = 0;

	while (fd >= 0 &&
	       (count = ARCHIVE(archive_read_data)(unpacking->archive, block, sizeof(block))) > 0) {
		unpacking->total += (uint64_t)count;
		if (check_size(unpacking) < 0 ||
		    spool_write(fd, block, (size_t)count, unpacking->error) < 0) {
			close(fd);
			return -1;
		}
	}
	unpacking->is_damaged = count < 0;
	return fd;
}

static int take_member(struct unpacking *unpacking, struct archive_entry *entry)
{
	const char *name = ARCHIVE(archive_entry_pathname)(entry);
	uint64_t before = unpacking->total;
	int fd;

	if (++unpacking->members > ARCHIVE_MEMBERS_MAX)
		return error_set(unpacking->error, PTTRACE_ELIMIT,
				 "%s has more than the limit of %d members",
				 unpacking->recording->path, ARCHIVE_MEMBERS_MAX);
	/* Even what is not wanted is read, as skipping it could take any time. */
	fd = spool_member(unpacking);
	if (fd < 0)
		return -1;
	if (name && starts_with(name, "./"))
		name += 2;
	if (unpacking->fd < 0 &&
	    (ARCHIVE(archive_format)(unpacking->archive) == ARCHIVE_FORMAT_RAW ||
	     (name && strcmp(name, PACKED_RECORDING) == 0))) {
		unpacking->fd = fd;
		unpacking->size = unpacking->total - before;
	} else if (!name || unpacking->total == before || unpacking->is_damaged) {
		close(fd);
	} else if (!symbolizer_add_file(unpacking->recording->symbolizer, name, fd)) {
		return error_nomem(unpacking->error);
	}
	return check_size(unpacking);
}

static int report_damage(struct unpacking *unpacking)
{
	struct recording *recording = unpacking->recording;
	const char *cause = ARCHIVE(archive_error_string)(unpacking->archive);

	cause = cause ? cause : "it ends early";
	if (!unpacking->size)
		return error_set(unpacking->error, PTTRACE_EFORMAT, "%s cannot be unpacked: %s",
				 recording->path, cause);
	if (!recording_warn(recording, "%s can be unpacked only in part: %s", recording->path,
			    cause))
		return error_nomem(unpacking->error);
	return 0;
}

static int take_members(struct unpacking *unpacking)
{
	struct archive *archive = unpacking->archive;
	struct archive_entry *entry;

	while (!unpacking->is_damaged) {
		int status = ARCHIVE(archive_read_next_header)(archive, &entry);

		if (status == ARCHIVE_EOF)
			return 0;
		if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
			break;
		if (ARCHIVE(archive_format)(archive) == ARCHIVE_FORMAT_RAW &&
		    ARCHIVE(archive_filter_code)(archive, 0) == ARCHIVE_FILTER_NONE)
			return 0;
		if (take_member(unpacking, entry) < 0)
			return -1;
	}
	return report_damage(unpacking);
}

static int read_archive(struct unpacking *unpacking, bool may_be_tar)
{
	struct archive *archive = unpacking->archive = ARCHIVE(archive_read_new)();
	int result;

	if (!archive)
		return error_nomem(unpacking->error);
	/* Not all filters: for some, libarchive would run other programs. */
	ARCHIVE(archive_read_support_filter_zstd)(archive);
	ARCHIVE(archive_read_support_filter_gzip)(archive);
	ARCHIVE(archive_read_support_filter_xz)(archive);
	ARCHIVE(archive_read_support_filter_bzip2)(archive);
	ARCHIVE(archive_read_support_format_raw)(archive);
	if (may_be_tar)
		ARCHIVE(archive_read_support_format_tar)(archive);
	lseek(unpacking->recording->fd, 0, SEEK_SET);
	if (ARCHIVE(archive_read_open_fd)(archive, unpacking->recording->fd, BLOCK_SIZE) ==
	    ARCHIVE_OK)
		result = take_members(unpacking);
	else
		result = report_damage(unpacking);
	ARCHIVE(archive_read_free)(archive);
	return result;
}

bool is_packed(const uint8_t *start, size_t size)
{
	/* zstd, the frame that pzstd puts first, gzip, xz, bzip2 and tar */
	static const struct {
		size_t offset;
		const char *bytes;
	} signatures[] = { { 0, "\x28\xb5\x2f\xfd" }, { 1, "\x2a\x4d\x18" }, { 0, "\x1f\x8b" },
			   { 0, "\xfd\x37zXZ" },      { 0, "BZh" },          { 257, "ustar" } };

	for (size_t i = 0; i < COUNT_OF(signatures); i++) {
		size_t offset = signatures[i].offset, length = strlen(signatures[i].bytes);

		if (offset + length <= size && !memcmp(start + offset, signatures[i].bytes, length))
			return true;
	}
	return false;
}

int unpack(struct recording *recording, struct pttrace_error *error)
{
	struct unpacking unpacking = { recording, error, .fd = -1 };
	int result = lazy_load(&libarchive, error) < 0 ? -1 : read_archive(&unpacking, true);

	/* The zeros at the start of a raw dump look like an empty tar file. */
	if (result == 0 && !unpacking.members)
		result = read_archive(&unpacking, false);
	if (unpacking.fd >= 0) {
		close(recording->fd);
		recording->fd = unpacking.fd;
		recording->file_size = unpacking.size;
	} else if (result == 0 && unpacking.members) {
		return error_set(error, PTTRACE_EFORMAT,
				 "%s is an archive, but holds no " PACKED_RECORDING
				 "; `pttrace archive` makes one that does",
				 recording->path);
	}
	return result;
}
