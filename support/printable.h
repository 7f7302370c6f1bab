/* Names come from traced programs, and must stay text wherever they are shown. */
#pragma once

/* Each returns a copy to free(), or NULL if memory ran out. */

/* For terminals and lines of text: invalid UTF-8 and control characters become \xNN. */
char *printable(const char *name);

/* For formats that can quote control characters: only invalid UTF-8 becomes \xNN. */
char *valid_utf8(const char *name);
