/* The format is in the kernel's tools/perf/Documentation/jitdump-specification.txt. */
#include "symbolize/jitdump.h"

#include "support/cursor.h"
#include "support/sorted.h"

#include <fnmatch.h>

#define MAGIC 0x4a695444
#define FLAG_ARCH_TIMESTAMP 1
#define RECORD_HEADER_SIZE 16

enum record_kind {
	CODE_LOAD,
	CODE_MOVE,
};

static bool add_record(struct jitdump *dump, uint32_t kind, uint64_t time, struct cursor body)
{
	struct jit_load load = { time, .name = "" };
	const uint8_t *code = dump->file.bytes;

	if (kind != CODE_LOAD && kind != CODE_MOVE)
		return true;
	cursor_take(&body, kind == CODE_LOAD ? 16 : 24); /* ids, and the vma or old address */
	load.address = cursor_u64(&body);
	load.size = cursor_u64(&body);
	/* Moving code rewrites its calls, and the record does not have the new bytes. */
	if (kind == CODE_LOAD) {
		cursor_take(&body, 8); /* its number */
		load.name = cursor_string(&body);
		code = cursor_take(&body, load.size);
	}
	if (body.failed || load.address + load.size <= load.address)
		return true;
	load.offset = code - dump->file.bytes;
	return vec_push(&dump->loads, load);
}

static bool index_loads(struct jitdump *dump)
{
	span_list *spans = &dump->by_address;

	if (!vec_sort_by_key(&dump->loads))
		return false;
	for (size_t i = 0; i < dump->loads.count; i++) {
		const struct jit_load *load = &dump->loads.items[i];

		if (!spans_add(spans, load->address, load->address + load->size, i, load))
			return false;
	}
	if (!spans_sort(spans))
		return false;
	for (size_t i = 0; i < spans->count; i++) {
		const struct span *span = &spans->items[i];

		dump->loads.items[span->priority].shares_addresses =
			(i && span[-1].reach > span->start) ||
			(i + 1 < spans->count && span[1].start < span->end);
	}
	return true;
}

bool jitdump_read(struct jitdump *dump, int fd)
{
	struct cursor cursor, header;

	if (elf_file_read(&dump->file, fd, NULL))
		return true;
	cursor = header = cursor_over(dump->file.bytes, dump->file.size);
	if (cursor_u32(&header) != MAGIC)
		return true;
	cursor_take(&header, 4); /* the version */
	cursor_take(&cursor, cursor_u32(&header));
	cursor_take(&header, 20); /* the machine, the pid and a time */
	dump->counts_ticks = cursor_u64(&header) & FLAG_ARCH_TIMESTAMP;
	while (cursor_left(&cursor)) {
		uint32_t kind = cursor_u32(&cursor);
		uint64_t size = cursor_u32(&cursor), time = cursor_u64(&cursor);
		struct cursor body = cursor_part(&cursor, size - RECORD_HEADER_SIZE);

		if (!cursor.failed && !add_record(dump, kind, time, body))
			return false;
	}
	return index_loads(dump);
}

void jitdump_free(struct jitdump *dump)
{
	vec_free(&dump->loads);
	vec_free(&dump->by_address);
	elf_file_close(&dump->file);
}

bool is_jitdump_path(const char *path)
{
	return fnmatch("*/jit-[0-9]*.dump", path, 0) == 0;
}
