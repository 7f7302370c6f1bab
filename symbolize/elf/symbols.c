#include "symbolize/elf/symbols.h"

#include "support/sorted.h"

#include <string.h>
#include <sys/param.h>

#define VERSION_HIDDEN 0x8000
#define DYNAMIC_SIZE_MAX (16 << 10)

struct code_section {
	uint64_t start, size; /* no size where it holds no code */
};

struct reader {
	VEC(struct code_section) sections; /* by index */
	Elf_Data *entries, *names, *versions;
	const struct elf_file *sectionless; /* or NULL */
	uint32_t sources, source;
};

static bool list_code_sections(struct reader *reader, const struct elf_file *file)
{
	struct section section = { 0 };

	while (elf_file_next_section(file, &section)) {
		size_t index = elf_ndxscn(section.scn);

		if (!(section.header.sh_flags & SHF_EXECINSTR))
			continue;
		if (!vec_extend(&reader->sections, index + 1) || !reader->sections.items)
			return false;
		reader->sections.items[index] =
			(struct code_section){ section.header.sh_addr, section.header.sh_size };
	}
	return true;
}

/* How many bytes of code there are from the symbol to the end of its section. */
static uint64_t room_after(const struct reader *reader, const GElf_Sym *entry)
{
	const struct code_section *section;
	uint64_t into;

	if (reader->sectionless && entry->st_shndx != SHN_UNDEF)
		return elf_file_code(reader->sectionless, entry->st_value, UINT64_MAX).size;
	if (entry->st_shndx >= reader->sections.count)
		return 0;
	section = &reader->sections.items[entry->st_shndx];
	into = entry->st_value - section->start;
	return into < section->size ? MIN(section->size - into, UINT64_MAX - entry->st_value) : 0;
}

static uint8_t flags_of(const struct reader *reader, const GElf_Sym *entry, int index)
{
	GElf_Versym version = 0;

	if (reader->versions)
		gelf_getversym(reader->versions, index, &version);
	return (GELF_ST_BIND(entry->st_info) == STB_LOCAL ? SYMBOL_LOCAL : 0) |
	       (GELF_ST_BIND(entry->st_info) == STB_WEAK ? SYMBOL_WEAK : 0) |
	       (GELF_ST_TYPE(entry->st_info) == STT_NOTYPE ? SYMBOL_LABEL : 0) |
	       (GELF_ST_TYPE(entry->st_info) == STT_GNU_IFUNC ? SYMBOL_IFUNC : 0) |
	       (version & VERSION_HIDDEN ? SYMBOL_OLD_VERSION : 0) |
	       (entry->st_size ? 0 : SYMBOL_UNSIZED);
}

/* Leaves most names unread, since they are scattered over many pages. */
static bool read_symbol(struct reader *reader, const GElf_Sym *entry, int index,
			struct symbol *symbol)
{
	int type = GELF_ST_TYPE(entry->st_info);
	uint64_t room = room_after(reader, entry);

	if (type == STT_FILE)
		reader->source = entry->st_name ? ++reader->sources : 0;
	if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || !room ||
	    !entry->st_name || entry->st_name >= reader->names->d_size)
		return false;
	*symbol = (struct symbol){
		.start = entry->st_value,
		.name = (const char *)reader->names->d_buf + entry->st_name,
		.size = MIN(entry->st_size ? MIN(entry->st_size, room) : room, UINT32_MAX),
		.flags = flags_of(reader, entry, index),
	};
	if (symbol->flags & SYMBOL_LOCAL && GELF_ST_VISIBILITY(entry->st_other) == STV_DEFAULT)
		symbol->source = reader->source;
	/* Assemblers write the labels within a function as .L1 or function.label. */
	return type != STT_NOTYPE || !strchr(symbol->name, '.');
}

static bool add_all(symbol_list *symbols, struct reader *reader)
{
	struct symbol symbol;
	GElf_Sym entry;

	if (!reader->names || !reader->names->d_buf || !reader->names->d_size ||
	    ((const char *)reader->names->d_buf)[reader->names->d_size - 1])
		return true;
	for (int i = 0; gelf_getsym(reader->entries, i, &entry); i++)
		if (read_symbol(reader, &entry, i, &symbol) && !vec_push(symbols, symbol))
			return false;
	return true;
}

bool elf_file_has_symbol_table(const struct elf_file *file)
{
	struct section section;

	return elf_file_section_of_type(file, SHT_SYMTAB, &section);
}

