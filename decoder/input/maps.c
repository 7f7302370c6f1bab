#include "decoder/input/maps.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t"

static bool take_hex(char **text, uint64_t *value)
{
	*text += strspn(*text, BLANKS);
	if (!isxdigit((unsigned char)**text))
		return false;
	*value = strtoull(*text, text, 16);
	return true;
}

static bool take_char(char **text, char wanted)
{
	return *(*text)++ == wanted;
}

bool maps_parse_line(char *line, struct maps_line *parsed)
{
	size_t length = strlen(line);
	uint64_t unused;

	while (length && isspace((unsigned char)line[length - 1]))
		line[--length] = '\0';
	if (!take_hex(&line, &parsed->start) || !take_char(&line, '-') ||
	    !take_hex(&line, &parsed->end) || parsed->end <= parsed->start)
		return false;
	line += strspn(line, BLANKS);
	if (strspn(line, "rwxps-") != 4)
		return false;
	parsed->is_executable = line[2] == 'x';
	line += 4;
	/* The offset, the device and the inode. */
	if (!take_hex(&line, &parsed->offset) || !take_hex(&line, &unused) ||
	    !take_char(&line, ':') || !take_hex(&line, &unused) || !take_hex(&line, &unused))
		return false;
	parsed->path = line + strspn(line, BLANKS);
	return true;
}
