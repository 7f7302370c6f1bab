#include "tests/lib/harness.h"

#include "support/arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static struct arena strings;
static char scratch[] = "/tmp/pttrace-test-XXXXXX";

static CMFixtureFunction group_set_up;
static bool in_group_set_up;

static const char *text_from(const char *format, va_list args)
{
	const char *kept;
	char *made;

	if (vasprintf(&made, format, args) < 0)
		abort();
	kept = arena_strndup(&strings, made, SIZE_MAX);
	free(made);
	if (!kept)
		abort();
	return kept;
}

#define FORMAT_INTO(result, format)                                                                \
	do {                                                                                       \
		va_list args;                                                                      \
		va_start(args, format);                                                            \
		(result) = text_from(format, args);                                                \
		va_end(args);                                                                      \
	} while (0)

const char *text(const char *format, ...)
{
	const char *result;

	FORMAT_INTO(result, format);
	return result;
}

void give_up(const char *format, ...)
{
	const char *message;

	FORMAT_INTO(message, format);
	fprintf(stderr, "%s\n", message);
	fail();
	abort();
}

void skip_because(const char *reason)
{
	print_message("skipped: %s\n", reason);
	/* cmocka would take it for a failure. */
	if (in_group_set_up)
		exit(leave_scratch(NULL));
	skip();
	abort();
}

void need_emulator(void)
{
	static int missing = -1;

	if (missing < 0)
		missing = system(PTTRACE " doctor | grep -q '^emulate *works'") != 0;
	if (missing)
		skip_because("there is no QEMU that loads the plugin");
}

static int set_up_group(void **state)
{
	int result;

	in_group_set_up = true;
	result = group_set_up(state);
	in_group_set_up = false;
	return result;
}

CMFixtureFunction allowing_skips(CMFixtureFunction set_up)
{
	group_set_up = set_up;
	return set_up ? set_up_group : NULL;
}

int enter_scratch(void **state)
{
	(void)state;
	if (!mkdtemp(scratch) || chmod(scratch, 0777) || chdir(scratch))
		return -1;
	unsetenv("DEBUGINFOD_URLS");
	unsetenv("SUDO_UID");
	return setenv("HOME", scratch, 1);
}

int leave_scratch(void **state)
{
	(void)state;
	return chdir("/") || system(text("rm -rf %s", scratch));
}

char *read_file(const char *path, size_t *size)
{
	FILE *file = fopen(path, "rb");
	struct stat status;
	char *bytes;

	if (!file || fstat(fileno(file), &status))
		give_up("cannot read %s", path);
	bytes = arena_alloc(&strings, status.st_size + 1);
	require(bytes && fread(bytes, 1, status.st_size, file) == (size_t)status.st_size);
	fclose(file);
	if (size)
		*size = status.st_size;
	return bytes;
}

void write_file(const char *path, const void *bytes, size_t size)
{
	FILE *file = fopen(path, "wb");

	if (!file || fwrite(bytes, 1, size, file) != size || fclose(file))
		give_up("cannot write %s", path);
}

struct outcome run(const char *format, ...)
{
	const char *command, *out = text("%s/.out", scratch), *err = text("%s/.err", scratch);
	int status;

	FORMAT_INTO(command, format);
	if (strstr(command, "--engine emulate"))
		need_emulator();
	status = system(text("(%s\n) </dev/null >%s 2>%s", command, out, err));
	return (struct outcome){
		.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
		.out = read_file(out, NULL),
		.err = read_file(err, NULL),
	};
}

const char *run_ok(const char *format, ...)
{
	struct outcome outcome;
	const char *command;

	FORMAT_INTO(command, format);
	outcome = run("%s", command);
	if (outcome.status)
		give_up("status %d from: %s\n%.2000s%.4000s", outcome.status, command, outcome.out,
			outcome.err);
	return outcome.out;
}

size_t count_of(const char *haystack, const char *needle)
{
	const char *end = haystack + strlen(haystack);
	size_t count = 0, length = strlen(needle);

	for (const char *at = haystack; (at = memmem(at, end - at, needle, length)); at += length)
		count++;
	return count;
}

uint64_t value_of(const char *lines, const char *key)
{
	const char *label = text("\n%s: ", key), *found = strstr(text("\n%s", lines), label);

	if (!found)
		give_up("no '%s' in:\n%.2000s", key, lines);
	return strtoull(found + strlen(label), NULL, 10);
}

uint64_t random_below(uint64_t *state, uint64_t bound)
{
	uint64_t mixed = *state += 0x9e3779b97f4a7c15U; /* SplitMix64 */

	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
	return (mixed ^ mixed >> 31) % bound;
}

void check_contains(const char *haystack, const char *needle, bool wanted, const char *file,
		    int line)
{
	if (!!strstr(haystack, needle) != wanted)
		give_up("%s:%d: '%s' is %s:\n%.4000s", file, line, needle, wanted ? "not in" : "in",
			haystack);
}
