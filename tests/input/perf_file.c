#include "tests/input/perf_file.h"

#include "decoder/perfdata/note.h"
#include "tests/lib/harness.h"

#include <string.h>
#include <zstd.h>

#define PT_PMU 8
#define EVENT_ID 77

void add_bytes(byte_list *list, const void *bytes, size_t size)
{
	require(vec_extend(list, list->count + size));
	if (size)
		memcpy(list->items + list->count - size, bytes, size);
}

#define add_words(list, ...)                                                                       \
	add_bytes(list, (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))

static uint64_t pair(int32_t low, int32_t high)
{
	return (uint32_t)low | (uint64_t)(uint32_t)high << 32;
}

static size_t padded(size_t size)
{
	return (size + 7) & ~(size_t)7;
}

static void add_padded(byte_list *list, const void *bytes, size_t size)
{
	add_bytes(list, bytes, size);
	require(vec_extend(list, list->count + padded(size) - size));
}

static void add_header(byte_list *list, uint32_t type, uint16_t misc, size_t body_size)
{
	struct perf_event_header header = { type, misc, (uint16_t)(sizeof(header) + body_size) };

	add_bytes(list, &header, sizeof(header));
}

void add_plain(struct perf_file *file, uint32_t type, const void *body, size_t size)
{
	add_header(&file->records, type, 0, padded(size));
	add_padded(&file->records, body, size);
}

void add_kernel(struct perf_file *file, uint32_t type, uint16_t misc, const void *body, size_t size,
		struct who who)
{
	add_header(&file->records, type, misc, padded(size) + 32);
	add_padded(&file->records, body, size);
	add_words(&file->records, pair(who.pid, who.tid), who.time, pair(who.cpu, 0), EVENT_ID);
}

void add_comm(struct perf_file *file, const char *name, uint16_t misc, struct who who)
{
	uint64_t body[3] = { pair(who.pid, who.tid) };

	memcpy(body + 1, name, strlen(name) + 1);
	add_kernel(file, PERF_RECORD_COMM, misc, body, sizeof(body), who);
}

void add_fork(struct perf_file *file, int32_t parent, struct who who)
{
	uint64_t body[] = { pair(who.pid, parent), pair(who.tid, parent), who.time };

	add_kernel(file, PERF_RECORD_FORK, 0, body, sizeof(body),
		   (struct who){ parent, parent, who.time, who.cpu });
}

void add_exit(struct perf_file *file, struct who who)
{
	uint64_t body[] = { pair(who.pid, 1), pair(who.tid, 1), who.time };

	add_kernel(file, PERF_RECORD_EXIT, 0, body, sizeof(body), who);
}

void add_switch(struct perf_file *file, uint16_t misc, struct who who)
{
	add_kernel(file, PERF_RECORD_SWITCH, misc, NULL, 0, who);
}

void add_lost(struct perf_file *file, struct who who)
{
	add_kernel(file, PERF_RECORD_LOST, 0, (uint64_t[]){ EVENT_ID, 5 }, 16, who);
}

void add_aux_stop(struct perf_file *file, uint64_t offset, uint64_t size, uint64_t flags,
		  struct who who)
{
	add_kernel(file, PERF_RECORD_AUX, 0, (uint64_t[]){ offset, size, flags }, 24, who);
}

void add_mmap(struct perf_file *file, uint64_t address, const char *path, const char *build_id,
	      struct who who)
{
	uint8_t identity[24] = { 0 };
	byte_list body = { 0 };

	if (build_id) {
		identity[0] = (uint8_t)strlen(build_id);
		memcpy(identity + 4, build_id, identity[0]);
	}
	add_words(&body, pair(who.pid, who.tid), address, 0x1000, 0);
	add_bytes(&body, identity, sizeof(identity));
	add_words(&body, pair(5, 2));
	add_bytes(&body, path, strlen(path) + 1);
	add_kernel(file, PERF_RECORD_MMAP2,
		   PERF_RECORD_MISC_USER | (build_id ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0),
		   body.items, body.count, who);
	vec_free(&body);
}

/* In the old form, which does not give the id's size. */
void add_build_id(struct perf_file *file, const char *path, const char *build_id)
{
	byte_list *list = file->is_pipe ? &file->records : &file->build_ids;
	uint8_t fixed[28] = { 0xff, 0xff, 0xff, 0xff };

	memcpy(fixed + 4, build_id, strlen(build_id) + 1);
	add_header(list, file->is_pipe ? 67 : 0, PERF_RECORD_MISC_USER,
		   sizeof(fixed) + padded(strlen(path) + 1));
	add_bytes(list, fixed, sizeof(fixed));
	add_padded(list, path, strlen(path) + 1);
}

