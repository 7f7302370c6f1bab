#include "src/view/browser/terminal.h"

#include "support/error.h"
#include "support/lazy.h"
#include "support/vec.h"

#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#define ESCAPE_DELAY_MS 25

static struct lazy_library ncurses = { "libncursesw.so.6", "draw the browser" };
#define NCURSES(function) LAZY(&ncurses, function)

static SCREEN *screen;
static WINDOW *window;
static FILE *keyboard;
static bool uses_color;
static volatile sig_atomic_t must_end;

static void on_signal(int number)
{
	(void)number;
	must_end = true;
}

/* Not before keys are read: until then ncurses ends the program, which may be waiting for input. */
static void catch_signals(void)
{
	const struct sigaction action = { .sa_handler = on_signal };
	static bool is_done;

	if (is_done)
		return;
	is_done = true;
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGHUP, &action, NULL);
}

int terminal_open(bool color, struct pttrace_error *error)
{
	const char *type = getenv("TERM");

	if (lazy_load(&ncurses, error) < 0)
		return -1;
	/* Not standard input, which may be the recording. */
	keyboard = isatty(STDOUT_FILENO) ? fopen(ttyname(STDOUT_FILENO), "re") : NULL;
	if (!keyboard && isatty(STDOUT_FILENO))
		keyboard = fopen("/dev/tty", "re");
	if (!keyboard)
		return error_set(error, PTTRACE_EUNAVAILABLE,
				 "the browser needs a terminal; `pttrace summary` prints text");
	setlocale(LC_CTYPE, "");
	if (type && strcmp(type, "dumb") != 0)
		screen = NCURSES(newterm)(NULL, stdout, keyboard);
	window = screen ? NCURSES(newwin)(0, 0, 0, 0) : NULL;
	if (!window) {
		fclose(keyboard);
		return error_set(error, PTTRACE_EUNAVAILABLE,
				 "cannot draw on a terminal of type '%s'; try TERM=xterm",
				 type ? type : "");
	}
	NCURSES(cbreak)();
	NCURSES(noecho)();
	NCURSES(keypad)(window, true);
	NCURSES(curs_set)(0);
	NCURSES(set_escdelay)(ESCAPE_DELAY_MS);
	uses_color = color && NCURSES(has_colors)() && NCURSES(start_color)() == OK &&
		     NCURSES(use_default_colors)() == OK;
	for (short i = COLOR_RED; uses_color && i <= COLOR_WHITE; i++)
		NCURSES(init_pair)(i, i, -1);
	return 0;
}

void terminal_close(void)
{
	NCURSES(delwin)(window);
	NCURSES(endwin)();
	NCURSES(delscreen)(screen);
	fclose(keyboard);
}

int terminal_rows(void)
{
	return NCURSES(getmaxy)(window);
}

int terminal_columns(void)
{
	return NCURSES(getmaxx)(window);
}

/* @code is the number in an escape sequence such as ESC [ 31 m. */
static int with_code(int attributes, long code)
{
	if (code == 1 || code == 2)
		return attributes | (int)(code == 1 ? A_BOLD : A_DIM);
	if (code > 30 && code < 38 && uses_color)
		return (attributes & ~(int)A_COLOR) | NCURSES(COLOR_PAIR)(code - 30);
	return code ? attributes : 0;
}

/* Steps over one character. One that this locale cannot show becomes a question mark. */
static wchar_t take_character(const char **text)
{
	wchar_t character;
	size_t size = mbrtowc(&character, *text, MB_CUR_MAX, &(mbstate_t){ 0 });

	if (size <= MB_CUR_MAX && wcwidth(character) >= 0) {
		*text += size;
		return character;
	}
	while ((*++*text & 0xc0) == 0x80)
		;
	return L'?';
}

void terminal_line(int row, const char *text, size_t skip, enum line_style style)
{
	int base = style == LINE_NORMAL ? 0 : A_REVERSE, attributes = 0;
	int room = terminal_columns();

	NCURSES(wmove)(window, row, 0);
	while (*text && room > 0) {
		wchar_t character;

		if (*text == '\033' && text[1]) {
			char *end;

			attributes = with_code(attributes, strtol(text + 2, &end, 10));
			text = end + (*end != '\0');
			continue;
		}
		character = take_character(&text);
		if (skip) {
			skip--;
			continue;
		}
		if (wcwidth(character) > room)
			break;
		NCURSES(wattrset)(window, base ? base | (attributes & (int)A_BOLD) : attributes);
		NCURSES(waddnwstr)(window, &character, 1);
		room -= wcwidth(character);
	}
	NCURSES(wattrset)(window, base);
	while (room-- > 0)
		NCURSES(waddch)(window, ' ');
}

void terminal_show(void)
{
	NCURSES(wrefresh)(window);
}

static bool has_hung_up(void)
{
	struct pollfd state = { fileno(keyboard), POLLIN };

	return must_end || (poll(&state, 1, 0) > 0 && state.revents & (POLLHUP | POLLERR));
}

int terminal_key(bool wait)
{
	static const int keys[][2] = {
		{ KEY_UP, KEY_ARROW_UP },     { KEY_DOWN, KEY_ARROW_DOWN },
		{ KEY_LEFT, KEY_ARROW_LEFT }, { KEY_RIGHT, KEY_ARROW_RIGHT },
		{ KEY_PPAGE, KEY_PAGE_UP },   { KEY_NPAGE, KEY_PAGE_DOWN },
		{ KEY_HOME, KEY_FIRST },      { KEY_END, KEY_LAST },
		{ KEY_ENTER, KEY_CONFIRM },   { '\r', KEY_CONFIRM },
		{ KEY_BACKSPACE, KEY_ERASE }, { '\b', KEY_ERASE },
		{ KEY_RESIZE, KEY_RESIZED },
	};
	int key = ERR;

	catch_signals();
	NCURSES(wtimeout)(window, wait ? -1 : 0);
	if (!must_end)
		key = NCURSES(wgetch)(window);
	if (key == ERR)
		return has_hung_up() ? KEY_HANGUP : KEY_NONE;
	for (size_t i = 0; i < COUNT_OF(keys); i++)
		if (keys[i][0] == key)
			return keys[i][1];
	return key <= UCHAR_MAX ? key : KEY_NONE;
}
