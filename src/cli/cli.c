#include "src/cli/cli.h"

#include "support/printable.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

struct unit {
	const char *name;
	uint64_t scale;
};

void cli_say(const char *format, ...)
{
	char text[4096], *safe;
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	safe = printable(text);
	fprintf(stderr, "pttrace: %s\n", safe ? safe : "out of memory");
	free(safe);
}

int cli_fail(const struct pttrace_error *error)
{
	cli_say("%s", error->message);
	return error->code == PTTRACE_EINVAL ? STATUS_USAGE : STATUS_FAILURE;
}

uint64_t cli_number(struct argp_state *state, const char *option, const char *text, uint64_t least,
		    uint64_t most)
{
	bool hex = !strncasecmp(text, "0x", 2);
	uint64_t value;
	char *end;

	errno = 0;
	value = strtoull(text, &end, hex ? 16 : 10);
	if (!isdigit((unsigned char)*text) || *end || errno || value < least || value > most)
		argp_error(state, "%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'",
			   option, least, most, text);
	return value;
}

static bool parse_scaled(const char *text, const struct unit *units, uint64_t *result)
{
	char *end;
	long double value = strtold(text, &end);

	if (end == text || end != text + strspn(text, "0123456789."))
		return false;
	end += *end == ' ';
	for (; units->name; units++) {
		if (!strcasecmp(end, units->name) && value * units->scale < 0x1p63L) {
			*result = (uint64_t)((value * units->scale * 2 + 1) / 2);
			return true;
		}
	}
	return false;
}

uint64_t cli_size(struct argp_state *state, const char *option, const char *text)
{
	static const struct unit units[] = {
		{ "", 1 }, { "K", 1 << 10 }, { "M", 1 << 20 }, { "G", 1 << 30 }, { 0 },
	};
	uint64_t bytes = 0;

	if (!parse_scaled(text, units, &bytes))
		argp_error(state, "%s takes a size such as 512K, 16M or 1G, not '%s'", option,
			   text);
	return bytes;
}

uint64_t cli_duration(struct argp_state *state, const char *option, const char *text)
{
	static const struct unit units[] = {
		{ "ns", 1 },         { "us", 1000 },       { "ms", 1000000 },
		{ "s", 1000000000 }, { "m", 60000000000 }, { 0 },
	};
	uint64_t nanoseconds = 0;

	if (strcmp(text, "0") != 0 && !parse_scaled(text, units, &nanoseconds))
		argp_error(
			state,
			"%s takes a time with a unit (ns, us, ms, s or m), such as 10us, not '%s'",
			option, text);
	return nanoseconds;
}

unsigned cli_choice(struct argp_state *state, const char *option, const char *text,
		    const char *const *choices)
{
	char list[512] = "";

	for (unsigned i = 0; choices[i]; i++) {
		size_t used = strlen(list);
		const char *joint = choices[i + 1] ? ", " : " or ";

		if (!strcmp(text, choices[i]))
			return i;
		snprintf(list + used, sizeof(list) - used, "%s%s", i ? joint : "", choices[i]);
	}
	argp_error(state, "%s takes %s, not '%s'", option, list, text);
	return 0;
}

void cli_append(struct argp_state *state, const char ***list, const char *text)
{
	const char **longer;
	size_t count = 0;

	while (*list && (*list)[count])
		count++;
	longer = reallocarray(*list, count + 2, sizeof(*longer));
	if (!longer) {
		argp_failure(state, STATUS_FAILURE, ENOMEM, "too many options");
		return;
	}
	longer[count] = text;
	longer[count + 1] = NULL;
	*list = longer;
}
