#include "decoder/perfdata/writer.h"

#include "decoder/perfdata/writer_header.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define FLUSH_AT (256 << 10)
#define DIRECT_FROM (32 << 10) /* trace of this size is not worth copying to the buffer */
#define RESERVE (16 << 10)     /* for what is written after the file is full */
#define DISK_CHECK_EVERY (8 << 20)

struct perf_writer {
	int fd;
	int problem;
	bool begun, finished;
	uint64_t written;      /* the file ends here, after a whole record */
	uint64_t next_check;   /* the size at which to ask for the disk's free space again */
	struct blob pending;   /* whole records */
	struct blob build_ids; /* perf's table */
	struct file_header header;
	struct perf_layout layout;
};

struct perf_writer *perf_writer_new(int fd)
{
	struct perf_writer *writer = calloc(1, sizeof(*writer));

	if (writer)
		writer->fd = fd;
	return writer;
}

void perf_writer_free(struct perf_writer *writer)
{
	if (!writer)
		return;
	vec_free(&writer->pending.bytes);
	vec_free(&writer->build_ids.bytes);
	free(writer);
}

int perf_writer_problem(const struct perf_writer *writer)
{
	return writer->problem;
}

uint64_t perf_writer_size(const struct perf_writer *writer)
{
	return writer->written + writer->pending.bytes.count;
}

static void set_problem(struct perf_writer *writer, int problem)
{
	if (!writer->problem)
		writer->problem = problem;
}

/* Appends all the parts or none. Returns 0 or an errno. */
static int append(struct perf_writer *writer, struct iovec *parts, int count)
{
	uint64_t end = writer->written;

	while (count) {
		ssize_t done = pwritev(writer->fd, parts, count, end);

		if (done < 0 && errno == EINTR)
			continue;
		if (done < 0) {
			int problem = errno;

			set_problem(writer, problem);
			return ftruncate(writer->fd, writer->written) ? errno : problem;
		}
		end += done;
		for (; count && (size_t)done >= parts->iov_len; parts++, count--)
			done -= parts->iov_len;
		if (count) {
			parts->iov_base = (char *)parts->iov_base + done;
			parts->iov_len -= done;
		}
	}
	writer->written = end;
	return 0;
}

static int append_blob(struct perf_writer *writer, struct blob *blob)
{
	struct iovec all = { blob->bytes.items, blob->bytes.count };
	bool failed = blob->failed;

	blob->bytes.count = 0;
	blob->failed = false;
	if (failed) {
		set_problem(writer, ENOMEM);
		return ENOMEM;
	}
	return all.iov_len ? append(writer, &all, 1) : 0;
}

void perf_writer_flush(struct perf_writer *writer)
{
	if (writer->begun)
		append_blob(writer, &writer->pending);
}

void perf_writer_begin(struct perf_writer *writer, const struct perf_layout *layout)
{
	struct blob start = { 0 };

	writer->layout = *layout;
	header_build(&start, &writer->header, layout);
	writer->begun = append_blob(writer, &start) == 0;
	vec_free(&start.bytes);
	perf_writer_flush(writer);
}

static uint64_t less(uint64_t from, uint64_t amount)
{
	return from > amount ? from - amount : 0;
}

static uint64_t room_below_limit(const struct perf_writer *writer)
{
	uint64_t limit = writer->layout.max_size;

	return limit ? less(limit, perf_writer_size(writer)) : UINT64_MAX;
}

static uint64_t room_on_disk(struct perf_writer *writer, uint64_t wanted)
{
	uint64_t size = perf_writer_size(writer), room;
	struct statvfs disk;

	if (size + wanted <= writer->next_check)
		return wanted;
	/* Some file systems give no size. */
	if (fstatvfs(writer->fd, &disk) || !disk.f_blocks)
		room = UINT64_MAX;
	else
		room = less(disk.f_bavail * disk.f_frsize,
			    writer->layout.keep_free + RESERVE + writer->pending.bytes.count);
	writer->next_check = size + (room < DISK_CHECK_EVERY ? room : DISK_CHECK_EVERY);
	return room;
}

/* How many of @wanted bytes the file takes. If not all, it is full from then on. */
static uint64_t admit(struct perf_writer *writer, uint64_t wanted)
{
	uint64_t by_limit, by_disk;

	if (writer->problem || writer->finished)
		return 0;
	if (!writer->begun)
		return wanted;
	if (writer->pending.bytes.count >= FLUSH_AT && append_blob(writer, &writer->pending))
		return 0;
	by_limit = less(room_below_limit(writer), RESERVE);
	by_disk = room_on_disk(writer, wanted);
	if (wanted <= by_limit && wanted <= by_disk)
		return wanted;
	writer->problem = by_limit < by_disk ? EFBIG : ENOSPC;
	return by_limit < by_disk ? by_limit : by_disk;
}

