#include "decoder/log/writer.h"

#include <string.h>

/* A thread, an extra and a branch record, with every number at its longest. */
#define BRANCH_BYTES_MAX 64

#define CODE_OF_KIND(kind, code) [kind] = (code),
static const uint8_t codes[LOG_CODE_MASK + 1] = { LOG_BRANCH_CODES(CODE_OF_KIND) };

static uint8_t *put_number(uint8_t *at, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		*at++ = (uint8_t)number | 0x80;
	*at++ = (uint8_t)number;
	return at;
}

static uint8_t *put_signed(uint8_t *at, uint64_t number)
{
	return put_number(at, number << 1 ^ -(number >> 63));
}

static uint8_t *put_change(uint8_t *at, uint64_t *last, uint64_t number)
{
	at = put_signed(at, number - *last);
	*last = number;
	return at;
}

bool log_flush(struct log_writer *writer)
{
	if (writer->size && !writer->failed)
		writer->failed = !writer->save(writer, writer->page->bytes, writer->size);
	writer->size = 0;
	atomic_store_explicit(&writer->page->size, 0, memory_order_release);
	return !writer->failed;
}

static void store_chunk_time(struct log_writer *writer)
{
	memcpy(writer->page->bytes + LOG_TIME_OFFSET, &writer->time, sizeof(writer->time));
}

static void begin_chunk(struct log_writer *writer)
{
	log_flush(writer);
	writer->page->bytes[0] = LOG_VERSION;
	writer->page->bytes[1] = (uint8_t)writer->flags;
	store_chunk_time(writer);
	writer->size = LOG_HEADER_SIZE;
	writer->from = writer->to = writer->stack_pointer = 0;
	writer->thread_written = writer->time_written = false;
}

static inline uint8_t *reserve(struct log_writer *writer, size_t size)
{
	if (!writer->size || writer->size + size > sizeof(writer->page->bytes))
		begin_chunk(writer);
	return writer->page->bytes + writer->size;
}

static void commit(struct log_writer *writer, const uint8_t *end)
{
	writer->size = (uint32_t)(end - writer->page->bytes);
	atomic_store_explicit(&writer->page->size, writer->size, memory_order_release);
}

void log_thread(struct log_writer *writer, int32_t pid, int32_t tid)
{
	if (pid != writer->pid || tid != writer->tid)
		writer->thread_written = false;
	writer->pid = pid;
	writer->tid = tid;
}

void log_thread_left(struct log_writer *writer)
{
	writer->thread_written = false;
}

uint64_t log_name(struct log_writer *writer, const char *name, const char *module, const char *file,
		  uint32_t line)
{
	const char *texts[3] = { name, module ? module : "", file ? file : "" };
	size_t sizes[3], total = 0;

	for (int i = 0; i < 3; i++)
		total += sizes[i] = strnlen(texts[i], LOG_TEXT_MAX);

	uint8_t *at = reserve(writer, total + BRANCH_BYTES_MAX);

	*at++ = LOG_NAME;
	at = put_number(at, line);
	for (int i = 0; i < 3; i++) {
		at = mempcpy(at, texts[i], sizes[i]);
		*at++ = 0;
	}
	commit(writer, at);
	return LOG_FIRST_NAME + writer->names++;
}

/* What a branch needs before it, and most do not. */
static uint8_t *put_preamble(struct log_writer *writer, uint8_t *at,
			     const struct log_branch *branch)
{
	if (!writer->time_written) {
		if (branch->time > writer->time)
			writer->time = branch->time;
		store_chunk_time(writer);
		writer->time_written = true;
	}
	if (!writer->thread_written) {
		*at++ = LOG_THREAD;
		at = put_number(at, (uint32_t)writer->pid);
		at = put_number(at, (uint32_t)writer->tid);
		writer->thread_written = true;
	}
	if (branch->notes | branch->detail | branch->branch_size) {
		*at++ = LOG_EXTRA;
		at = put_number(at, branch->notes);
		*at++ = branch->detail;
		*at++ = branch->branch_size;
	}
	return at;
}

void log_branch(struct log_writer *writer, const struct log_branch *branch)
{
	size_t values_size = branch->values ? 2 + (branch->values[0] | branch->values[1] << 8) : 0;
	uint8_t *start =
		put_preamble(writer, reserve(writer, BRANCH_BYTES_MAX + values_size), branch);
	uint8_t tag = codes[branch->kind & LOG_CODE_MASK];
	uint64_t elapsed = branch->time > writer->time ? branch->time - writer->time : 0;
	uint8_t *at = put_number(start + 1, elapsed);

	writer->time += elapsed;
	if (branch->to) {
		tag |= LOG_HAS_TO;
		at = put_change(at, &writer->to, branch->to);
	}
	if (log_kind_has_value(branch->kind)) {
		tag |= LOG_HAS_FROM;
		at = put_signed(at, (uint64_t)branch->value);
	} else if (branch->from) {
		tag |= LOG_HAS_FROM;
		at = put_change(at, &writer->from, branch->from);
	}
	if (branch->stack_pointer) {
		tag |= LOG_HAS_STACK;
		at = put_change(at, &writer->stack_pointer, branch->stack_pointer);
	}
	if (values_size)
		at = mempcpy(at, branch->values, values_size);
	*start = tag;
	commit(writer, at);
}
