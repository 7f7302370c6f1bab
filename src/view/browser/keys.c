/* The keys that all screens share. */
#include "src/view/browser/screen.h"

#include "src/view/command.h"
#include "src/view/text.h"

#define SIDEWAYS_STEP 16

static void ask(struct browser *browser, const char *label, const char *text,
		void (*accept)(struct browser *browser, const char *text))
{
	browser->prompt = (struct prompt){ label, .accept = accept };
	if (strlen(text) < sizeof(browser->prompt.text))
		stpcpy(browser->prompt.text, text);
}

static void edit_prompt(struct browser *browser, int key)
{
	struct prompt *prompt = &browser->prompt;
	size_t size = strlen(prompt->text);

	if (key == KEY_CONFIRM || key == KEY_ESCAPE) {
		prompt->label = NULL;
		if (key == KEY_CONFIRM)
			prompt->accept(browser, prompt->text);
	} else if (key == KEY_CONTROL_U) {
		*prompt->text = '\0';
	} else if (key == KEY_ERASE) {
		/* A whole UTF-8 character. */
		while (size && (prompt->text[--size] & 0xc0) == 0x80)
			;
		prompt->text[size] = '\0';
	} else if (key >= ' ' && key < KEY_ARROW_UP && size + 1 < sizeof(prompt->text)) {
		memcpy(prompt->text + size, (char[]){ (char)key, '\0' }, 2);
	}
}

/* Takes the filters from view->at to @end. They are copied, as applying them reuses the buffer. */
static void apply_filters(struct browser *browser, char *end)
{
	char *text = strndup(browser->view.at, end - browser->view.at);

	if (view_got(&browser->view, text))
		browser_filter(browser, text);
	free(text);
}

void choose_thread(struct browser *browser, const char *tid)
{
	struct pttrace_options trace = browser->trace_options;

	trace.tids = tid;
	apply_filters(browser, put_filters(&browser->view, browser->view.at, &trace));
}

static void filter_function(struct browser *browser, const char *option, uint32_t symbol)
{
	struct view *view = &browser->view;
	char *at = stpcpy(put_filters(view, view->at, &browser->trace_options), option);

	apply_filters(browser,
		      put_shell_word(view, at, view->symbols.items[symbol]->function.name));
}

static void edit_filters(struct browser *browser)
{
	struct view *view = &browser->view;

	stpcpy(put_filters(view, view->at, &browser->trace_options), " ");
	ask(browser, "Filters (-F -N -H -D -t -r --all ...): ", view->at + 1, browser_filter);
}

/* Brings a screen of which there is only one back to the top, as it was left. */
static void switch_to(struct browser *browser, const struct screen_type *type)
{
	struct screen **screens = browser->screens.items;
	size_t last = browser->screens.count - 1;

	for (size_t i = 0; i <= last; i++) {
		struct screen *screen = screens[i];

		if (screen->type == type) {
			memmove(screens + i, screens + i + 1, (last - i) * sizeof(*screens));
			screens[last] = screen;
			return;
		}
	}
	screen_open(browser, type, NO_SYMBOL);
}

static enum progress keep_command(struct browser *browser, struct screen *screen)
{
	struct view *view = &browser->view;
	char *end = screen->type->put_command(screen, view->at), *command;

	if (!end)
		return NOT_YET;
	command = strndup(view->at, end - view->at);
	if (view_got(view, command && vec_push(&browser->commands, command)))
		browser_say(browser, "%s", command);
	else
		free(command);
	return DONE;
}

static void show_call(struct browser *browser, struct screen *screen)
{
	struct event_id id;

	if (screen->cursor != NO_ROW && screen->type->find_call &&
	    screen->type->find_call(screen, &id))
		open_calls(browser, id);
	else
		browser_say(browser, "There is no finished call to show for this line");
}

static void take_function_key(struct browser *browser, struct screen *screen, int key)
{
	uint32_t symbol = screen->cursor != NO_ROW && screen->type->symbol
				  ? screen->type->symbol(screen, screen->cursor)
				  : NO_SYMBOL;

	if (symbol == NO_SYMBOL)
		browser_say(browser, "Move to a function first");
	else if (key == 'g' || key == 'd' || key == 'r')
		screen_open(browser,
			    key == 'g'   ? &callers_screen
			    : key == 'd' ? &function_screen
					 : &report_screen,
			    symbol);
	else
		filter_function(browser, key == 'F' ? " -F" : key == 'H' ? " -H" : " -N", symbol);
}

static enum progress go_to_edge(struct screen *screen, int direction)
{
	row_id row = NO_ROW;
	enum progress progress = screen->type->step(screen, &row, direction, false);

	if (progress == DONE) {
		screen->cursor = row;
		screen->line = direction > 0 ? 0 : rows_shown() - 1;
	}
	return progress;
}

