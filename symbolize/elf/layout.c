#include "symbolize/elf/layout.h"

#include "support/sorted.h"
#include "symbolize/elf/stubs.h"

#include <libiberty/hashtab.h>
#include <string.h>
#include <sys/param.h>

/* Functions inside others, as assembly source has them. Deeper ones end those around them. */
#define NESTING_MAX 8

#define PLT_ALIGNMENT 16

/* Takes the starts of functions in rising order. */
struct builder {
	struct layout *layout;
	struct chunk open[NESTING_MAX]; /* outermost first; .start is what is not yet listed */
	size_t depth;
	bool is_open_ended; /* the innermost has no size, so that the next start ends it */
};

static bool read_unwind_table(struct layout *layout, const struct elf_file *file)
{
	struct region eh_frame = elf_file_region_named(file, ".eh_frame");

	if (!eh_frame.size) {
		uint64_t address = unwind_find_eh_frame(elf_file_region_of(file, PT_GNU_EH_FRAME),
							file->is_32_bit);

		if (address)
			eh_frame = elf_file_region_at(file, address);
	}
	return unwind_table_read(&layout->unwind, eh_frame, file->is_32_bit);
}

/* Without section headers, a PLT still has unwind information of its own. */
static bool find_nameless_plts(struct layout *layout, const struct elf_file *file)
{
	for (size_t i = 0; !file->is_32_bit && i < layout->unwind.ranges.count; i++) {
		const struct unwind_range *range = &layout->unwind.ranges.items[i];
		struct plt_section plt = { range->start, range->start + range->size, ".plt" };

		if (is_stub_code(elf_file_code(file, plt.start, plt.end)) &&
		    !vec_push(&layout->plts, plt))
			return false;
	}
	return true;
}

static bool find_plts(struct layout *layout, const struct elf_file *file)
{
	static const char *const names[] = { ".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt" };

	if (!elf_file_has_sections(file))
		return find_nameless_plts(layout, file);
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		struct region code = elf_file_region_named(file, names[i]);
		struct plt_section plt = { code.address, code.address + code.size, names[i] };

		/* With -z retpolineplt, lld's .iplt calls a thunk in the .plt before it. */
		if (layout->plts.count && !strcmp(plt.name, ".iplt") &&
		    plt.start - layout->plts.items[0].end < PLT_ALIGNMENT)
			layout->plts.items[0].end = plt.end;
		else if (plt.end > plt.start && !vec_push(&layout->plts, plt))
			return false;
	}
	return vec_sort_by_key(&layout->plts);
}

/* A label or an unwind range that begins inside a function does not divide it. */
static bool add_chunk(struct layout *layout, struct chunk piece)
{
	struct chunk *last =
		layout->chunks.count ? &layout->chunks.items[layout->chunks.count - 1] : NULL;

	if (!last || last->end != piece.start || last->entry != piece.entry)
		return vec_push(&layout->chunks, piece);
	last->end = piece.end;
	return true;
}

/* Lists the code before @address. */
static bool advance(struct builder *builder, uint64_t address)
{
	while (builder->depth) {
		struct chunk *inner = &builder->open[builder->depth - 1];
		struct chunk piece = { inner->start, MIN(inner->end, address), inner->entry };

		if (piece.end > piece.start && !add_chunk(builder->layout, piece))
			return false;
		inner->start = MAX(inner->start, piece.end);
		if (inner->end > address && !builder->is_open_ended)
			break;
		builder->is_open_ended = false;
		if (--builder->depth)
			inner[-1].start = inner->start;
	}
	return true;
}

static void begin(struct builder *builder, uint64_t start, uint64_t end)
{
	if (builder->depth == NESTING_MAX)
		builder->depth = 0;
	builder->open[builder->depth++] = (struct chunk){ start, end, start };
}

/* @described is the unwind range that starts at the same address, or NULL. */
static void begin_symbols(struct builder *builder, struct aliases aliases,
			  const struct unwind_range *described)
{
	uint64_t start = aliases.items[0].start;
	uint32_t size = 0, room = 0;

	for (size_t i = 0; i < aliases.count; i++) {
		if (aliases.items[i].flags & SYMBOL_UNSIZED)
			room = aliases.items[i].size;
		else
			size = MAX(size, aliases.items[i].size);
	}
	if (size) {
		begin(builder, start, start + size);
	} else if (!builder->depth) {
		begin(builder, start, start + (described ? described->size : room));
		builder->is_open_ended = !described;
	}
}

