#include "symbolize/locate/version.h"

#include "support/files.h"
#include "support/text.h"
#include "symbolize/elf/symbols.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

/* A sum, since strip and objcopy may change the order. */
static uint32_t checksum_of(const struct elf_file *file)
{
	symbol_list symbols = { 0 };
	uint32_t sum = 0;

	if (!symbols_add_elf(&symbols, file, SHT_SYMTAB))
		symbols.count = 0;
	for (size_t i = 0; i < symbols.count; i++) {
		const struct symbol *symbol = &symbols.items[i];

		sum += crc32_z((uint32_t)symbol->start, (const Bytef *)symbol->name,
			       strlen(symbol->name));
	}
	vec_free(&symbols);
	return sum;
}

static uint64_t modified_at(const struct stat *status)
{
	return status->st_mtim.tv_sec * UINT64_C(1000000000) + status->st_mtim.tv_nsec;
}

struct symbols_version symbols_version_of(const struct elf_file *file, int fd)
{
	struct stat status;

	/* Without a build-id, a checksum of the whole file stands in for one. */
	if (!file->build_id.size || fstat(fd, &status))
		return (struct symbols_version){ 0 };
	return (struct symbols_version){ checksum_of(file), file->size, modified_at(&status) };
}

bool has_symbols_version(const struct elf_file *file, struct symbols_version version)
{
	struct stat status;

	if (!elf_file_has_symbol_table(file))
		return false;
	if (!version.checksum)
		return true;
	/* Reproducible builds give all files one time, in whole seconds. */
	if (file->path && file->size == version.size && version.modified % 1000000000 &&
	    !stat(file->path, &status) && modified_at(&status) == version.modified)
		return true;
	return checksum_of(file) == version.checksum;
}

struct version_text version_suffix(struct symbols_version version)
{
	struct version_text suffix;

	snprintf(suffix.text, sizeof(suffix.text), "/elf-%08" PRIx32, version.checksum);
	return suffix;
}

bool version_file_name(char name[PATH_MAX], const char *path, const struct build_id *id)
{
	char suffix[PATH_MAX];

	return path_printf(suffix, ".%s.symbols", build_id_text(id).hex) &&
	       packed_name_of_path(name, path, suffix);
}

struct version_text version_file_text(struct symbols_version version)
{
	struct version_text line;

	snprintf(line.text, sizeof(line.text), "%08" PRIx32 " %" PRIu64 " %" PRIu64 "\n",
		 version.checksum, version.size, version.modified);
	return line;
}

struct symbols_version recorded_version(const struct packed_files *files, const char *path,
					const struct build_id *id)
{
	struct symbols_version version = { 0 };
	struct version_text line = { "" };
	char name[PATH_MAX], *at = line.text;
	int fd = version_file_name(name, path, id) ? packed_file_open(files, name) : -1;
	uint64_t checksum;

	if (fd < 0)
		return version;
	if (read(fd, line.text, sizeof(line.text) - 1) > 0 && take_number(&at, 16, &checksum) &&
	    take_number(&at, 10, &version.size) && take_number(&at, 10, &version.modified))
		version.checksum = checksum;
	close(fd);
	return version;
}
