/* Runs views, and reads their output with parsers that are not ours. */
#pragma once

#include "tests/lib/harness.h"

#include <jansson.h>

/* Runs pttrace, which must succeed, and returns its output. */
#define view(...) run_ok("%s %s", PTTRACE, text(__VA_ARGS__))
#define try_view(...) run("%s %s", PTTRACE, text(__VA_ARGS__))

#define EVERY_VIEW                                                                                 \
	"tree", "events", "graph", "report", "slowest", "export --format folded",                  \
		"export --format chrome", "export --format html", "tree --fold", "tree --last 9"

/* The result lasts until the next call. */
json_t *parse_json(const char *document);

/* The first object in @array whose member @key is the string @value; fails the test if none is. */
json_t *find_object(json_t *array, const char *key, const char *value);

/* The rows of `report --format json`, with more options. They last until the next parse. */
json_t *report_rows(const char *options);

int64_t integer_in(json_t *object, const char *key);
const char *string_in(json_t *object, const char *key);

/* The Perfetto export, as protoc prints it, on one line. */
const char *perfetto_text(const char *options);

/* Opens the HTML export in Chromium, runs @script there, and returns what that passed to say(). */
const char *in_browser(const char *options, const char *script);
