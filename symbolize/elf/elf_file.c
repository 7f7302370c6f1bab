#include "symbolize/elf/elf_file.h"

#include "support/files.h"
#include "symbolize/elf/build_id.h"

#include <elfutils/libdwelf.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>
#include <zlib.h>

static const char out_of_memory[] = "out of memory";

static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

static void need_libelf(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start_libelf);
}

static bool is_in_file(const struct elf_file *file, uint64_t offset, uint64_t size)
{
	return offset <= file->size && size <= file->size - offset;
}

static const char *read_segments(struct elf_file *file)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(file->elf, i, &header); i++) {
		struct segment segment = { header.p_vaddr, header.p_offset, header.p_filesz,
					   header.p_flags & PF_X };

		if (header.p_type != PT_LOAD || !segment.size)
			continue;
		if (!is_in_file(file, segment.offset, segment.size) ||
		    segment.address + segment.size < segment.address)
			return "the file is cut short";
		if (!vec_push(&file->segments, segment))
			return out_of_memory;
	}
	return NULL;
}

static bool lacks_its_code(const struct elf_file *file)
{
	struct section section = { 0 };

	while (elf_file_next_section(file, &section))
		if (section.header.sh_type == SHT_NOBITS && strcmp(section.name, ".text") == 0)
			return true;
	return false;
}

static const char *find_soname(const struct elf_file *file)
{
	struct section section;
	Elf_Data *data = elf_file_section_of_type(file, SHT_DYNAMIC, &section)
				 ? elf_getdata(section.scn, NULL)
				 : NULL;
	GElf_Dyn entry;

	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
		if (entry.d_tag == DT_SONAME)
			return elf_strptr(file->elf, section.header.sh_link, entry.d_un.d_val);
	return NULL;
}

static const char *read_headers(struct elf_file *file)
{
	const void *id;
	GElf_Ehdr header;
	ssize_t id_size;

	file->bytes = file->elf ? (const uint8_t *)elf_rawfile(file->elf, &file->size) : NULL;
	if (!file->bytes)
		return "the file is damaged";
	if (!gelf_getehdr(file->elf, &header))
		return NULL;
	file->is_elf = true;
	file->is_x86 = header.e_machine == EM_X86_64 || header.e_machine == EM_386;
	file->is_32_bit = header.e_ident[EI_CLASS] == ELFCLASS32;
	file->is_fixed = header.e_type == ET_EXEC;
	file->is_debug_only = lacks_its_code(file);
	file->entry = header.e_entry;
	file->soname = find_soname(file);
	id_size = dwelf_elf_gnu_build_id(file->elf, &id);
	if (id_size > 0)
		file->build_id = build_id_from(id, id_size);
	return file->is_debug_only ? NULL : read_segments(file);
}

static const char *close_on_problem(struct elf_file *file, const char *problem)
{
	if (problem)
		elf_file_close(file);
	return problem;
}

const char *elf_file_read(struct elf_file *file, int fd, const char *path)
{
	const char *problem;

	need_libelf();
	*file = (struct elf_file){ elf_begin(fd, ELF_C_READ_MMAP, NULL),
				   path ? strdup(path) : NULL };
	problem = path && !file->path ? out_of_memory : read_headers(file);
	if (!problem)
		elf_cntl(file->elf, ELF_C_FDDONE);
	return close_on_problem(file, problem);
}

const char *elf_file_open(struct elf_file *file, const char *path)
{
	const char *problem;
	int fd = open_regular(path, 0, &problem);

	*file = (struct elf_file){ 0 };
	if (fd < 0)
		return problem;
	problem = elf_file_read(file, fd, path);
	close(fd);
	return problem;
}

const char *elf_file_open_bytes(struct elf_file *file, const char *path)
{
	const char *problem;
	int fd = open_regular(path, 0, &problem);
	off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
	void *bytes;

	*file = (struct elf_file){ 0 };
	if (fd < 0)
		return problem;
	bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	if (bytes == MAP_FAILED)
		return "the file cannot be read";
	*file = (struct elf_file){ .bytes = bytes, .size = size, .is_mapped = true };
	return NULL;
}

