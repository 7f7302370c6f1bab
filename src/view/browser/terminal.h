/* The screen and the keyboard. Only this part knows ncurses. */
#pragma once

#include <pttrace/pttrace.h>

/* Keys other than characters. */
enum {
	KEY_NONE = -1,
	KEY_CONTROL_U = 21,
	KEY_CONFIRM = '\n',
	KEY_ESCAPE = 27,
	KEY_ERASE = 127,
	KEY_ARROW_UP = 0x1000,
	KEY_ARROW_DOWN,
	KEY_ARROW_LEFT,
	KEY_ARROW_RIGHT,
	KEY_PAGE_UP,
	KEY_PAGE_DOWN,
	KEY_FIRST,
	KEY_LAST,
	KEY_RESIZED,
	KEY_HANGUP, /* the terminal is gone, or a signal asks to end */
};

enum line_style {
	LINE_NORMAL,
	LINE_SELECTED,
	LINE_BAR,
};

/* There is one terminal, so these keep their state to themselves. Returns 0 or -1. */
int terminal_open(bool color, struct pttrace_error *error);
void terminal_close(void);

int terminal_rows(void);
int terminal_columns(void);

/* Fills a row with @text, without its first @skip characters. The text has no control characters
 * other than the colours of text.h. */
void terminal_line(int row, const char *text, size_t skip, enum line_style style);
void terminal_show(void);

/* Gives KEY_NONE if there is none and @wait is false. */
int terminal_key(bool wait);
