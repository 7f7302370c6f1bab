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

/* One function in a chain, with its calls of itself. */
struct link {
	uint32_t outermost; /* a path */
	uint32_t depth;
};

static struct link link_at(const struct path *all, uint32_t path, uint32_t first)
{
	struct link link = { path, 1 };

	for (;
	     link.outermost != first && all[all[link.outermost].parent].symbol == all[path].symbol;
	     link.depth++)
		link.outermost = all[link.outermost].parent;
	return link;
}

static char *put_link(const struct paths *paths, char *at, struct link link, size_t width)
{
	struct view *view = paths->view;
	const struct symbol *symbol = view->symbols.items[paths->all.items[link.outermost].symbol];

	at = put_short_name(view, at, symbol->function.name, width);
	return link.depth > 1 ? PUT(put_number(PUT(at, " ("), link.depth), " deep)") : at;
}

static size_t caller_width(const struct paths *paths, char *at, struct link link)
{
	return put_link(paths, at, link, CALLER_WIDTH) - at + strlen(JOINT);
}

char *put_chain(const struct paths *paths, char *at, uint32_t first, uint32_t last, size_t width)
{
	const struct path *all = paths->all.items;
	struct link links[NAMES_MAX]; /* innermost first */
	size_t used, count = 1;

	if (!first)
		for (first = last; all[first].parent;)
			first = all[first].parent;
	*links = link_at(all, last, first);
	used = put_link(paths, at, *links, width) - at;
	while (links[count - 1].outermost != first && count < NAMES_MAX) {
		struct link caller = link_at(all, all[links[count - 1].outermost].parent, first);
		size_t more = caller_width(paths, at, caller);

		if (used + more + (caller.outermost == first ? 0 : strlen(DOTS JOINT)) > width)
			break;
		used += more;
		links[count++] = caller;
	}
	if (links[count - 1].outermost != first) {
		struct link top = { first, 1 };

		used += strlen(DOTS JOINT);
		if (used + caller_width(paths, at, top) <= width)
			at = PUT(put_link(paths, at, top, CALLER_WIDTH), JOINT);
		at = stpcpy(at, used <= width ? DOTS JOINT : "");
	}
	while (--count)
		at = PUT(put_link(paths, at, links[count], CALLER_WIDTH), JOINT);
	return put_link(paths, at, *links, width);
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