const char *elf_file_open_vdso(struct elf_file *file)
{
	Elf64_Ehdr *header = (Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

	*file = (struct elf_file){ 0 };
	if (!header)
		return no_such_file;
	need_libelf();
	/* The section headers come last. */
	file->elf =
		elf_memory((char *)header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
	return close_on_problem(file, read_headers(file));
}

const char *elf_file_take_as_code(struct elf_file *file, uint64_t offset, uint64_t size)
{
	struct segment segment = { offset, offset, MIN(size, file->size - offset), true };

	file->is_elf = file->is_32_bit = false;
	file->segments.count = 0;
	if (offset >= file->size)
		return "the file ends before that offset";
	return vec_push(&file->segments, segment) ? NULL : out_of_memory;
}

void elf_file_close(struct elf_file *file)
{
	if (file->is_mapped)
		munmap((void *)file->bytes, file->size);
	elf_end(file->elf);
	free(file->path);
	vec_free(&file->segments);
	*file = (struct elf_file){ 0 };
}

struct build_id elf_file_identity(const struct elf_file *file)
{
	uint64_t sum[2] = { 0, file->size };

	if (file->build_id.size)
		return file->build_id;
	sum[0] = crc32_z(0, file->bytes, file->size) << 32 | adler32_z(1, file->bytes, file->size);
	return build_id_from(sum, sizeof(sum));
}

struct region elf_file_region_at(const struct elf_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->segments.count; i++) {
		const struct segment *segment = &file->segments.items[i];
		uint64_t into = address - segment->address;

		if (into < segment->size)
			return (struct region){ file->bytes + segment->offset + into, address,
						segment->size - into };
	}
	return (struct region){ 0 };
}

const struct segment *elf_file_code_segment(const struct elf_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->segments.count; i++) {
		const struct segment *segment = &file->segments.items[i];

		if (segment->executable && address - segment->address < segment->size)
			return segment;
	}
	return NULL;
}

struct region elf_file_code(const struct elf_file *file, uint64_t start, uint64_t end)
{
	struct region region = { 0 };

	if (elf_file_code_segment(file, start))
		region = elf_file_region_at(file, start);
	region.size = MIN(region.size, end - start);
	return region;
}

struct region elf_file_region_of(const struct elf_file *file, uint32_t type)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(file->elf, i, &header); i++)
		if (header.p_type == type)
			return elf_file_region_at(file, header.p_vaddr);
	return (struct region){ 0 };
}

const char *elf_file_interpreter(const struct elf_file *file)
{
	struct region text = elf_file_region_of(file, PT_INTERP);

	return text.size && memchr(text.bytes, 0, text.size) ? (const char *)text.bytes : NULL;
}

bool elf_file_next_section(const struct elf_file *file, struct section *section)
{
	size_t names;

	section->scn = file->is_elf ? elf_nextscn(file->elf, section->scn) : NULL;
	if (!section->scn || !gelf_getshdr(section->scn, &section->header) ||
	    elf_getshdrstrndx(file->elf, &names) < 0)
		return false;
	section->name = elf_strptr(file->elf, names, section->header.sh_name);
	if (!section->name)
		section->name = "";
	return true;
}

bool elf_file_has_sections(const struct elf_file *file)
{
	return elf_file_next_section(file, &(struct section){ 0 });
}

bool elf_file_section_named(const struct elf_file *file, const char *name, struct section *section)
{
	for (section->scn = NULL; elf_file_next_section(file, section);)
		if (section->header.sh_type != SHT_NOBITS && strcmp(section->name, name) == 0)
			return true;
	return false;
}

bool elf_file_section_of_type(const struct elf_file *file, uint32_t type, struct section *section)
{
	for (section->scn = NULL; elf_file_next_section(file, section);)
		if (section->header.sh_type == type)
			return true;
	return false;
}

struct region elf_file_region_named(const struct elf_file *file, const char *name)
{
	struct section section;

	if (!elf_file_section_named(file, name, &section) ||
	    !is_in_file(file, section.header.sh_offset, section.header.sh_size))
		return (struct region){ 0 };
	return (struct region){ file->bytes + section.header.sh_offset, section.header.sh_addr,
				section.header.sh_size };
}