void add_trace(struct perf_file *file, uint64_t offset, const void *bytes, size_t size,
	       struct who who)
{
	add_header(&file->records, 71, 0, 40);
	add_words(&file->records, padded(size), offset, who.time, pair(who.cpu, who.tid),
		  pair(file->per_cpu ? who.cpu : -1, 0));
	add_padded(&file->records, bytes, size);
}

void add_fact(struct perf_file *file, const char *key, const char *value)
{
	struct note_header note = { NOTE_MAGIC, NOTE_VERSION, NOTE_FACT,
				    (uint16_t)(strlen(key) + strlen(value) + 2) };
	byte_list body = { 0 };

	add_bytes(&body, &note, sizeof(note));
	add_bytes(&body, key, strlen(key) + 1);
	add_bytes(&body, value, strlen(value) + 1);
	add_plain(file, NOTE_RECORD_TYPE, body.items, body.count);
	vec_free(&body);
}

void compress_records(struct perf_file *file, uint32_t type, size_t piece)
{
	size_t room = ZSTD_compressBound(file->records.count);
	uint8_t *packed = malloc(room);
	size_t size = ZSTD_compress(packed, room, file->records.items, file->records.count, 1);

	require(!ZSTD_isError(size));
	file->records.count = 0;
	for (size_t at = 0; at < size; at += piece) {
		size_t count = size - at < piece ? size - at : piece;

		add_header(&file->records, type, 0, type == 81 ? count : 8 + padded(count));
		if (type == 81) {
			add_bytes(&file->records, packed + at, count);
		} else {
			add_words(&file->records, count);
			add_padded(&file->records, packed + at, count);
		}
	}
	free(packed);
}

static void add_attr(byte_list *out, const struct perf_file *file)
{
	size_t start = out->count;
	struct perf_event_attr attr = {
		.type = PT_PMU,
		.size = file->attr_size,
		.config = file->config ? file->config : CONFIG_DEFAULT,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER,
		.exclude_kernel = 1,
		.sample_id_all = 1,
		.context_switch = 1,
	};

	add_bytes(out, &attr, PERF_ATTR_SIZE_VER0);
	require(vec_extend(out, start + file->attr_size));
}

static byte_list data_section(const struct perf_file *file)
{
	size_t filter_size = file->filter ? strlen(file->filter) + 1 : 0;
	byte_list data = { 0 };

	add_header(&data, 70, 0, 18 * sizeof(uint64_t) + padded(filter_size));
	add_words(&data, 1, PT_PMU, 0, 1, 0, !file->untimed, 0x400, 0x800, file->per_cpu ? 2 : 0,
		  file->snapshot, file->per_cpu, 0x200, 0x3c000, 166, 2, 0x2, 32, filter_size);
	add_padded(&data, file->filter, filter_size);
	add_bytes(&data, file->records.items, file->records.count);
	return data;
}

static void add_file_form(byte_list *out, const struct perf_file *file, const byte_list *data)
{
	uint64_t attrs_at = 104 + 8, data_at = attrs_at + file->attr_size + 16;

	add_words(out, 104, file->attr_size + 16, attrs_at, file->attr_size + 16, data_at,
		  file->is_unfinished ? 0 : data->count, 0, 0);
	/* The build-ids, and a feature from the future. */
	add_words(out, 1 << 2, 0, 0, 1ULL << 60, EVENT_ID);
	add_attr(out, file);
	add_words(out, 104, 8);
	add_bytes(out, data->items, data->count);
	if (file->is_unfinished)
		return;
	add_words(out, out->count + 32, file->build_ids.count, 0, 8);
	add_bytes(out, file->build_ids.items, file->build_ids.count);
}

void save_perf_file(struct perf_file *file, const char *path)
{
	byte_list out = { 0 }, data = data_section(file);

	file->attr_size = file->attr_size ? file->attr_size : 128;
	add_bytes(&out, "PERFILE2", 8);
	if (file->is_pipe) {
		add_words(&out, 16);
		add_header(&out, 64, 0, file->attr_size + 8);
		add_attr(&out, file);
		add_words(&out, EVENT_ID);
		add_bytes(&out, data.items, data.count);
	} else {
		add_file_form(&out, file, &data);
	}
	write_file(path, out.items, out.count);
	vec_free(&out);
	vec_free(&data);
	vec_free(&file->records);
	vec_free(&file->build_ids);
}