enum urgency {
	ORDINARY,
	FROM_RESERVE
};

/* Starts a record of @size bytes, header included. False if it is to be dropped. */
static bool open_record(struct perf_writer *writer, uint32_t type, uint16_t misc, size_t size,
			enum urgency urgency)
{
	struct perf_event_header header = { type, misc, size };

	if (size > UINT16_MAX || writer->finished)
		return false;
	if (urgency == ORDINARY ? admit(writer, size) < size : room_below_limit(writer) < size)
		return false;
	blob_add(&writer->pending, &header, sizeof(header));
	return true;
}

static void put_event(struct perf_writer *writer, uint32_t type, uint16_t misc, const void *body,
		      size_t size, const struct perf_trailer *who, enum urgency urgency)
{
	size_t whole = sizeof(struct perf_event_header) + round_to_8(size) + sizeof(*who);
	bool of_pt = type == PERF_RECORD_AUX || type == PERF_RECORD_ITRACE_START;
	struct perf_trailer trailer;

	if (!open_record(writer, type, misc, whole, urgency))
		return;
	/* The kernel has an id for each descriptor, and they can be opened at any time. Two fixed
	 * ones keep the header true from the start. */
	memcpy(&trailer, who, sizeof(trailer));
	trailer.identifier = of_pt ? EVENT_ID_PT : EVENT_ID_SIDEBAND;
	blob_add_padded(&writer->pending, body, size, round_to_8(size));
	blob_add(&writer->pending, &trailer, sizeof(trailer));
}

void perf_writer_event(struct perf_writer *writer, uint32_t type, uint16_t misc, const void *body,
		       size_t size, const struct perf_trailer *who)
{
	put_event(writer, type, misc, body, size, who, ORDINARY);
}

void perf_writer_record(struct perf_writer *writer, const struct perf_event_header *record)
{
	const struct perf_trailer *trailer = perf_trailer_of(record);

	if (trailer)
		perf_writer_event(writer, record->type, record->misc, record + 1,
				  record->size - sizeof(*record) - sizeof(*trailer), trailer);
}

void perf_writer_mmap(struct perf_writer *writer, const struct perf_mapping *mapping,
		      const struct perf_trailer *who)
{
	size_t length = strnlen(mapping->path, PATH_MAX - 1);
	uint16_t misc = PERF_RECORD_MISC_USER;
	struct {
		struct perf_mmap2 fixed;
		char path[PATH_MAX];
	} body;

	body.fixed = (struct perf_mmap2){
		.pid = who->pid,
		.tid = who->tid,
		.start = mapping->start,
		.size = mapping->size,
		.offset = mapping->offset,
		.file = { mapping->major, mapping->minor, mapping->inode },
		.protection = PROT_READ | PROT_EXEC,
		.flags = MAP_PRIVATE,
	};
	if (mapping->build_id.size) {
		misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
		memset(&body.fixed.id, 0, sizeof(body.fixed.id));
		body.fixed.id.size = mapping->build_id.size;
		memcpy(body.fixed.id.bytes, mapping->build_id.bytes, mapping->build_id.size);
	}
	memcpy(body.path, mapping->path, length);
	body.path[length] = '\0';
	perf_writer_event(writer, PERF_RECORD_MMAP2, misc, &body, sizeof(body.fixed) + length + 1,
			  who);
}

void perf_writer_comm(struct perf_writer *writer, const char *name, bool is_exec,
		      const struct perf_trailer *who)
{
	struct {
		int32_t pid, tid;
		char name[16];
	} body = { who->pid, who->tid };

	memcpy(body.name, name, strnlen(name, sizeof(body.name) - 1));
	perf_writer_event(writer, PERF_RECORD_COMM, is_exec ? PERF_RECORD_MISC_COMM_EXEC : 0, &body,
			  sizeof(body), who);
}

void perf_writer_task(struct perf_writer *writer, uint32_t type, int32_t parent_pid,
		      int32_t parent_tid, const struct perf_trailer *who)
{
	struct {
		int32_t pid, parent_pid, tid, parent_tid;
		uint64_t time;
	} body = { who->pid, parent_pid, who->tid, parent_tid, who->time };

	perf_writer_event(writer, type, 0, &body, sizeof(body), who);
}

void perf_writer_lost_trace(struct perf_writer *writer, uint64_t position,
			    const struct perf_trailer *who)
{
	const uint64_t body[] = { position, 0, PERF_AUX_FLAG_TRUNCATED };

	put_event(writer, PERF_RECORD_AUX, 0, body, sizeof(body), who, FROM_RESERVE);
}

