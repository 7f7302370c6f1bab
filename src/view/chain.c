#include "src/view/chain.h"

#include "src/view/text.h"

#define JOINT " > "
#define DOTS "..."
#define NAMES_MAX 64
#define CALLER_WIDTH 40

static bool continues_character(char byte)
{
	return (byte & 0xc0) == 0x80;
}

char *put_short_name(struct view *view, char *at, const char *name, size_t width)
{
	char *end = put_name(view, at, name, QUOTE_TEXT), *kept;

	if ((size_t)(end - at) <= width || width <= strlen(DOTS))
		return end;
	for (kept = end - (width - strlen(DOTS)); kept < end && continues_character(*kept);)
		kept++;
	at = PUT(at, DOTS);
	return (char *)memmove(at, kept, end - kept) + (end - kept);
}

static char *put_function(const struct paths *paths, char *at, uint32_t path, size_t width)
{
	struct view *view = paths->view;
	const struct symbol *symbol = view->symbols.items[paths->all.items[path].symbol];

	return put_short_name(view, at, symbol->function.name, width);
}

static size_t caller_width(const struct paths *paths, char *at, uint32_t path)
{
	return put_function(paths, at, path, CALLER_WIDTH) - at + strlen(JOINT);
}

char *put_chain(const struct paths *paths, char *at, uint32_t first, uint32_t last, size_t width)
{
	const struct path *all = paths->all.items;
	size_t used = put_function(paths, at, last, width) - at, count = 0;
	uint32_t callers[NAMES_MAX], path = last;

	if (!first)
		for (first = last; all[first].parent;)
			first = all[first].parent;
	for (; path != first && count < NAMES_MAX; callers[count++] = path = all[path].parent) {
		size_t more = caller_width(paths, at, all[path].parent);

		if (used + more + (all[path].parent == first ? 0 : strlen(DOTS JOINT)) > width)
			break;
		used += more;
	}
	if (path != first) {
		used += strlen(DOTS JOINT);
		if (used + caller_width(paths, at, first) <= width)
			at = PUT(put_function(paths, at, first, CALLER_WIDTH), JOINT);
		at = stpcpy(at, used <= width ? DOTS JOINT : "");
	}
	while (count)
		at = PUT(put_function(paths, at, callers[--count], CALLER_WIDTH), JOINT);
	return put_function(paths, at, last, width);
}

/* Steps over at most *@width characters, and sets that to how many there were. */
static const char *skip_characters(const char *at, const char *end, size_t *width)
{
	size_t count = 0;

	for (; at < end; at++) {
		if (*at == '\033')
			at = memchr(at, 'm', end - at);
		else if (!continues_character(*at) && count++ == *width)
			return at;
		if (!at)
			break;
	}
	*width = count;
	return end;
}

size_t line_width(const char *line, const char *end)
{
	size_t width = SIZE_MAX;

	skip_characters(line, end, &width);
	return width;
}

char *clip_line(struct view *view, char *line, char *end, size_t width)
{
	if (line_width(line, end) <= width || width < strlen(DOTS))
		return end;
	width -= strlen(DOTS);
	return paint(view, PUT((char *)skip_characters(line, end, &width), DOTS), PLAIN);
}
