#include "symbolize/jit.h"

#include "support/files.h"
#include "support/spans.h"
#include "support/text.h"
#include "symbolize/internal.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAP_FILE_MAX (256 << 20)

int jit_map_open(const struct symbolizer *symbolizer, int32_t pid, char path[PATH_MAX])
{
	const char *root = symbolizer->options.symfs, *problem;
	char full[PATH_MAX];
	struct stat status;
	int fd = -1;

	path_printf(path, "/tmp/perf-%d.map", pid);
	/* An archive comes from elsewhere, so a local process with that id is another one. */
	if (symbolizer->packed.count)
		return packed_name_of_path(full, path, "")
			       ? packed_file_open(&symbolizer->packed, full)
			       : -1;
	if (path_printf(full, "%s%s", root ? root : "", path))
		fd = open_regular(full, O_NOFOLLOW, &problem);
	if (fd < 0)
		return -1;
	/* Anyone can write to /tmp, and a second name can be a link to a private file. */
	if (fstat(fd, &status) == 0 && status.st_nlink == 1 && status.st_size <= MAP_FILE_MAX &&
	    (geteuid() == 0 || status.st_uid == 0 || status.st_uid == geteuid()))
		return fd;
	close(fd);
	return -1;
}

/* "START SIZE name", in hex. Returns the name, or NULL. */
static const char *parse_line(char *line, uint64_t *start, uint64_t *size)
{
	line = trim_line(line);
	if (!take_number(&line, 16, start) || !take_number(&line, 16, size) ||
	    !isblank((unsigned char)*line))
		return NULL;
	return line + strspn(line, BLANKS);
}

static bool read_lines(span_list *map, FILE *file, struct arena *arena)
{
	size_t capacity = 0;
	char *line = NULL;
	bool kept = true;

	while (kept && getline(&line, &capacity, file) > 0) {
		uint64_t start, size;
		const char *name = parse_line(line, &start, &size);

		if (!name)
			continue;
		name = arena_strndup(arena, name, SIZE_MAX);
		kept = name && spans_add(map, start, start + size, map->count, name);
	}
	free(line);
	return kept && spans_sort(map);
}

static void read_map(span_list *map, struct symbolizer *symbolizer, int32_t pid)
{
	char path[PATH_MAX];
	int fd = jit_map_open(symbolizer, pid, path);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (!file) {
		if (fd >= 0)
			close(fd);
		return;
	}
	if (!read_lines(map, file, &symbolizer->arena))
		vec_free(map);
	fclose(file);
}

static const span_list *map_of(struct symbolizer *symbolizer, int32_t pid)
{
	span_list *map;

	pthread_mutex_lock(&symbolizer->lock);
	map = map_get(&symbolizer->jit_maps, (uint32_t)pid);
	if (!map) {
		map = arena_alloc(&symbolizer->arena, sizeof(*map));
		if (map && map_put(&symbolizer->jit_maps, (uint32_t)pid, map))
			read_map(map, symbolizer, pid);
	}
	pthread_mutex_unlock(&symbolizer->lock);
	return map;
}

const char *jit_name(struct symbolizer *symbolizer, int32_t pid, uint64_t address)
{
	const span_list *map = map_of(symbolizer, pid);

	return map ? spans_find(map, address) : NULL;
}

void jit_maps_free(struct symbolizer *symbolizer)
{
	size_t position = 0;
	span_list *map;

	while ((map = map_next(&symbolizer->jit_maps, &position)))
		vec_free(map);
	map_free(&symbolizer->jit_maps);
}
