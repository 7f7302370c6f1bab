#include "support/suggest.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define WORD_MAX 64
#define LENGTH_DISTANCE_MAX 1000
#define FAR UINT_MAX

/* The fewest insertions, deletions, changes and swaps that turn @word into a part of @name. */
static unsigned edits_to_part(const char *word, size_t length, const char *name)
{
	unsigned rows[3][WORD_MAX + 1], best = length;

	for (size_t i = 0; i <= length; i++)
		rows[0][i] = i;
	for (size_t j = 1; name[j - 1]; j++) {
		unsigned *row = rows[j % 3], *above = rows[(j + 2) % 3];
		int letter = tolower((unsigned char)name[j - 1]);

		row[0] = 0;
		for (size_t i = 1; i <= length; i++) {
			row[i] = MIN(MIN(row[i - 1], above[i]) + 1,
				     above[i - 1] + (word[i - 1] != (char)letter));
			if (i > 1 && j > 1 && word[i - 2] == (char)letter &&
			    word[i - 1] == name[j - 2])
				row[i] = MIN(row[i], rows[(j + 1) % 3][i - 2] + 1);
		}
		best = MIN(best, row[length]);
	}
	return best;
}

/* Fewer edits come first, then a more similar length. */
static unsigned distance(const char *wanted, const char *name)
{
	char word[WORD_MAX];
	size_t length = 0, name_length = strlen(name);

	for (; *wanted && length < WORD_MAX; wanted++)
		if (*wanted != '*' && *wanted != '?')
			word[length++] = (char)tolower((unsigned char)*wanted);

	unsigned edits = edits_to_part(word, length, name);
	size_t unlike = name_length > length ? name_length - length : length - name_length;

	/* Nearly any long name has a part that is a few edits from a short word. */
	if (!length || edits > (unlike <= 2 ? (length + 1) / 3 : length / 6))
		return FAR;
	return edits * LENGTH_DISTANCE_MAX + MIN(unlike, LENGTH_DISTANCE_MAX - 1);
}

void suggest_offer(struct suggestions *suggestions, const char *name)
{
	unsigned score = distance(suggestions->wanted, name);
	size_t at = 0;

	if (score == FAR)
		return;
	for (; at < suggestions->count && suggestions->distances[at] <= score; at++) {
		int order = strcmp(name, suggestions->names[at]);

		if (order == 0)
			return;
		if (order < 0 && suggestions->distances[at] == score)
			break;
	}
	if (at == SUGGESTIONS_MAX)
		return;
	if (suggestions->count < SUGGESTIONS_MAX)
		suggestions->count++;
	for (size_t i = suggestions->count - 1; i > at; i--) {
		suggestions->names[i] = suggestions->names[i - 1];
		suggestions->distances[i] = suggestions->distances[i - 1];
	}
	suggestions->names[at] = name;
	suggestions->distances[at] = score;
}

const char *suggest_text(struct suggestions *suggestions)
{
	size_t used = 0;

	suggestions->text[0] = 0;
	for (size_t i = 0; i < suggestions->count; i++) {
		const char *last = i + 1 == suggestions->count ? "?" : "";
		const char *before = i == 0 ? "; did you mean " : *last ? " or " : ", ";

		used += snprintf(suggestions->text + used, sizeof(suggestions->text) - used,
				 "%s%.120s%s", before, suggestions->names[i], last);
	}
	return suggestions->text;
}
