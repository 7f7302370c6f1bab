#include "tests/docs/shown.h"

#include "tests/lib/harness.h"

#include <regex.h>
#include <string.h>

#define VARYING "[0-9]+(\\.[0-9]+)? ?((ns|us|ms|s|B|[kKMG]i?B)\\b|%)|[0-9]+\\.[0-9]{6,}|0x[0-9a-f]+"
#define ID "\\b424[2-9]\\b"

static bool starts_with_match(const char *pattern, const char *line, const char *at, size_t *length)
{
	regmatch_t match = { at - line, strlen(line) };
	regex_t compiled;
	bool found;

	require(!regcomp(&compiled, pattern, REG_EXTENDED));
	found = !regexec(&compiled, line, 1, &match, REG_STARTEND) && match.rm_so == at - line;
	regfree(&compiled);
	*length = match.rm_eo - match.rm_so;
	return found;
}

static const char *pattern_of(const char *line)
{
	const char *pattern = "^ *";
	size_t length;

	for (const char *at = line; *at; at += length) {
		bool is_digit = *at >= '0' && *at <= '9';

		if (is_digit && starts_with_match(VARYING, line, at, &length)) {
			pattern = text("%s *(%s)", pattern, VARYING);
		} else if (is_digit && starts_with_match(ID, line, at, &length)) {
			pattern = text("%s *[0-9]+", pattern);
		} else if (*at == ' ') {
			length = strspn(at, " ");
			/* The indentation after a tree's bar is its depth. */
			pattern = at > line && at[-1] == '|' ? text("%s {%zu}", pattern, length)
							     : text("%s *", pattern);
		} else {
			length = 1;
			pattern = text(strchr("\\^$.[|()*+?{", *at) ? "%s\\%c" : "%s%c", pattern,
				       *at);
		}
	}
	return text("%s *$", pattern);
}

static const char *first_line(const char *lines)
{
	return text("%.*s", (int)strcspn(lines, "\n"), lines);
}

static const char *next_line(const char *lines)
{
	const char *end = strchrnul(lines, '\n');

	return end + (*end == '\n');
}

static bool matches_from(const char *shown, const char *output, bool may_skip)
{
	const char *line = first_line(shown);
	bool found = false;
	regex_t compiled;

	if (!*shown)
		return true;
	if (!strcmp(line + strspn(line, " "), "..."))
		return matches_from(next_line(shown), output, true);
	require(!regcomp(&compiled, pattern_of(line), REG_EXTENDED | REG_NOSUB));
	for (; *output && !found; output = may_skip ? next_line(output) : "")
		found = !regexec(&compiled, first_line(output), 0, NULL, 0) &&
			matches_from(next_line(shown), next_line(output), false);
	regfree(&compiled);
	return found;
}

bool output_matches(const char *shown, const char *output)
{
	return matches_from(shown, output, true);
}
