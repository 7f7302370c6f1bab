/* Finds the next row whose function's name has some text in it, in folded rows too. */
#include "src/view/browser/screen.h"

#include <stdio.h>

#define ROWS_BETWEEN_CLOCKS 1024

/* Returns whether any function of this pass matches. */
static bool match_symbols(struct browser *browser)
{
	struct search *search = &browser->search;
	struct view *view = &browser->view;
	bool any = false;

	if (!view_got(view, vec_extend(&search->matches, view->symbols.count)))
		return false;
	for (size_t i = 0; i < view->symbols.count; i++) {
		search->matches.items[i] =
			strcasestr(view->symbols.items[i]->function.name, search->text) != NULL;
		any |= search->matches.items[i];
	}
	return any;
}

static enum progress give_up(struct browser *browser)
{
	browser->search.direction = 0;
	browser_say(browser, "No function here has '%s' in its name", browser->search.text);
	return DONE;
}

void search_begin(struct browser *browser, int direction)
{
	struct screen *screen = screen_current(browser);
	struct search *search = &browser->search;

	search->row = screen->cursor;
	search->has_wrapped = false;
	if (!*search->text)
		browser_say(browser, "Type / to search");
	else if (screen->type->symbol && match_symbols(browser))
		search->direction = direction;
	else
		give_up(browser);
}

void search_for(struct browser *browser, const char *text)
{
	if (*text)
		snprintf(browser->search.text, sizeof(browser->search.text), "%s", text);
	search_begin(browser, 1);
}

static enum progress arrive(struct browser *browser, struct screen *screen)
{
	screen->cursor = browser->search.row;
	screen->line = rows_shown() / 2;
	if (screen->type->reveal)
		screen->type->reveal(screen);
	if (browser->search.has_wrapped)
		browser_say(browser, "The search went on from the %s",
			    browser->search.direction > 0 ? "top" : "bottom");
	browser->search.direction = 0;
	return DONE;
}

enum progress search_work(struct browser *browser)
{
	struct screen *screen = screen_current(browser);
	struct search *search = &browser->search;

	for (size_t rows = 1; rows % ROWS_BETWEEN_CLOCKS || !index_is_late(&browser->index);
	     rows++) {
		enum progress progress =
			screen->type->step(screen, &search->row, search->direction, true);
		uint32_t symbol;

		if (progress == NOT_YET)
			break;
		if (progress == NOT_FOUND && search->has_wrapped)
			return give_up(browser);
		if (progress == NOT_FOUND) {
			search->has_wrapped = true;
			search->row = NO_ROW;
			continue;
		}
		symbol = screen->type->symbol(screen, search->row);
		if (symbol < search->matches.count && search->matches.items[symbol])
			return arrive(browser, screen);
		if (search->row == screen->cursor)
			return give_up(browser);
	}
	return NOT_YET;
}