uint64_t perf_writer_aux(struct perf_writer *writer, const struct perf_aux *aux)
{
	static const uint8_t padding[8];
	struct {
		struct perf_event_header header;
		uint64_t size, position, reference;
		uint32_t index;
		int32_t tid, cpu, reserved;
	} record = { { RECORD_AUXTRACE, 0, sizeof(record) },
		     0,
		     aux->position,
		     aux->reference,
		     aux->index,
		     aux->tid,
		     aux->cpu };
	uint64_t size = aux->parts[0].iov_len + aux->parts[1].iov_len;
	uint64_t room = less(admit(writer, sizeof(record) + round_to_8(size)), sizeof(record));
	struct iovec parts[] = {
		{ &record, sizeof(record) }, aux->parts[0], aux->parts[1], { (void *)padding, 0 }
	};

	/* The last piece of a full file is cut, since it may be most of the trace. */
	if (size > (room & ~UINT64_C(7)))
		size = room & ~UINT64_C(7);
	if (!size)
		return 0;
	if (parts[1].iov_len > size)
		parts[1].iov_len = size;
	parts[2].iov_len = size - parts[1].iov_len;
	record.size = round_to_8(size);
	parts[3].iov_len = record.size - size;

	if (size >= DIRECT_FROM && writer->begun)
		return append_blob(writer, &writer->pending) || append(writer, parts, 4) ? 0 : size;
	for (size_t i = 0; i < COUNT_OF(parts); i++)
		blob_add(&writer->pending, parts[i].iov_base, parts[i].iov_len);
	return size;
}

void perf_writer_note_parts(struct perf_writer *writer, enum note_kind kind, uint32_t id,
			    const struct iovec *parts, size_t count)
{
	static const uint8_t padding[8];
	struct note_header note = { .version = NOTE_VERSION, .kind = kind, .id = id };
	struct iovec all[6] = { { 0 } };
	size_t whole;

	for (size_t i = 0; i < count; i++) {
		all[i + 1] = parts[i];
		note.size += parts[i].iov_len;
	}
	all[count + 1] = (struct iovec){ (void *)padding, round_to_8(note.size) - note.size };
	whole = sizeof(struct perf_event_header) + sizeof(note) + round_to_8(note.size);
	if (!open_record(writer, NOTE_RECORD_TYPE, 0, whole,
			 kind == NOTE_FACT || kind == NOTE_CRASH ? FROM_RESERVE : ORDINARY))
		return;
	memcpy(note.magic, NOTE_MAGIC, sizeof(note.magic));
	blob_add(&writer->pending, &note, sizeof(note));
	if (note.size >= DIRECT_FROM && writer->begun && !writer->pending.failed) {
		all[0] = (struct iovec){ writer->pending.bytes.items, writer->pending.bytes.count };
		writer->pending.bytes.count = 0;
		append(writer, all, (int)count + 2);
		return;
	}
	for (size_t i = 1; i < count + 2; i++)
		blob_add(&writer->pending, all[i].iov_base, all[i].iov_len);
}

void perf_writer_note(struct perf_writer *writer, enum note_kind kind, uint32_t id,
		      const void *payload, size_t size)
{
	perf_writer_note_parts(writer, kind, id, &(struct iovec){ (void *)payload, size }, 1);
}

void perf_writer_fact(struct perf_writer *writer, const char *key, const char *format, ...)
{
	char payload[2048];
	char *value = payload + snprintf(payload, sizeof(payload), "%.100s", key) + 1;
	va_list args;

	va_start(args, format);
	vsnprintf(value, payload + sizeof(payload) - value, format, args);
	va_end(args);
	perf_writer_note(writer, NOTE_FACT, 0, payload, value - payload + strlen(value) + 1);
}

void perf_writer_crash(struct perf_writer *writer, const struct crash *crash)
{
	struct crash_note note = { crash->time, crash->ip,     crash->address, crash->pid,
				   crash->tid,  crash->signal, crash->code,    crash->has_ip };

	perf_writer_note(writer, NOTE_CRASH, 0, &note, sizeof(note));
}

void perf_writer_list_file(struct perf_writer *writer, const char *path,
			   const struct build_id *build_id)
{
	header_list_file(&writer->build_ids, path, build_id);
}

int perf_writer_finish(struct perf_writer *writer)
{
	struct file_header *header = &writer->header;
	struct blob features = { 0 };
	int problem;

	writer->finished = true;
	if (!writer->begun)
		return writer->problem;
	problem = append_blob(writer, &writer->pending);
	if (problem)
		return problem;
	header->data.size = writer->written - header->data.offset;
	header_build_features(&features, header, &writer->layout, &writer->build_ids);
	/* They are for perf alone, which can do without. */
	if (features.bytes.count > room_below_limit(writer) || append_blob(writer, &features))
		memset(header->features, 0, sizeof(header->features));
	vec_free(&features.bytes);
	return pwrite(writer->fd, header, sizeof(*header), 0) < 0 ? errno : 0;
}
