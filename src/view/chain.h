/* A call path as one line of a given width: "main > ... > parse > lookup". */
#pragma once

#include "src/view/paths.h"

/* A name of at most @width bytes. A longer one keeps its end, which tells functions apart. */
char *put_short_name(struct view *view, char *at, const char *name, size_t width);

/* The functions from @first down to its descendant @last. The last ones are kept, then the first.
 * A @first of 0 stands for the outermost caller. */
char *put_chain(const struct paths *paths, char *at, uint32_t first, uint32_t last, size_t width);

/* Cuts the text from @line to @end down to @width characters. Colours take no room. */
char *clip_line(struct view *view, char *line, char *end, size_t width);

/* The characters from @line to @end, without colours. */
size_t line_width(const char *line, const char *end);
