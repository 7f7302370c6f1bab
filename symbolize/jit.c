#include "symbolize/jit.h"

#include "symbolize/files.h"
#include "symbolize/internal.h"
#include "symbolize/ranges.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAP_FILE_MOST (256 << 20)

struct jit_symbol {
	uint64_t start, end;
	uint64_t reach; /* the highest end of this one and those before it */
	const char *name;
	size_t line;
};

typedef VEC(struct jit_symbol) jit_map;

static int open_packed(const struct packed_files *packed, const char *path)
{
	char name[PATH_MAX];
	int fd = packed_name_of_path(name, path) ? packed_file(packed, name) : -1;

	return fd < 0 || lseek(fd, 0, SEEK_SET) < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int jit_map_open(const struct symbolizer *symbolizer, int32_t pid, char path[PATH_MAX])
{
	const char *root = symbolizer->options.symfs, *problem;
	char full[PATH_MAX];
	struct stat status;
	int fd = -1;

	path_printf(path, "/tmp/perf-%d.map", pid);
	/* An archive comes from elsewhere, so a local process with that id is another one. */
	if (symbolizer->packed.count)
		return open_packed(&symbolizer->packed, path);
	if (path_printf(full, "%s%s", root ? root : "", path))
		fd = open_regular(full, O_NOFOLLOW, &problem);
	if (fd < 0)
		return -1;
	/* Anyone can write to /tmp, and a second name can be a link to a private file. */
	if (fstat(fd, &status) == 0 && status.st_nlink == 1 && status.st_size <= MAP_FILE_MOST &&
	    (geteuid() == 0 || status.st_uid == 0 || status.st_uid == geteuid()))
		return fd;
	close(fd);
	return -1;
}

static bool read_hex(char **text, uint64_t *value)
{
	*text += strspn(*text, " \t");
	if (!isxdigit((unsigned char)**text))
		return false;
	*value = strtoull(*text, text, 16);
	return isblank((unsigned char)**text);
}

/* "START SIZE name", in hex. */
static bool parse_line(char *line, struct jit_symbol *symbol)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	uint64_t size;
	size_t length;

	if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0)
		line += strlen(byte_order_mark);
	if (!read_hex(&line, &symbol->start) || !read_hex(&line, &size))
		return false;
	line += strspn(line, " \t");
	for (length = strlen(line); length && isspace((unsigned char)line[length - 1]);)
		line[--length] = '\0';
	symbol->end = symbol->start + size;
	symbol->name = line;
	return length && symbol->end > symbol->start;
}

static bool read_lines(jit_map *map, FILE *file, struct arena *arena)
{
	struct jit_symbol symbol = { 0 };
	size_t capacity = 0;
	char *line = NULL;
	bool kept = true;

	for (; kept && getline(&line, &capacity, file) > 0; symbol.line++) {
		if (!parse_line(line, &symbol))
			continue;
		symbol.name = arena_strndup(arena, symbol.name, SIZE_MAX);
		kept = symbol.name && vec_push(map, symbol);
	}
	free(line);
	return kept && vec_sort_by_address(map);
}

static void read_map(jit_map *map, struct symbolizer *symbolizer, int32_t pid)
{
	char path[PATH_MAX];
	int fd = jit_map_open(symbolizer, pid, path);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	uint64_t reach = 0;

	if (!file) {
		if (fd >= 0)
			close(fd);
		return;
	}
	if (!read_lines(map, file, &symbolizer->arena))
		vec_free(map);
	fclose(file);
	for (size_t i = 0; i < map->count; i++)
		map->items[i].reach = reach = MAX(reach, map->items[i].end);
}

static const jit_map *map_of(struct symbolizer *symbolizer, int32_t pid)
{
	jit_map *map;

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
	const jit_map *map = map_of(symbolizer, pid);
	const struct jit_symbol *last = NULL;

	if (!map)
		return NULL;
	for (size_t i = vec_count_up_to(map, address); i && map->items[i - 1].reach > address;
	     i--) {
		const struct jit_symbol *symbol = &map->items[i - 1];

		if (symbol->end > address && (!last || symbol->line > last->line))
			last = symbol;
	}
	return last ? last->name : NULL;
}

void jit_maps_free(struct symbolizer *symbolizer)
{
	size_t position = 0;
	jit_map *map;

	while ((map = map_next(&symbolizer->jit_maps, &position)))
		vec_free(map);
	map_free(&symbolizer->jit_maps);
}
