#include "symbolize/locate/packed.h"

#include "support/files.h"
#include "support/text.h"
#include "support/vec.h"
#include "symbolize/elf/build_id.h"

#include <fcntl.h>
#include <libiberty/hashtab.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define BY_PATH "files/"

/* A process often gets 1024 descriptors, and an archive can have more members. */
#define DESCRIPTORS_MAX 256

struct piece {
	uint64_t offset;
	size_t size;
};

struct member {
	struct member *next;      /* of the same hash */
	int fd;                   /* -1 where there is a mapping instead */
	VEC(struct piece) pieces; /* if it has any, it is these parts of @fd, which is borrowed */
	void *bytes;
	size_t size;
	char name[];
};

/* An archive that was made with tar may have its files in a folder. */
static const char *without_folder(const char *name)
{
	const char *cached = strstr(name, ".build-id/");

	if (starts_with(name, "./"))
		name += 2;
	return cached && !starts_with(name, BY_PATH) ? cached : name;
}

static void trade_for_mapping(struct member *member)
{
	off_t size = lseek(member->fd, 0, SEEK_END);
	void *bytes =
		size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, member->fd, 0) : MAP_FAILED;

	if (bytes == MAP_FAILED)
		return;
	close(member->fd);
	member->fd = -1;
	member->bytes = bytes;
	member->size = size;
}

static struct member *find_member(const struct packed_files *files, const char *name)
{
	const char *key = without_folder(name);
	struct member *member = map_get(&files->by_hash, htab_hash_string(key));

	while (member && strcmp(member->name, key) != 0)
		member = member->next;
	return member;
}

static struct member *add_member(struct packed_files *files, const char *name)
{
	const char *key = without_folder(name);
	size_t size = strlen(key) + 1;
	struct member *member = calloc(1, sizeof(*member) + size);

	if (!member)
		return NULL;
	member->next = map_get(&files->by_hash, htab_hash_string(key));
	member->fd = -1;
	memcpy(member->name, key, size);
	if (map_put(&files->by_hash, htab_hash_string(key), member))
		return member;
	free(member);
	return NULL;
}

bool packed_files_add(struct packed_files *files, const char *name, int fd)
{
	struct member *member = add_member(files, name);

	files->is_archive = true;
	if (!member) {
		close(fd);
		return false;
	}
	member->fd = fd;
	if (++files->count > DESCRIPTORS_MAX)
		trade_for_mapping(member);
	return true;
}

bool packed_files_add_piece(struct packed_files *files, const char *name, int fd, uint64_t offset,
			    size_t size)
{
	struct member *member = find_member(files, name);

	if (!member || !member->pieces.count)
		member = add_member(files, name);
	if (!member || !vec_push(&member->pieces, (struct piece){ offset, size }))
		return false;
	member->fd = fd;
	return true;
}

void packed_files_free(struct packed_files *files)
{
	struct member *member, *next;
	size_t position = 0;

	while ((member = map_next(&files->by_hash, &position))) {
		for (; member; member = next) {
			next = member->next;
			if (member->bytes)
				munmap(member->bytes, member->size);
			else if (member->fd >= 0 && !member->pieces.count)
				close(member->fd);
			vec_free(&member->pieces);
			free(member);
		}
	}
	map_free(&files->by_hash);
	files->count = 0;
}

static bool copy_member(const struct member *member, int fd)
{
	for (size_t i = 0; i < member->pieces.count; i++) {
		struct piece piece = member->pieces.items[i];

		if (sendfile(fd, member->fd, &(off_t){ piece.offset }, piece.size) !=
		    (ssize_t)piece.size)
			return false;
	}
	return !member->bytes || write(fd, member->bytes, member->size) == (ssize_t)member->size;
}

int packed_file_open(const struct packed_files *files, const char *name)
{
	const struct member *member = find_member(files, name);
	bool is_whole = member && member->fd >= 0 && !member->pieces.count;
	int fd;

	if (!member)
		return -1;
	fd = is_whole ? fcntl(member->fd, F_DUPFD_CLOEXEC, 0)
		      : memfd_create("pttrace", MFD_CLOEXEC);
	if (fd < 0 || ((is_whole || copy_member(member, fd)) && lseek(fd, 0, SEEK_SET) == 0))
		return fd;
	close(fd);
	return -1;
}

bool packed_name_of_path(char name[PATH_MAX], const char *path, const char *suffix)
{
	if (!path_printf(name, BY_PATH "%s%s", path + strspn(path, "/"), suffix))
		return false;
	for (char *dots = name; (dots = strstr(dots, "/../")); dots += 3)
		dots[1] = dots[2] = '_';
	return true;
}

bool packed_name_of_id(char name[PATH_MAX], const struct build_id *id, const char *suffix)
{
	char path[PATH_MAX];

	return build_id_path(path, ".", id, suffix) &&
	       path_printf(name, "%s", without_folder(path));
}
