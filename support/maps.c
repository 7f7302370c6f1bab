#include "support/maps.h"

#include "support/text.h"

static bool take_char(char **text, char wanted)
{
	return *(*text)++ == wanted;
}

bool maps_parse_line(char *line, struct maps_line *parsed)
{
	line = trim_line(line);
	if (!take_number(&line, 16, &parsed->start) || !take_char(&line, '-') ||
	    !take_number(&line, 16, &parsed->end) || parsed->end <= parsed->start)
		return false;
	line += strspn(line, BLANKS);
	if (strspn(line, "rwxps-") != 4)
		return false;
	parsed->is_readable = line[0] == 'r';
	parsed->is_writable = line[1] == 'w';
	parsed->is_executable = line[2] == 'x';
	parsed->is_shared = line[3] == 's';
	line += 4;
	if (!take_number(&line, 16, &parsed->offset) || !take_number(&line, 16, &parsed->major) ||
	    !take_char(&line, ':') || !take_number(&line, 16, &parsed->minor) ||
	    !take_number(&line, 10, &parsed->inode))
		return false;
	parsed->path = line + strspn(line, BLANKS);
	return true;
}
