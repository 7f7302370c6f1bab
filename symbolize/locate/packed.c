#include "symbolize/locate/packed.h"

#include "support/files.h"
#include "support/text.h"
#include "symbolize/elf/build_id.h"

#include <fcntl.h>
#include <libiberty/hashtab.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define BY_PATH "files/"

/* A process often gets 1024 descriptors, and an archive can have more members. */
#define DESCRIPTORS_MAX 256

struct member {
	struct member *next; /* of the same hash */
	int fd;              /* -1 where there is a mapping instead */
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

bool packed_files_add(struct packed_files *files, const char *name, int fd)
{
	const char *key = without_folder(name);
	size_t size = strlen(key) + 1;
	struct member *member = malloc(sizeof(*member) + size);

	if (member) {
		member->next = map_get(&files->by_hash, htab_hash_string(key));
		member->fd = fd;
		memcpy(member->name, key, size);
	}
	if (!member || !map_put(&files->by_hash, htab_hash_string(key), member)) {
		free(member);
		close(fd);
		return false;
	}
	if (++files->count > DESCRIPTORS_MAX)
		trade_for_mapping(member);
	return true;
}

void packed_files_free(struct packed_files *files)
{
	struct member *member, *next;
	size_t position = 0;

	while ((member = map_next(&files->by_hash, &position))) {
		for (; member; member = next) {
			next = member->next;
			if (member->fd < 0)
				munmap(member->bytes, member->size);
			else
				close(member->fd);
			free(member);
		}
	}
	map_free(&files->by_hash);
	files->count = 0;
}

static int copy_of(const struct member *member)
{
	int fd = memfd_create("pttrace", MFD_CLOEXEC);

	if (fd < 0 || pwrite(fd, member->bytes, member->size, 0) == (ssize_t)member->size)
		return fd;
	close(fd);
	return -1;
}

int packed_file_open(const struct packed_files *files, const char *name)
{
	const char *key = without_folder(name);
	const struct member *member = map_get(&files->by_hash, htab_hash_string(key));

	while (member && strcmp(member->name, key) != 0)
		member = member->next;
	if (!member)
		return -1;
	if (member->fd < 0)
		return copy_of(member);
	return lseek(member->fd, 0, SEEK_SET) < 0 ? -1 : fcntl(member->fd, F_DUPFD_CLOEXEC, 0);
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