static bool list_chunks(struct layout *layout)
{
	const symbol_list *symbols = &layout->symbols;
	const struct unwind_table *unwind = &layout->unwind;
	struct builder builder = { layout };
	size_t symbol = 0, range = 0, plt = 0;
	uint64_t plt_end = 0;

	for (;;) {
		uint64_t at = UINT64_MAX;
		const struct unwind_range *described = NULL;
		size_t first = symbol;

		if (symbol < symbols->count)
			at = symbols->items[symbol].start;
		if (range < unwind->ranges.count)
			at = MIN(at, unwind->ranges.items[range].start);
		if (plt < layout->plts.count)
			at = MIN(at, layout->plts.items[plt].start);
		if (!advance(&builder, at))
			return false;
		if (at == UINT64_MAX)
			return true;

		while (symbol < symbols->count && symbols->items[symbol].start == at)
			symbol++;
		while (range < unwind->ranges.count && unwind->ranges.items[range].start == at)
			described = &unwind->ranges.items[range++];
		if (plt < layout->plts.count && layout->plts.items[plt].start == at) {
			plt_end = layout->plts.items[plt++].end;
			builder.depth = 0;
			begin(&builder, at, plt_end);
		} else if (symbol > first && at >= plt_end) {
			begin_symbols(&builder,
				      (struct aliases){ &symbols->items[first], symbol - first },
				      described);
		} else if (described && !builder.depth) {
			begin(&builder, at, at + described->size);
		}
	}
}

bool layout_build(struct layout *layout, const struct elf_file *file, symbol_list symbols)
{
	*layout = (struct layout){ symbols };
	layout->is_go = elf_file_region_named(file, ".go.buildinfo").size;
	return vec_sort_by_key(&layout->symbols) && read_unwind_table(layout, file) &&
	       find_plts(layout, file) && list_chunks(layout);
}

void layout_free(struct layout *layout)
{
	vec_free(&layout->symbols);
	unwind_table_free(&layout->unwind);
	vec_free(&layout->plts);
	vec_free(&layout->implementations);
	vec_free(&layout->chunks);
	map_free(&layout->symbols_by_name);
	arena_free(&layout->arena);
}

struct chunk *layout_chunk_at(const struct layout *layout, uint64_t address)
{
	size_t count = vec_count_up_to(&layout->chunks, address);
	struct chunk *chunk = count ? &layout->chunks.items[count - 1] : NULL;

	return chunk && address < chunk->end ? chunk : NULL;
}

const struct plt_section *layout_plt_at(const struct layout *layout, uint64_t address)
{
	size_t count = vec_count_up_to(&layout->plts, address);
	const struct plt_section *plt = count ? &layout->plts.items[count - 1] : NULL;

	return plt && address < plt->end ? plt : NULL;
}

enum unwind_start layout_start_state(const struct layout *layout, uint64_t entry)
{
	const struct unwind_range *range = unwind_range_at(&layout->unwind, entry);

	if (!range || range->start != entry)
		return UNWIND_CALLED;
	return unwind_details(&layout->unwind, range).start;
}

/* The key that @name has in the index, or the free one that it would get. */
static uint64_t key_of_name(const struct map *index, const char *name, size_t length)
{
	uint64_t key = iterative_hash(name, length, 0);
	const struct symbol_link *entry;

	while ((entry = map_get(index, key)) && (symbol_length(entry->symbol) != length ||
						 memcmp(entry->symbol->name, name, length) != 0))
		key += 1ULL << 32;
	return key;
}

static bool index_names(struct layout *layout)
{
	struct map *index = &layout->symbols_by_name;

	for (size_t i = 0; i < layout->symbols.count; i++) {
		const struct symbol *symbol = &layout->symbols.items[i];
		uint64_t key = key_of_name(index, symbol->name, symbol_length(symbol));
		struct symbol_link *entry = arena_alloc(&layout->arena, sizeof(*entry));

		if (!entry)
			return false;
		*entry = (struct symbol_link){ symbol, map_get(index, key) };
		if (!map_put(index, key, entry))
			return false;
	}
	return true;
}

const struct symbol_link *layout_symbols_named(struct layout *layout, const char *name,
					       size_t length)
{
	struct map *index = &layout->symbols_by_name;

	if (!index->count && !index_names(layout))
		map_free(index);
	return map_get(index, key_of_name(index, name, length));
}
