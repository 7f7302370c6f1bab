#include "src/view/command.h"

#include "src/view/names.h"
#include "src/view/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

/* Half a line is left for the words that follow, however many options there are. */
static bool has_room(const struct view *view, const char *at)
{
	return (size_t)(at - view->at) < LINE_ROOM / 2;
}

char *put_shell_word(struct view *view, char *at, const char *word)
{
	const char *safe = view->scratch;
	bool needs_quotes = !*word || *word == '=';

	*put_name(view, view->scratch, word, QUOTE_TEXT) = '\0';
	for (const char *c = safe; *c; c++)
		needs_quotes |= !isalnum((unsigned char)*c) && !strchr("_-+=.,:/@%", *c);
	if (!needs_quotes)
		return stpcpy(PUT(at, " "), safe);
	for (at = PUT(at, " '"); *safe; safe++)
		at = *safe == '\'' ? PUT(at, "'\\''") : mempcpy(at, safe, 1);
	return PUT(at, "'");
}

static char *put_option(struct view *view, char *at, const char *option, const char *value)
{
	if (!value || !has_room(view, at))
		return at;
	return put_shell_word(view, stpcpy(PUT(at, " "), option), value);
}

static char *put_list(struct view *view, char *at, const char *option, const char *const *values)
{
	for (; values && *values; values++)
		at = put_option(view, at, option, *values);
	return at;
}

static char *put_count(char *at, const char *option, uint32_t value)
{
	return value ? at + sprintf(at, " %s %" PRIu32, option, value) : at;
}

/* In the largest unit that keeps it whole. */
static char *put_exact_time(char *at, uint64_t time)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	size_t unit = 0;

	for (; time % 1000 == 0 && unit + 1 < COUNT_OF(units); unit++)
		time /= 1000;
	return stpcpy(put_number(at, time), units[unit]);
}

/* Both ends are given, since a shell would expand a word that begins with a tilde. */
static char *put_range(char *at, uint64_t from, uint64_t to)
{
	at = PUT(put_exact_time(PUT(at, " -r "), from), "~");
	return to ? put_exact_time(at, to) : at;
}

char *put_filters(struct view *view, char *at, const struct pttrace_options *trace)
{
	at = stpcpy(at, trace->all ? " --all" : "");
	at = put_list(view, at, "--module", trace->modules);
	at = put_list(view, at, "--only-module", trace->only_modules);
	at = put_list(view, at, "-F", trace->keep);
	at = put_list(view, at, "-N", trace->drop);
	at = put_list(view, at, "-H", trace->hide);
	at = put_count(at, "-D", trace->max_depth);
	if (trace->min_duration)
		at = put_exact_time(PUT(at, " -t "), trace->min_duration);
	if (trace->from || trace->to)
		at = put_range(at, trace->from, trace->to);
	at = put_option(view, at, "--pid", trace->pids);
	return put_option(view, at, "--tid", trace->tids);
}

static char *put_input_options(struct view *view, char *at, const struct pttrace_options *trace)
{
	at = put_option(view, at, "--symfs", trace->symfs);
	at = put_list(view, at, "--elf", trace->elf);
	at = put_list(view, at, "--raw", trace->raw);
	at = put_option(view, at, "--maps", trace->maps);
	at = put_option(view, at, "--cpu", trace->cpu);
	at = put_count(at, "--mtc-freq", trace->mtc_freq);
	at = put_count(at, "--nom-freq", trace->nom_freq);
	at = put_count(at, "--cpuid-0x15.eax", trace->cpuid_0x15_eax);
	at = put_count(at, "--cpuid-0x15.ebx", trace->cpuid_0x15_ebx);
	if (trace->demangle)
		at = put_option(view, at, "--demangle",
				trace->demangle == PTTRACE_DEMANGLE_FULL ? "full" : "no");
	at = stpcpy(at, trace->subtract_cost ? "" : " --raw-times");
	return stpcpy(at, trace->inlines ? " --inline" : "");
}

char *put_command(struct view *view, char *at, const char *name,
		  const struct pttrace_options *trace)
{
	const char *input = view->options->input;

	at = stpcpy(PUT(at, "pttrace "), name);
	if (input)
		at = put_shell_word(view, stpcpy(at, *input == '-' && input[1] ? " -i" : ""),
				    input);
	return put_filters(view, put_input_options(view, at, trace), trace);
}

char *put_slowest_command(struct view *view, char *at, const char *function)
{
	struct pttrace_options trace = *view->options->trace;

	/* To `slowest`, these two say what to rank and how much of it to show. */
	trace.keep = NULL;
	trace.max_depth = 0;
	return put_option(view, put_command(view, at, "slowest -n 3", &trace), "-F", function);
}
