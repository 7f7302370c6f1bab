#include "symbolize/packed.h"

#include "symbolize/files.h"

#include <libiberty/hashtab.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BY_PATH "files/"

struct member {
	struct member *next; /* of the same hash */
	int fd;
	char name[];
};

/* An archive that was made with tar may have its files in a folder. */
static const char *without_folder(const char *name)
{
	const char *cached = strstr(name, ".build-id/");

	if (strncmp(name, "./", 2) == 0)
		name += 2;
	return cached && strncmp(name, BY_PATH, strlen(BY_PATH)) != 0 ? cached : name;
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
	files->count++;
	return true;
}

void packed_files_free(struct packed_files *files)
{
	struct member *member, *next;
	size_t position = 0;

	while ((member = map_next(&files->by_hash, &position))) {
		for (; member; member = next) {
			next = member->next;
			close(member->fd);
			free(member);
		}
	}
	map_free(&files->by_hash);
	files->count = 0;
}

int packed_file(const struct packed_files *files, const char *name)
{
	const char *key = without_folder(name);
	const struct member *member = map_get(&files->by_hash, htab_hash_string(key));

	while (member && strcmp(member->name, key) != 0)
		member = member->next;
	return member ? member->fd : -1;
}

bool packed_name_of_path(char name[PATH_MAX], const char *path)
{
	if (!path_printf(name, BY_PATH "%s", path + strspn(path, "/")))
		return false;
	for (char *dots = name; (dots = strstr(dots, "/../")); dots += 3)
		dots[1] = dots[2] = '_';
	return true;
}
