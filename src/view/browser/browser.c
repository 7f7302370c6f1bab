/* The browser's loop. It has one thread, which takes turns at reading the trace, working on keys
 * and drawing; none of those may go on for long. */
#include "src/view/browser/screen.h"

#include "src/view/browser/prune.h"
#include "support/now.h"
#include "support/printable.h"

#include <stdarg.h>
#include <stdio.h>

#define SLICE_NS 20000000   /* of work, between two looks at the keyboard */
#define REDRAW_NS 100000000 /* while the trace is read */
#define READING_SHARE 10    /* reading gets this many times as long as drawing takes */

void browser_say(struct browser *browser, const char *format, ...)
{
	va_list args;
	char *safe;

	va_start(args, format);
	vsnprintf(browser->message, sizeof(browser->message), format, args);
	va_end(args);
	safe = printable(browser->message);
	snprintf(browser->message, sizeof(browser->message), "%s", safe ? safe : "");
	free(safe);
}

struct screen *screen_open(struct browser *browser, const struct screen_type *type,
			   uint32_t subject)
{
	struct screen *screen = calloc(1, type->size);

	if (!view_got(&browser->view, screen && vec_push(&browser->screens, screen))) {
		free(screen);
		return NULL;
	}
	*screen = (struct screen){ type, browser, &browser->view, NO_ROW, .subject = subject };
	return screen;
}

void screen_close(struct browser *browser)
{
	struct screen *screen = browser->screens.items[--browser->screens.count];

	if (screen->type->free)
		screen->type->free(screen);
	vec_free(&screen->drawn);
	free(screen);
}

struct screen *screen_current(struct browser *browser)
{
	struct screen *screen = browser->screens.items[browser->screens.count - 1];

	if (screen->version != browser->version) {
		analysis_link(&browser->analysis);
		if (screen->type->refresh && !browser->view.failed)
			screen->type->refresh(screen);
		screen->version = browser->version;
	}
	return screen;
}

static struct pttrace *open_trace(const char *path, struct pttrace_options *options,
				  struct pttrace_error *error)
{
	options->seekable = options->empty_batches = true;
	return pttrace_open(path, options, error);
}

static void begin_reading(struct browser *browser, struct pttrace *trace,
			  struct pttrace_error *error)
{
	view_open(&browser->view, trace, &browser->options, &browser->capture.sink, error);
	analysis_open(&browser->analysis, &browser->view);
	browser->index = (struct event_index){ &browser->view };
	browser->is_reading = true;
	browser->prune_at = PATHS_MAX;
	browser->prunings = browser->offset = browser->percent = 0;
	browser->version++;
	screen_open(browser, &graph_screen, NO_SYMBOL);
}

static void close_trace(struct browser *browser)
{
	while (browser->screens.count)
		screen_close(browser);
	index_free(&browser->index);
	analysis_close(&browser->analysis);
	view_close(&browser->view);
	pttrace_close(browser->view.trace);
}

/* What came before damage in the recording can still be browsed. */
static void read_slice(struct browser *browser)
{
	uint64_t end = monotonic_now() + SLICE_NS;
	struct pttrace *trace = browser->view.trace;
	const struct pttrace_info *info;
	struct pttrace_error error;
	struct pttrace_batch batch;
	int result;

	browser->version++;
	if (browser->analysis.paths.all.count > browser->prune_at) {
		prune_paths(&browser->analysis);
		/* Open frames stay, and deep recursion can have more than the limit. */
		browser->prune_at = browser->analysis.paths.all.count + PATHS_MAX / 2;
		browser->prune_at = browser->prune_at > PATHS_MAX ? browser->prune_at : PATHS_MAX;
		browser->prunings++;
		return;
	}
	index_hand_back(&browser->index, browser->offset);
	while ((result = pttrace_next(trace, &batch, &error)) > 0) {
		analysis_add(&browser->analysis, &batch);
		index_add(&browser->index, &batch, browser->offset);
		browser->offset = pttrace_tell(trace);
		if (browser->view.failed || monotonic_now() >= end)
			break;
	}
	info = pttrace_info(trace);
	if (info->bytes_total && info->bytes_read * 100 / info->bytes_total > browser->percent)
		browser->percent = info->bytes_read * 100 / info->bytes_total;
	if (result > 0)
		return;
	analysis_link(&browser->analysis);
	info = pttrace_info(trace);
	browser->is_reading = false;
	if (result < 0)
		browser_say(browser, "%s", error.message);
	else if (info->warning_count)
		browser_say(browser, "%s", info->warnings[info->warning_count - 1]);
}

