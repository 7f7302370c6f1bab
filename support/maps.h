/* The lines of /proc/PID/maps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct maps_line {
	uint64_t start, end, offset;
	uint64_t major, minor, inode;
	bool is_readable, is_writable, is_executable, is_shared;
	const char *path; /* within the line; "" for anonymous memory */
};

/* False if @line describes no mapping. Cuts white space, such as CR and LF, off its end. */
bool maps_parse_line(char *line, struct maps_line *parsed);
