#include "src/record/engines/translate/runtime/cache.h"

#include "src/record/engines/translate/runtime/assembler.h"

/* Sizes of the code; the tables take about three times as much again. Most programs never fill the
 * first, which keeps it small for those that limit their address space. */
#define FIRST_SIZE (UINT64_C(32) << 20)
#define LATER_SIZE (UINT64_C(256) << 20)
#define HUGE_PAGE (UINT64_C(2) << 20)

/* More than one translation and the routines that it needs can take. */
enum {
	CODE_RESERVE = 256 << 10,
	ITEM_RESERVE = 16 << 10,
};

static uint8_t *take(uint8_t **at, uint64_t size)
{
	uint8_t *part = *at;

	*at += (size + HUGE_PAGE - 1) & -HUGE_PAGE;
	return part;
}

/* Within 2 GiB of a position-independent program, its RIP-relative operands stay as they are. The
 * room below it is free, and a program at a low address can use absolute operands from anywhere. */
static uint64_t best_address(uint64_t size)
{
	const struct code_cache *last = runtime.cache;
	uint64_t above = settings.executable & -HUGE_PAGE;

	if (last && (uint64_t)last->code < above && above - (uint64_t)last->code < size)
		above = (uint64_t)last->code;
	return above >> 40 ? above - size - 16 * HUGE_PAGE : 0;
}

static struct code_cache *cache_new(uint64_t code_size)
{
	uint32_t capacity = code_size / 64, mark_capacity = code_size / 16;
	uint64_t size =
		code_size + code_size / 2 + mark_capacity * sizeof(struct mark) +
		capacity * (STUB_SIZE + sizeof(struct cache_label) + sizeof(struct cache_link)) +
		sizeof(struct code_cache) + 7 * HUGE_PAGE;
	uint8_t *code, *at;
	struct code_cache *cache;

	size &= -HUGE_PAGE;
	code = at = map_pages(best_address(size), size, PROT_READ | PROT_WRITE | PROT_EXEC);
	if (!code)
		return NULL;
	raw_syscall(SYS_madvise, code, size, MADV_HUGEPAGE);
	take(&at, code_size);
	cache = (struct code_cache *)take(&at, sizeof(*cache));
	cache->size = size;
	cache->code = cache->at = code;
	cache->code_end = code + code_size;
	cache->capacity = capacity;
	cache->mark_capacity = mark_capacity;
	cache->stubs = take(&at, capacity * STUB_SIZE);
	cache->labels = (struct cache_label *)take(&at, capacity * sizeof(struct cache_label));
	cache->links = (struct cache_link *)take(&at, capacity * sizeof(struct cache_link));
	cache->marks = (struct mark *)take(&at, mark_capacity * sizeof(struct mark));
	cache->data = at;
	cache->data_end = code + size;
	cache->link_count = cache->label_count = 1;
	cache->at += 16; /* so that no code has offset 0 */
	return cache;
}

static void free_unused(void)
{
	for (struct code_cache *newer = runtime.cache; newer && newer->older;) {
		struct code_cache *cache = newer->older;

		if (cache->users) {
			newer = cache;
			continue;
		}
		newer->older = cache->older;
		unmap_pages(cache->code, cache->size);
	}
}

bool cache_replace(void)
{
	struct code_cache *old = runtime.cache, *cache = old ? cache_new(LATER_SIZE) : NULL;

	if (!cache && !(cache = cache_new(FIRST_SIZE)))
		return false;
	cache->older = old;
	runtime.cache = cache;
	if (old) {
		cache_unlink_all(old);
		forget_continuations();
	}
	return true;
}

bool cache_make_room(void)
{
	const struct code_cache *cache = runtime.cache;

	if (cache && cache->code_end - cache->at > CODE_RESERVE &&
	    cache->data_end - cache->data >
		    (ptrdiff_t)(BOUNDARIES_MAX * sizeof(struct boundary)) + CODE_RESERVE &&
	    cache->label_count + ITEM_RESERVE < cache->capacity &&
	    cache->link_count + ITEM_RESERVE < cache->capacity &&
	    cache->mark_count + 2 * ITEM_RESERVE < cache->mark_capacity &&
	    cache->region_count + 64 < REGIONS_MAX &&
	    cache->return_routine_count + 64 < RETURN_ROUTINES_MAX)
		return true;
	return cache_replace();
}

void cache_leave(struct runtime_thread *thread)
{
	if (thread->cache)
		thread->cache->users--;
	thread->cache = NULL;
	free_unused();
}

void cache_enter(struct runtime_thread *thread)
{
	if (thread->cache == runtime.cache)
		return;
	/* Its open calls may return into the old one. */
	if (thread->cache)
		log_flush(thread);
	cache_leave(thread);
	thread->cache = runtime.cache;
	thread->cache->users++;
}

void cache_unmap_all(void)
{
	for (struct code_cache *cache = runtime.cache, *older; cache; cache = older) {
		older = cache->older;
		unmap_pages(cache->code, cache->size);
	}
}

