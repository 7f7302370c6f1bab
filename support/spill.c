#include "support/spill.h"

#include "support/files.h"
#include "support/sorted.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
	FIRST_BYTES = 1024,
	IN_MEMORY_MAX = 1 << 20,
	/* A file grows by no more at a time, since its blocks are set aside at once. */
	FILE_STEP_MAX = 64 << 20,
};

/* The blocks are allocated first, or a full disk would show as SIGBUS. NULL on failure. */
static void *map_new_file(struct spill *spill, size_t bytes)
{
	int fd = open_temporary();
	void *items = fd < 0 || posix_fallocate(fd, 0, (off_t)bytes)
			      ? MAP_FAILED
			      : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (items != MAP_FAILED) {
		*spill = (struct spill){ bytes, fd, true };
		return items;
	}
	if (fd >= 0)
		close(fd);
	return NULL;
}

static void *grow_file(struct spill *spill, void *items)
{
	size_t step = MIN(spill->bytes, FILE_STEP_MAX);
	void *grown = posix_fallocate(spill->fd, (off_t)spill->bytes, (off_t)step)
			      ? MAP_FAILED
			      : mremap(items, spill->bytes, spill->bytes + step, MREMAP_MAYMOVE);

	if (grown == MAP_FAILED)
		return items;
	spill->bytes += step;
	return grown;
}

void *spill_grow(struct spill *spill, void *items)
{
	size_t old = spill->bytes, bytes = MAX(2 * old, FIRST_BYTES);
	void *grown;

	if (spill->is_mapped)
		return grow_file(spill, items);
	if (bytes > IN_MEMORY_MAX && (grown = map_new_file(spill, bytes))) {
		memcpy(grown, items, old);
		free(items);
		return grown;
	}
	grown = realloc(items, bytes);
	if (!grown)
		return items;
	spill->bytes = bytes;
	return grown;
}

void spill_release(const struct spill *spill, void *items)
{
	if (spill->is_mapped)
		madvise(items, spill->bytes, MADV_DONTNEED);
}

void spill_destroy(struct spill *spill, void *items)
{
	if (spill->is_mapped) {
		munmap(items, spill->bytes);
		close(spill->fd);
	} else {
		free(items);
	}
	*spill = (struct spill){ 0 };
}

struct sorting {
	const struct spill *spill;
	char *items;
	size_t item_size;
	struct spill spare_spill;
	char *spare;
};

static uint64_t key_at(const struct sorting *sorting, const char *items, size_t index)
{
	uint64_t key;

	memcpy(&key, items + index * sorting->item_size, sizeof(key));
	return key;
}

static void copy_item(const struct sorting *sorting, char *to, size_t index, const char *from,
		      size_t from_index)
{
	size_t size = sorting->item_size;

	memcpy(to + index * size, from + from_index * size, size);
	if (index % SPILL_STRETCH == SPILL_STRETCH - 1) {
		spill_release(sorting->spill, sorting->items);
		spill_release(&sorting->spare_spill, sorting->spare);
	}
}

/* Merges the sorted runs that meet at @middle. Only where they overlap does anything move. */
static void merge_runs(const struct sorting *sorting, size_t start, size_t middle, size_t end)
{
	char *items = sorting->items, *spare = sorting->spare;
	size_t count, taken = 0;

	start += count_up_to(items + start * sorting->item_size, middle - start, sorting->item_size,
			     key_at(sorting, items, middle));
	count = middle - start;
	for (size_t i = 0; i < count; i++)
		copy_item(sorting, spare, i, items, start + i);
	while (taken < count) {
		if (middle < end && key_at(sorting, items, middle) < key_at(sorting, spare, taken))
			copy_item(sorting, items, start++, items, middle++);
		else
			copy_item(sorting, items, start++, spare, taken++);
	}
	spill_release(sorting->spill, items);
}

bool spill_sort(const struct spill *spill, void *items, size_t count, size_t item_size)
{
	struct sorting sorting = { spill, items, item_size };

	if (!spill->is_mapped)
		return sort_by_key(items, count, item_size);
	for (size_t start = 0; start < count; start += SPILL_STRETCH) {
		if (!sort_by_key(sorting.items + start * item_size,
				 MIN(count - start, SPILL_STRETCH), item_size))
			return false;
		spill_release(spill, items);
	}
	sorting.spare = map_new_file(&sorting.spare_spill, spill->bytes);
	if (!sorting.spare)
		return sort_by_key(items, count, item_size);
	for (size_t run = SPILL_STRETCH; run < count; run *= 2)
		for (size_t start = 0; start + run < count; start += 2 * run)
			merge_runs(&sorting, start, start + run, MIN(start + 2 * run, count));
	spill_destroy(&sorting.spare_spill, sorting.spare);
	return true;
}
