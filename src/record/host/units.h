/* Time and sizes. */
#pragma once

#include <stdint.h>

#define SIZE_TEXT 16

/* Writes a size such as "1.5 MiB" into @text, and returns that. */
const char *size_text(char text[SIZE_TEXT], uint64_t bytes);

/* The processor's time stamp counter. */
uint64_t tsc_now(void);