void browser_filter(struct browser *browser, const char *text)
{
	const struct screen_type *shown = screen_current(browser)->type;
	const struct browser_client *client = browser->client;
	struct pttrace_options wanted = browser->trace_options;
	struct pttrace *trace = NULL;
	struct pttrace_error error;

	if (!strcmp(browser->path, "-"))
		error_set(&error, PTTRACE_EINVAL,
			  "Standard input cannot be read again; save the recording to a file");
	else if (client->parse_filters(client->context, text, &wanted, &error) == 0)
		trace = open_trace(browser->path, &wanted, &error);
	if (!trace) {
		browser_say(browser, "%s", error.message);
		return;
	}
	close_trace(browser);
	browser->trace_options = wanted;
	begin_reading(browser, trace, browser->view.error);
	if (shown == &report_screen || shown == &summary_screen)
		screen_open(browser, shown, NO_SYMBOL);
}

/* False if there is more to do. */
static bool work_and_draw(struct browser *browser)
{
	struct screen *screen;
	bool is_done;

	browser->index.deadline = monotonic_now() + SLICE_NS;
	is_done = keys_work(browser);
	if (browser->view.failed || browser->must_quit)
		return false;
	browser->index.deadline = monotonic_now() + SLICE_NS;
	if (!draw(browser) || !is_done || browser->view.failed)
		return false;
	screen = screen_current(browser);
	return !screen->type->catch_up || !screen->type->catch_up(screen);
}

static void run(struct browser *browser)
{
	while (!browser->view.failed && !browser->must_quit) {
		uint64_t start = monotonic_now(), redraw;
		bool is_idle = work_and_draw(browser);
		int key = terminal_key(is_idle && !browser->is_reading);

		redraw = monotonic_now();
		redraw += (redraw - start) * READING_SHARE + REDRAW_NS;
		while (key == KEY_NONE && is_idle && browser->is_reading && !browser->view.failed &&
		       !browser->must_quit && monotonic_now() < redraw) {
			read_slice(browser);
			key = terminal_key(false);
		}
		for (; key != KEY_NONE && !browser->must_quit; key = terminal_key(false))
			keys_add(browser, key);
	}
}

int browser_run(const char *path, const struct view_options *options,
		const struct browser_client *client, struct pttrace_error *error)
{
	struct browser browser = { .path = path,
				   .options = *options,
				   .trace_options = *options->trace,
				   .client = client,
				   .key = KEY_NONE };
	struct pttrace *trace;

	if (terminal_open(options->color, error) < 0)
		return -1;
	terminal_line(0, " Opening the recording...", 0, LINE_BAR);
	terminal_show();
	trace = open_trace(path, &browser.trace_options, error);
	if (!trace) {
		terminal_close();
		return -1;
	}
	capture_init(&browser.capture);
	browser.options.trace = &browser.trace_options;
	begin_reading(&browser, trace, error);
	run(&browser);
	terminal_close();
	for (size_t i = 0; i < browser.commands.count; i++) {
		client->take_command(client->context, browser.commands.items[i]);
		free(browser.commands.items[i]);
	}
	close_trace(&browser);
	vec_free(&browser.commands);
	vec_free(&browser.screens);
	vec_free(&browser.typed);
	vec_free(&browser.search.matches);
	vec_free(&browser.capture.text);
	return browser.view.failed ? -1 : 0;
}