static Elf_Data *data_at(const struct elf_file *file, uint64_t address, uint64_t size,
			 Elf_Type type)
{
	struct region region = elf_file_region_at(file, address);

	if (!address || !region.size)
		return NULL;
	return elf_getdata_rawchunk(file->elf, region.bytes - file->bytes, MIN(size, region.size),
				    type);
}

/* The loader's table, for a file without section headers. It ends where the next table begins. */
static bool add_dynamic(symbol_list *symbols, const struct elf_file *file)
{
	Elf_Data *dynamic = data_at(file, elf_file_region_of(file, PT_DYNAMIC).address,
				    DYNAMIC_SIZE_MAX, ELF_T_DYN);
	uint64_t values[DT_NUM] = { 0 }, size = UINT64_MAX;
	struct reader reader = { .sectionless = file };
	GElf_Dyn entry;

	for (int i = 0; gelf_getdyn(dynamic, i, &entry) && entry.d_tag != DT_NULL; i++)
		if ((uint64_t)entry.d_tag < DT_NUM)
			values[entry.d_tag] = entry.d_un.d_val;
	for (int i = 0; gelf_getdyn(dynamic, i, &entry) && entry.d_tag != DT_NULL; i++)
		if (entry.d_un.d_ptr > values[DT_SYMTAB] &&
		    (entry.d_tag == DT_STRTAB || entry.d_tag == DT_HASH ||
		     entry.d_tag == DT_GNU_HASH || entry.d_tag == DT_VERSYM))
			size = MIN(size, entry.d_un.d_ptr - values[DT_SYMTAB]);
	reader.entries = data_at(file, values[DT_SYMTAB], size, ELF_T_SYM);
	reader.names = data_at(file, values[DT_STRTAB], values[DT_STRSZ], ELF_T_BYTE);
	return add_all(symbols, &reader);
}

bool symbols_add_elf(symbol_list *symbols, const struct elf_file *file, uint32_t type)
{
	struct reader reader = { 0 };
	struct section table, versions;
	bool added;

	if (type == SHT_DYNSYM && !elf_file_has_sections(file))
		return add_dynamic(symbols, file);
	if (!elf_file_section_of_type(file, type, &table))
		return true;
	reader.entries = elf_getdata(table.scn, NULL);
	reader.names = elf_getdata(elf_getscn(file->elf, table.header.sh_link), NULL);
	if (type == SHT_DYNSYM && elf_file_section_of_type(file, SHT_GNU_versym, &versions))
		reader.versions = elf_getdata(versions.scn, NULL);
	added = list_code_sections(&reader, file) && add_all(symbols, &reader);
	vec_free(&reader.sections);
	return added;
}

struct aliases symbols_at(const symbol_list *symbols, uint64_t address)
{
	size_t end = vec_count_up_to(symbols, address), first = end;

	while (first && symbols->items[first - 1].start == address)
		first--;
	return (struct aliases){ first < end ? &symbols->items[first] : NULL, end - first };
}

size_t symbol_length(const struct symbol *symbol)
{
	return strcspn(symbol->name, "@");
}

uint64_t symbol_rank(const struct symbol *symbol)
{
	size_t length = symbol_length(symbol);
	bool is_old = symbol->flags & SYMBOL_OLD_VERSION ||
		      (symbol->name[length] && symbol->name[length + 1] != '@');
	uint64_t rank = (symbol->flags & SYMBOL_LABEL) != 0;

	/* In a static program, memmove is local and __libc_memmove is not. */
	rank = rank << 1 | ((symbol->flags & (SYMBOL_LOCAL | SYMBOL_IFUNC)) == SYMBOL_LOCAL);
	rank = rank << 1 | is_old;
	rank = rank << 2 | MIN(strspn(symbol->name, "_"), 3);
	rank = rank << 1 | ((symbol->flags & SYMBOL_WEAK) != 0);
	return rank << 32 | (uint32_t)length;
}

const struct symbol *aliases_best(struct aliases aliases, bool ifunc)
{
	const struct symbol *best = NULL;
	uint64_t best_rank = 0;

	for (size_t i = 0; i < aliases.count; i++) {
		const struct symbol *symbol = &aliases.items[i];
		uint64_t rank;

		if (((symbol->flags & SYMBOL_IFUNC) != 0) != ifunc)
			continue;
		rank = symbol_rank(symbol);
		if (!best || rank < best_rank ||
		    (rank == best_rank && strcmp(symbol->name, best->name) < 0)) {
			best = symbol;
			best_rank = rank;
		}
	}
	return best;
}
