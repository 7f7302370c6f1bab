/* The lines of a saved trace, as UTF-8, however the file holds them. */
#pragma once

#include "decoder/text/scan.h"
#include "support/error.h"

/* A line of over half this size may come in pieces. The kernel prints none nearly so long. */
#define TEXT_LINE_MAX (256 << 10)

struct lines;

/* Reads from the start of @fd, and leaves its offset alone. @path is for messages. */
struct lines *lines_open(int fd, const char *path, struct pttrace_error *error);
void lines_close(struct lines *lines);

/* Returns 1 and sets @line, which lasts until the next call; 0 at the end; or -1. */
int lines_next(struct lines *lines, struct scan *line, struct pttrace_error *error);

/* How far into the file the reader is. */
uint64_t lines_offset(const struct lines *lines);

/* At the end: whether compressed text broke off, or could not be decoded further. */
bool lines_broke_off(const struct lines *lines);
