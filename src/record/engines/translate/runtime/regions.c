/* The executable memory that the program has run, sorted by address. The recorder describes each
 * mapping when it is first needed; from then on, system calls keep it up to date. */
#include "src/record/engines/translate/runtime/cache.h"

#include <sys/param.h>

#define VSYSCALL_PAGE UINT64_C(0xffffffffff600000)
#define ADDRESS_END (UINT64_C(1) << 47)

/* The index of the first region that ends after @address. */
static uint32_t first_after(const struct code_cache *cache, uint64_t address)
{
	uint32_t low = 0, high = cache->region_count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (cache->regions[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool regions_overlap(const struct code_cache *cache, uint64_t start, uint64_t end)
{
	uint32_t index = first_after(cache, start);

	return index < cache->region_count && cache->regions[index].start < end;
}

static void insert(struct code_cache *cache, uint32_t index, struct code_region region)
{
	memmove(&cache->regions[index + 1], &cache->regions[index],
		(cache->region_count++ - index) * sizeof(region));
	cache->regions[index] = region;
}

/* The kernel joins neighbouring mappings, so part of one may be known already. */
static bool ask_for_region(struct code_cache *cache, uint64_t address, enum obstacle *obstacle)
{
	struct shared *shared = runtime.shared;
	struct recorder_reply reply =
		ask_recorder(&(struct runtime_request){ REQUEST_REGION, .address = address,
							.ticks = runtime.mappings_changed },
			     true);
	size_t size = reply.boundary_count * sizeof(struct boundary);
	struct code_region region = { reply.start,          reply.end,  reply.start, NULL,
				      reply.boundary_count, reply.flags };
	uint32_t index = first_after(cache, address);
	void *boundaries = NULL;

	if (reply.obstacle)
		*obstacle = reply.obstacle;
	else if (reply.flags & REGION_EXECUTABLE && (cache->region_count + 2 >= REGIONS_MAX ||
						     !(boundaries = cache_allocate(cache, size))))
		*obstacle = OBSTACLE_MEMORY;
	if (boundaries)
		region.boundaries = memcpy(boundaries, shared->boundaries, size);
	unlock(&runtime.asking);
	if (!boundaries)
		return false;
	if (index)
		region.start = MAX(region.start, cache->regions[index - 1].end);
	if (index < cache->region_count)
		region.end = MIN(region.end, cache->regions[index].start);
	insert(cache, index, region);
	return true;
}

static struct function_extent function_in(const struct code_region *region, uint64_t address)
{
	const struct boundary *boundaries = region->boundaries;
	uint32_t low = 0, high = region->boundary_count;
	uint64_t end;

	while (high - low > 1) {
		uint32_t middle = (low + high) / 2;

		if (region->base + boundaries[middle].offset <= address)
			low = middle;
		else
			high = middle;
	}
	end = high < region->boundary_count ? region->base + boundaries[high].offset : region->end;
	return (struct function_extent){
		.start = region->base + boundaries[low].offset,
		.end = MIN(end, region->end),
		/* All generated code counts as one function, and no two files share an id. */
		.id = region->flags & REGION_GENERATED
			      ? 1
			      : region->base << 16 ^ boundaries[low].function,
		.marks = boundaries[low].marks,
		.region = region,
	};
}

struct function_extent function_at(struct code_cache *cache, uint64_t address,
				   enum obstacle *obstacle)
{
	const struct code_region *region;

	/* The kernel would return from there straight into the program. */
	if (address - VSYSCALL_PAGE < CHANNEL_PAGE)
		*obstacle = OBSTACLE_INSTRUCTION;
	if (address >= ADDRESS_END || (!regions_overlap(cache, address, address + 1) &&
				       !ask_for_region(cache, address, obstacle)))
		return (struct function_extent){ 0 };
	region = &cache->regions[first_after(cache, address)];
	if (!(region->flags & REGION_EXECUTABLE))
		return (struct function_extent){ 0 };
	if (!(region->flags & REGION_READABLE))
		*obstacle = OBSTACLE_UNREADABLE;
	return function_in(region, address);
}

/* Makes a region begin at @address if one holds it. Returns the index of the first from there. */
static uint32_t split_at(struct code_cache *cache, uint64_t address)
{
	uint32_t index = first_after(cache, address);

	if (index == cache->region_count || cache->regions[index].start >= address)
		return index;
	insert(cache, index, cache->regions[index]);
	cache->regions[index].end = cache->regions[index + 1].start = address;
	return index + 1;
}

static void remove_regions(struct code_cache *cache, uint32_t first, uint32_t last)
{
	memmove(&cache->regions[first], &cache->regions[last],
		(cache->region_count - last) * sizeof(struct code_region));
	cache->region_count -= last - first;
}

void regions_unmap(struct code_cache *cache, uint64_t start, uint64_t end)
{
	uint32_t first = split_at(cache, start), last = split_at(cache, end);

	for (uint32_t i = first; i < last; i++)
		cache_drop(cache, cache->regions[i].start, cache->regions[i].end, true);
	remove_regions(cache, first, last);
	forget_continuations();
	runtime.mappings_changed = ticks_now();
}

/* So that a JIT compiler that switches pages back and forth does not leave them in pieces. */
static void join_regions(struct code_cache *cache, uint32_t index)
{
	struct code_region *region = &cache->regions[index];

	if (!index || index >= cache->region_count || region[-1].end != region->start ||
	    region[-1].flags != region->flags || region[-1].boundaries != region->boundaries)
		return;
	region[-1].end = region->end;
	remove_regions(cache, index, index + 1);
}

void regions_protect(struct code_cache *cache, uint64_t start, uint64_t end, int protection)
{
	uint32_t first = split_at(cache, start), last = split_at(cache, end);
	uint32_t flags = (protection & PROT_EXEC ? REGION_EXECUTABLE : 0) |
			 (protection & (PROT_READ | PROT_WRITE) ? REGION_READABLE : 0) |
			 (protection & PROT_WRITE ? REGION_WRITABLE : 0);
	bool dropped = false;

	for (uint32_t i = first; i < last; i++) {
		struct code_region *region = &cache->regions[i];
		uint32_t before = region->flags;

		region->flags = (before & (REGION_SHARED | REGION_GENERATED)) | flags;
		if (before != region->flags && before & REGION_EXECUTABLE)
			dropped |= cache_drop(cache, region->start, region->end, false);
	}
	for (uint32_t i = last + 1; i-- > first;)
		join_regions(cache, i);
	if (dropped)
		forget_continuations();
}

bool is_traced(uint64_t address)
{
	enum obstacle ignored;
	bool traced;

	if (!settings.filtered)
		return true;
	lock(&runtime.lock);
	traced = !(function_at(runtime.cache, address, &ignored).marks & FUNCTION_LEFT_OUT);
	unlock(&runtime.lock);
	return traced;
}
