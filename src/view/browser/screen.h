/* What the parts of the browser share. A screen is a list of rows with a cursor. It need not know
 * how many rows it has, only which come before and after a given one. */
#pragma once

#include "src/view/browser/browser.h"
#include "src/view/browser/event_index.h"
#include "src/view/browser/terminal.h"
#include "src/view/capture.h"

/* A path, a position or an index, depending on the screen. */
typedef uint64_t row_id;

#define NO_ROW UINT64_MAX /* before the first row, and after the last */
#define NO_SYMBOL UINT32_MAX

struct browser;
struct screen;

/* Members from put_titles on may be NULL. Text is composed at view->at, and not committed. */
struct screen_type {
	size_t size; /* of the struct that begins with a struct screen */

	/* Moves @row by @direction, 1 or -1. With @into_folded, it visits hidden rows too. */
	enum progress (*step)(struct screen *screen, row_id *row, int direction, bool into_folded);
	/* These two return NULL if the row is not decoded yet. */
	char *(*put_row)(struct screen *screen, char *at, row_id row);
	char *(*put_command)(struct screen *screen, char *at);
	char *(*put_title)(struct screen *screen, char *at);
	const char *hints;

	char *(*put_titles)(struct screen *screen, char *at); /* of the columns */
	char *(*put_status)(struct screen *screen, char *at); /* about the cursor's row */
	uint32_t (*symbol)(struct screen *screen, row_id row);
	/* Finds the leave event of the call that the cursor's row stands for. */
	bool (*find_call)(struct screen *screen, struct event_id *id);
	/* NOT_FOUND for a key that it has no use for. */
	enum progress (*take_key)(struct screen *screen, int key);
	/* Unfolds the rows that hide the cursor. */
	void (*reveal)(struct screen *screen);
	/* Called before its first use, and when the analysis or the terminal's size has changed. */
	void (*refresh)(struct screen *screen);
	/* Does a piece of work that can wait until the rows are drawn. False if there is none. */
	bool (*catch_up)(struct screen *screen);
	void (*free)(struct screen *screen);
};

struct screen {
	const struct screen_type *type;
	struct browser *browser;
	struct view *view;
	row_id cursor;
	int line;          /* of the cursor, counted from the first that shows a row */
	VEC(row_id) drawn; /* by line */
	size_t skip;       /* characters scrolled off to the left */
	uint32_t subject;  /* the symbol that the screen is about, or NO_SYMBOL */
	uint64_t version;  /* the browser's, at the last refresh */
	bool is_waiting;   /* it has no rows until the first pass is over */
};

struct search {
	char text[256];
	VEC(uint8_t) matches; /* by symbol */
	int direction;        /* 0 unless one is under way */
	row_id row;
	bool has_wrapped;
};

/* A line of text that the user is typing. */
struct prompt {
	const char *label; /* NULL when there is none */
	char text[1024];
	void (*accept)(struct browser *browser, const char *text);
};

struct browser {
	const char *path;
	struct view view;
	struct view_options options;
	struct pttrace_options trace_options;
	const struct browser_client *client;
	struct capture capture;

	struct analysis analysis;
	struct event_index index;
	bool is_reading;
	uint64_t offset; /* where the first pass has got to */
	unsigned percent;
	uint64_t version;
	uint64_t prunings; /* each gives the paths new indexes */
	size_t prune_at;

	VEC(struct screen *) screens; /* the last one is shown */
	int key;                      /* one whose work is not finished, or KEY_NONE */
	int moves;      /* rows that the cursor has still to go; upwards if negative */
	VEC(int) typed; /* keys that wait for those */
	struct search search;
	struct prompt prompt;
	char message[1024];
	VEC(char *) commands;
	bool must_quit;
};

extern const struct screen_type graph_screen, callers_screen, report_screen, calls_screen,
	function_screen, threads_screen, summary_screen, help_screen;

/* browser.c */

/* Shows a new screen. NULL if memory ran out. */
struct screen *screen_open(struct browser *browser, const struct screen_type *type,
			   uint32_t subject);
void screen_close(struct browser *browser);

/* The screen that is shown, brought up to date. */
struct screen *screen_current(struct browser *browser);

void browser_say(struct browser *browser, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Reads the trace again with these filters, or says what is wrong with them. */
void browser_filter(struct browser *browser, const char *text);

/* keys.c */

/* Goes on with the keys that were typed. False if some work is left at the deadline. */
bool keys_work(struct browser *browser);
void keys_add(struct browser *browser, int key);

/* Keeps the thread with this id alone, or with NULL all of them. */
void choose_thread(struct browser *browser, const char *tid);

/* search.c */

void search_begin(struct browser *browser, int direction);
void search_for(struct browser *browser, const char *text);
enum progress search_work(struct browser *browser);

/* draw.c */

/* False if some rows were not decoded by the deadline. */
bool draw(struct browser *browser);
int rows_shown(void);

/* The indentation of a row, which moves left as the cursor goes deep, and its folding sign. */
char *put_branch(char *at, uint32_t depth, uint32_t cursor_depth, bool can_fold, bool is_open);

/* The step of a screen whose rows are numbered from 0. */
enum progress step_in_list(row_id *row, int direction, size_t count);

/* calls_screen.c */

/* Shows the call or other event in order of time. */
void open_calls(struct browser *browser, struct event_id id);