static enum progress take_movement_key(struct browser *browser, struct screen *screen, int key)
{
	switch (key) {
	case 'j':
	case KEY_ARROW_DOWN:
		browser->moves = 1;
		return DONE;
	case 'k':
	case KEY_ARROW_UP:
		browser->moves = -1;
		return DONE;
	case ' ':
	case KEY_PAGE_DOWN:
		browser->moves = rows_shown();
		return DONE;
	case KEY_PAGE_UP:
		browser->moves = -rows_shown();
		return DONE;
	case KEY_FIRST:
	case KEY_LAST:
		return go_to_edge(screen, key == KEY_FIRST ? 1 : -1);
	case '[':
		screen->skip -= screen->skip ? SIDEWAYS_STEP : 0;
		return DONE;
	case ']':
		screen->skip += SIDEWAYS_STEP;
		return DONE;
	case '>':
	case 'N':
		search_begin(browser, 1);
		return DONE;
	case '<':
	case 'P':
		search_begin(browser, -1);
		return DONE;
	default:
		return NOT_FOUND;
	}
}

static enum progress take_shared_key(struct browser *browser, struct screen *screen, int key)
{
	static const struct {
		int key;
		const struct screen_type *type;
	} screens[] = {
		{ 'G', &graph_screen },   { 'R', &report_screen }, { 'I', &summary_screen },
		{ 't', &threads_screen }, { 'h', &help_screen },   { '?', &help_screen },
	};

	for (size_t i = 0; i < COUNT_OF(screens); i++)
		if (screens[i].key == key)
			switch_to(browser, screens[i].type);
	if (key == 'y')
		return keep_command(browser, screen);
	if (key == 'q')
		browser->must_quit = true;
	else if (key == '/')
		ask(browser, "Search: ", "", search_for);
	else if (key == 'f')
		edit_filters(browser);
	else if (key == 'T')
		show_call(browser, screen);
	else if (key > 0 && key < KEY_ERASE && strchr("gdrFHX", key))
		take_function_key(browser, screen, key);
	else if ((key == KEY_ESCAPE || key == KEY_ERASE || key == KEY_ARROW_LEFT) &&
		 browser->screens.count > 1)
		screen_close(browser);
	return DONE;
}

/* A jump to a row that is in sight does not scroll. */
static enum progress take_screen_key(struct screen *screen, int key)
{
	const struct browser *browser = screen->browser;
	uint64_t version = browser->version;
	row_id before = screen->cursor;
	enum progress progress = screen->type->take_key(screen, key);

	/* A change of filters has freed the screen. */
	if (browser->version != version)
		return progress;
	for (size_t line = 0; screen->cursor != before && line < screen->drawn.count; line++)
		if (screen->drawn.items[line] == screen->cursor)
			screen->line = (int)line;
	return progress;
}

static enum progress take_key(struct browser *browser, int key)
{
	struct screen *screen = screen_current(browser);
	enum progress progress = NOT_FOUND;

	if (browser->prompt.label) {
		edit_prompt(browser, key);
		return DONE;
	}
	if (screen->cursor == NO_ROW && go_to_edge(screen, 1) == NOT_YET)
		return NOT_YET;
	if (screen->cursor != NO_ROW && screen->type->take_key)
		progress = take_screen_key(screen, key);
	if (progress == NOT_FOUND && screen->cursor != NO_ROW)
		progress = take_movement_key(browser, screen, key);
	return progress == NOT_FOUND ? take_shared_key(browser, screen, key) : progress;
}

static enum progress move_cursor(struct browser *browser)
{
	struct screen *screen = screen_current(browser);
	int direction = browser->moves > 0 ? 1 : -1;

	for (; browser->moves; browser->moves -= direction) {
		row_id row = screen->cursor;
		enum progress progress = screen->type->step(screen, &row, direction, false);

		if (progress == NOT_YET)
			return NOT_YET;
		if (progress == NOT_FOUND)
			break;
		screen->cursor = row;
		screen->line += direction;
	}
	browser->moves = 0;
	return DONE;
}

bool keys_work(struct browser *browser)
{
	while (!browser->view.failed && !browser->must_quit) {
		if (browser->key != KEY_NONE && take_key(browser, browser->key) == NOT_YET)
			return false;
		browser->key = KEY_NONE;
		if (browser->view.failed || (browser->moves && move_cursor(browser) == NOT_YET) ||
		    (browser->search.direction && search_work(browser) == NOT_YET))
			return false;
		if (!browser->typed.count)
			break;
		browser->key = *browser->typed.items;
		memmove(browser->typed.items, browser->typed.items + 1,
			--browser->typed.count * sizeof(int));
		*browser->message = '\0';
	}
	return true;
}

/* Keys wait their turn behind unfinished work, except those that end it. */
void keys_add(struct browser *browser, int key)
{
	bool is_busy = browser->key != KEY_NONE || browser->moves || browser->search.direction;

	if (key == KEY_RESIZED) {
		browser->version++;
	} else if (key == KEY_HANGUP || (is_busy && key == 'q' && !browser->typed.count)) {
		browser->must_quit = true;
	} else if (is_busy && key == KEY_ESCAPE) {
		browser->key = KEY_NONE;
		browser->moves = browser->search.direction = 0;
		browser->typed.count = 0;
		browser_say(browser, "Stopped");
	} else {
		view_got(&browser->view, vec_push(&browser->typed, key));
	}
}
