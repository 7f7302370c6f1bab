#include "decoder/log/reader.h"

struct log_reader log_reader_over(const void *chunk, size_t size)
{
	struct log_reader reader = { cursor_over(chunk, size) };

	cursor_take(&reader.cursor, LOG_TIME_OFFSET);
	reader.time = cursor_u64(&reader.cursor);
	return reader;
}

static void read_branch(struct log_reader *reader, uint8_t tag)
{
	struct log_branch *branch = &reader->branch;
	struct cursor *cursor = &reader->cursor;

	reader->kind = LOG_RECORD_BRANCH;
	branch->kind = log_kind_of(tag);
	branch->time = reader->time += log_read_number(cursor);
	if (tag & LOG_HAS_TO)
		branch->to = reader->to += log_read_signed(cursor);
	if (tag & LOG_HAS_FROM && log_kind_has_value(branch->kind))
		branch->value = (int64_t)log_read_signed(cursor);
	else if (tag & LOG_HAS_FROM)
		branch->from = reader->from += log_read_signed(cursor);
	if (tag & LOG_HAS_STACK)
		branch->stack_pointer = reader->stack_pointer += log_read_signed(cursor);
	if (branch->kind == BRANCH_VALUES) {
		branch->values = cursor->at;
		cursor_take(cursor, cursor_u16(cursor));
	}
}

static void read_name(struct log_reader *reader)
{
	reader->kind = LOG_RECORD_NAME;
	reader->line = (uint32_t)log_read_number(&reader->cursor);
	reader->name = cursor_string(&reader->cursor);
	reader->module = cursor_string(&reader->cursor);
	reader->file = cursor_string(&reader->cursor);
}

bool log_read(struct log_reader *reader)
{
	struct cursor *cursor = &reader->cursor;

	reader->branch = (struct log_branch){ 0 };
	while (cursor_left(cursor) && !cursor->failed) {
		uint8_t tag = *cursor->at++;

		if (log_kind_of(tag) >= 0) {
			read_branch(reader, tag);
			return !cursor->failed;
		}
		if (tag == LOG_NAME) {
			read_name(reader);
			return !cursor->failed;
		}
		if (tag == LOG_THREAD) {
			reader->pid = (int32_t)log_read_number(cursor);
			reader->tid = (int32_t)log_read_number(cursor);
		} else if (tag == LOG_EXTRA) {
			reader->branch.notes = (uint16_t)log_read_number(cursor);
			reader->branch.detail = cursor_u8(cursor);
			reader->branch.branch_size = cursor_u8(cursor);
		} else {
			cursor->failed = true;
		}
	}
	return false;
}
