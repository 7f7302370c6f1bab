/* Finds the names that someone may have meant. */
#pragma once

#include <stddef.h>

#define SUGGESTIONS_MAX 3

struct suggestions {
	const char *wanted; /* a name or a glob */
	const char *names[SUGGESTIONS_MAX];
	unsigned distances[SUGGESTIONS_MAX];
	size_t count;
	char text[400];
};

static inline struct suggestions suggestions_for(const char *wanted)
{
	return (struct suggestions){ wanted };
}

/* @name must last as long as @suggestions. The order of offers does not change the result. */
void suggest_offer(struct suggestions *suggestions, const char *name);

/* "; did you mean a, b or c?", or "" if no name was near. The names are not made printable. */
const char *suggest_text(struct suggestions *suggestions);
