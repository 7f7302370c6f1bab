#include "decoder/text/lines.h"

#include "decoder/model/limits.h"
#include "support/text.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#define ATRACE_TITLE "TRACE:\n"
#define TITLE_SIZE (sizeof(ATRACE_TITLE) - 1)

enum form {
	FORM_PLAIN,
	FORM_UTF16,    /* what PowerShell makes of `adb shell atrace > file` */
	FORM_DEFLATED, /* by `atrace -z` */
};

struct lines {
	int fd;
	const char *path;
	uint64_t offset;
	enum form form;
	iconv_t converter;
	z_stream zlib;
	bool ended, broke_off;
	char line_end;
	size_t start, size; /* the unread part of @text */
	char text[TEXT_LINE_MAX];
	char raw[TEXT_LINE_MAX / 4];
};

static ssize_t read_at(struct lines *lines, char *bytes, size_t size, struct pttrace_error *error)
{
	ssize_t got = pread(lines->fd, bytes, size, (off_t)lines->offset);

	return got < 0 ? error_os(error, errno, "cannot read %s", lines->path) : got;
}

/* Decodes what fits of @size raw bytes, and returns how many it used. */
static size_t decode(struct lines *lines, size_t size)
{
	char *in = lines->raw, *out = lines->text + lines->size;
	size_t left = size, room = TEXT_LINE_MAX - lines->size;

	if (lines->form == FORM_UTF16) {
		iconv(lines->converter, &in, &left, &out, &room);
		lines->ended = left == size;
		lines->broke_off = lines->ended && size;
	} else {
		z_stream *zlib = &lines->zlib;
		int status;

		zlib->next_in = (Bytef *)in;
		zlib->avail_in = size;
		zlib->next_out = (Bytef *)out;
		zlib->avail_out = room;
		status = inflate(zlib, Z_NO_FLUSH);
		lines->ended = status != Z_OK;
		lines->broke_off = lines->ended && status != Z_STREAM_END;
		left = zlib->avail_in;
		room = zlib->avail_out;
	}
	lines->size = TEXT_LINE_MAX - room;
	return size - left;
}

static int fill(struct lines *lines, struct pttrace_error *error)
{
	ssize_t got;

	memmove(lines->text, lines->text + lines->start, lines->size - lines->start);
	lines->size -= lines->start;
	lines->start = 0;
	if (lines->form == FORM_PLAIN)
		got = read_at(lines, lines->text + lines->size, TEXT_LINE_MAX - lines->size, error);
	else
		got = read_at(lines, lines->raw, sizeof(lines->raw), error);
	if (got < 0)
		return -1;
	if (lines->form == FORM_PLAIN) {
		lines->size += got;
		lines->ended = !got;
	} else {
		got = (ssize_t)decode(lines, got);
	}
	lines->offset += got;
	return expansion_check(lines->path, lines->offset, lines->zlib.total_out, error);
}

static int choose_form(struct lines *lines, struct pttrace_error *error)
{
	ssize_t got = read_at(lines, lines->raw, 4096, error);
	struct scan head = { lines->raw, lines->raw + (got < 0 ? 0 : got) };
	const char *title =
		memmem(head.at, scan_left(&head), ATRACE_TITLE "\x78\x9c", TITLE_SIZE + 2);

	if (got < 0)
		return -1;
	if (title) {
		if (inflateInit(&lines->zlib) != Z_OK)
			return error_nomem(error);
		lines->form = FORM_DEFLATED;
		lines->offset = title - lines->raw + TITLE_SIZE;
	} else if (scan_word(&head, "\xff\xfe") || scan_word(&head, "\xfe\xff")) {
		lines->converter = iconv_open("UTF-8", "UTF-16");
		if (lines->converter == (iconv_t)-1)
			return error_os(error, errno, "cannot read %s as UTF-16", lines->path);
		lines->form = FORM_UTF16;
	} else if (scan_word(&head, BYTE_ORDER_MARK)) {
		lines->offset = strlen(BYTE_ORDER_MARK);
	}
	return 0;
}

struct lines *lines_open(int fd, const char *path, struct pttrace_error *error)
{
	struct lines *lines = calloc(1, sizeof(*lines));

	if (!lines) {
		error_nomem(error);
		return NULL;
	}
	lines->fd = fd;
	lines->path = path;
	if (choose_form(lines, error) || fill(lines, error)) {
		lines_close(lines);
		return NULL;
	}
	lines->line_end = '\n';
	if (!memchr(lines->text, '\n', lines->size) && memchr(lines->text, '\r', lines->size))
		lines->line_end = '\r';
	return lines;
}

void lines_close(struct lines *lines)
{
	if (!lines)
		return;
	if (lines->form == FORM_UTF16)
		iconv_close(lines->converter);
	if (lines->form == FORM_DEFLATED)
		inflateEnd(&lines->zlib);
	free(lines);
}

int lines_next(struct lines *lines, struct scan *line, struct pttrace_error *error)
{
	for (;;) {
		struct scan rest = { lines->text + lines->start, lines->text + lines->size };
		size_t size = scan_left(&rest);

		*line = scan_field(&rest, lines->line_end);
		if (line->end < rest.end || size > TEXT_LINE_MAX / 2 || lines->ended) {
			lines->start = rest.at - lines->text;
			return size > 0;
		}
		if (fill(lines, error))
			return -1;
	}
}

uint64_t lines_offset(const struct lines *lines)
{
	return lines->offset;
}

bool lines_broke_off(const struct lines *lines)
{
	return lines->broke_off;
}
