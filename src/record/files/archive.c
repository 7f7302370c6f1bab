#include "src/record/files/archive.h"

#include "support/error.h"
#include "support/libarchive.h"
#include "symbolize/elf/build_id.h"
#include "symbolize/inventory.h"
#include "symbolize/locate/packed.h"
#include "symbolize/needed.h"

#include <libiberty/hashtab.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#define BLOCK_SIZE (128 << 10)

struct packing {
	struct file_sink sink;
	struct recording *recording;
	struct archive *archive;
	const char *path;
	htab_t names; /* of the members so far */
	struct archive_summary *summary;
	struct pttrace_error *error;
};

static int fail(const struct packing *packing)
{
	const char *cause = ARCHIVE(archive_error_string)(packing->archive);

	if (ARCHIVE(archive_errno)(packing->archive) > 0)
		return error_os(packing->error, ARCHIVE(archive_errno)(packing->archive),
				"cannot write %s", packing->path);
	return error_set(packing->error, PTTRACE_EIO, "cannot write %s: %s", packing->path,
			 cause ? cause : "libarchive failed");
}

static int begin_member(struct packing *packing, const char *name, uint64_t size)
{
	struct archive_entry *entry = ARCHIVE(archive_entry_new)();
	int status;

	if (!entry)
		return error_nomem(packing->error);
	ARCHIVE(archive_entry_set_pathname)(entry, name);
	ARCHIVE(archive_entry_set_mode)(entry, AE_IFREG | 0600);
	ARCHIVE(archive_entry_set_size)(entry, (la_int64_t)size);
	ARCHIVE(archive_entry_set_mtime)(entry, time(NULL), 0);
	status = ARCHIVE(archive_write_header)(packing->archive, entry);
	ARCHIVE(archive_entry_free)(entry);
	return status == ARCHIVE_OK ? 0 : fail(packing);
}

static int write_bytes(struct packing *packing, const uint8_t *bytes, size_t size)
{
	for (size_t done = 0; done < size; done += BLOCK_SIZE)
		if (ARCHIVE(archive_write_data)(packing->archive, bytes + done,
						MIN(size - done, BLOCK_SIZE)) <= 0)
			return fail(packing);
	return 0;
}

static int add_file(struct file_sink *sink, const char *name, const void *bytes, size_t size)
{
	struct packing *packing = (struct packing *)sink;
	char *kept = arena_strndup(&packing->recording->arena, name, SIZE_MAX);
	void **slot = kept ? htab_find_slot(packing->names, kept, INSERT) : NULL;

	if (!slot)
		return error_nomem(packing->error);
	if (*slot)
		return 0;
	*slot = kept;
	packing->summary->files++;
	return begin_member(packing, name, size) < 0 ? -1 : write_bytes(packing, bytes, size);
}

static int add_recording(struct packing *packing)
{
	const struct recording *recording = packing->recording;
	uint8_t block[BLOCK_SIZE];

	if (begin_member(packing, PACKED_RECORDING, recording->file_size) < 0)
		return -1;
	for (uint64_t done = 0; done < recording->file_size; done += BLOCK_SIZE) {
		size_t size = MIN(recording->file_size - done, BLOCK_SIZE);

		if (recording_read(recording, done, block, size, packing->error) < 0 ||
		    write_bytes(packing, block, size) < 0)
			return -1;
	}
	return 0;
}

static int add_module(struct packing *packing, struct module *module)
{
	struct pttrace_missing missing = { module->path };

	if (module->flags & MODULE_ANONYMOUS || strcmp(module->path, "[vsyscall]") == 0)
		return 0;
	missing.reason = module_problem(module);
	/* Someone else's recording can name any file, and the archive may go back to them. */
	if (!missing.reason && !module_file(module)->is_elf)
		missing.reason = "it is not an ELF file";
	if (!missing.reason)
		return module_pack(module, &packing->sink);
	missing.build_id = arena_strndup(&packing->recording->arena,
					 build_id_text(&module->build_id).hex, SIZE_MAX);
	if (!missing.build_id || !vec_push(&packing->summary->left_out, missing))
		return error_nomem(packing->error);
	return 0;
}

static int add_members(struct packing *packing)
{
	const struct recording *recording = packing->recording;
	struct module *module;
	size_t position = 0;
	int32_t pid;

	if (add_recording(packing) < 0)
		return -1;
	for (uint32_t id = 0; (module = symbolizer_module_at(recording->symbolizer, id)); id++)
		if (add_module(packing, module) < 0)
			return -1;
	while (spaces_next_process(recording->spaces, &position, &pid))
		if (jit_pack(recording->symbolizer, pid, &packing->sink) < 0)
			return -1;
	return 0;
}

static int write_archive(struct packing *packing, int fd)
{
	struct archive *archive = packing->archive;

	/* GNU's format holds long names as bytes, whatever the locale. */
	if (ARCHIVE(archive_write_set_format_gnutar)(archive) != ARCHIVE_OK ||
	    ARCHIVE(archive_write_add_filter_zstd)(archive) != ARCHIVE_OK ||
	    ARCHIVE(archive_write_set_bytes_in_last_block)(archive, 1) != ARCHIVE_OK ||
	    ARCHIVE(archive_write_open_fd)(archive, fd) != ARCHIVE_OK)
		return fail(packing);
	if (add_members(packing) < 0)
		return -1;
	if (ARCHIVE(archive_write_close)(archive) != ARCHIVE_OK)
		return fail(packing);
	packing->summary->size = (uint64_t)ARCHIVE(archive_filter_bytes)(archive, -1);
	return 0;
}

int archive_pack(struct recording *recording, int fd, const char *path,
		 struct archive_summary *summary, struct pttrace_error *error)
{
	struct packing packing = {
		{ add_file }, recording, .path = path, .summary = summary, .error = error
	};
	int result;

	*summary = (struct archive_summary){ 0 };
	if (lazy_load(&libarchive, error) < 0)
		return -1;
	packing.archive = ARCHIVE(archive_write_new)();
	packing.names = htab_try_create(64, htab_hash_string, htab_eq_string, NULL);
	result =
		packing.archive && packing.names ? write_archive(&packing, fd) : error_nomem(error);
	ARCHIVE(archive_write_free)(packing.archive);
	if (packing.names)
		htab_delete(packing.names);
	return result;
}