void *cache_allocate(struct code_cache *cache, size_t size)
{
	size = (size + 63) & -64;
	if ((size_t)(cache->data_end - cache->data) < size)
		return NULL;
	cache->data += size;
	return cache->data - size;
}

static uint32_t bucket_of(uint64_t address)
{
	return (address ^ address >> 17) % LABEL_BUCKETS;
}

static uint32_t *page_of(struct code_cache *cache, uint64_t address)
{
	return &cache->pages[address / CHANNEL_PAGE % PAGE_BUCKETS];
}

struct cache_label *label_find(const struct code_cache *cache, uint64_t address,
			       enum arrival arrival)
{
	for (uint32_t i = cache->buckets[bucket_of(address)]; i;) {
		struct cache_label *label = &cache->labels[i];

		if (label->address == address && label->arrival == arrival && !label->is_dropped)
			return label;
		i = label->next_with_hash;
	}
	return NULL;
}

struct cache_label *label_add(struct code_cache *cache, uint64_t address, enum arrival arrival,
			      uint32_t code)
{
	struct cache_label *label = &cache->labels[cache->label_count++];

	label->address = address;
	label->code = code;
	label->arrival = arrival;
	return label;
}

void labels_publish(struct code_cache *cache, uint32_t count)
{
	for (uint32_t i = count; i < cache->label_count; i++) {
		struct cache_label *label = &cache->labels[i];
		_Atomic uint32_t *bucket = &cache->buckets[bucket_of(label->address)];
		uint32_t *page = page_of(cache, label->address);

		label->next_in_page = *page;
		*page = i;
		atomic_store_explicit(&label->next_with_hash, *bucket, memory_order_relaxed);
		atomic_store_explicit(bucket, i, memory_order_release);
	}
}

void link_patch(struct code_cache *cache, const struct cache_link *link, const uint8_t *code)
{
	uint8_t *field = cache->code + link->patch;
	uint32_t displacement = (uint32_t)(code - field - 4);

	/* One store, which other threads see whole: it does not cross a cache line. */
	__asm__ volatile("movl %1, (%0)" : : "r"(field), "r"(displacement) : "memory");
}

struct cache_link *link_add(struct code_cache *cache, const struct cache_link *like)
{
	uint32_t index = cache->link_count++;
	struct cache_link *link = &cache->links[index];
	uint8_t *stub = link_stub(cache, link);

	*link = *like;
	link_patch(cache, link, stub);
	put_slot_operand(&stub, OP_STORE_IMMEDIATE, 0, SLOT(exit));
	put_32(&stub, index);
	put_slot_operand(&stub, OP_GROUP_5, GROUP_5_JUMP, SLOT(enter));
	return link;
}

void link_connect(struct code_cache *cache, struct cache_link *link, struct cache_label *label)
{
	link->next = label->first_link;
	label->first_link = (uint32_t)(link - cache->links);
	link_patch(cache, link, cache->code + label->code);
}

static void link_reset(struct code_cache *cache, struct cache_link *link)
{
	link_patch(cache, link, link_stub(cache, link));
	if (link->kind == LINK_INDIRECT)
		link->target_count = link->table = 0;
}

void label_drop(struct code_cache *cache, struct cache_label *label, bool is_unmapped)
{
	_Atomic uint32_t *next = &cache->buckets[bucket_of(label->address)];

	if (label->is_dropped)
		return;
	label->is_dropped = true;
	while (&cache->labels[*next] != label)
		next = &cache->labels[*next].next_with_hash;
	*next = label->next_with_hash;
	for (uint32_t i = label->first_link; i; i = cache->links[i].next) {
		struct cache_link *link = &cache->links[i];

		link_reset(cache, link);
		if (is_unmapped && link->owner)
			link_reset(cache, &cache->links[link->owner]);
	}
}

bool cache_drop(struct code_cache *cache, uint64_t start, uint64_t end, bool is_unmapped)
{
	uint64_t first = start < BLOCK_SOURCE_MAX ? 0 : start - BLOCK_SOURCE_MAX;
	uint64_t page_count = (end - 1) / CHANNEL_PAGE - first / CHANNEL_PAGE + 1;
	bool dropped = false;

	for (uint64_t i = 0; i < page_count && i < PAGE_BUCKETS; i++) {
		for (uint32_t *next = page_of(cache, first + i * CHANNEL_PAGE); *next;) {
			struct cache_label *label = &cache->labels[*next];

			if (label->address >= first && label->address < end) {
				dropped = true;
				label_drop(cache, label, is_unmapped);
			}
			if (label->is_dropped)
				*next = label->next_in_page;
			else
				next = &label->next_in_page;
		}
	}
	return dropped;
}

void cache_unlink_all(struct code_cache *cache)
{
	for (uint32_t i = 1; i < cache->link_count; i++)
		link_reset(cache, &cache->links[i]);
}
