/* Columns are told by their looks, not by the header, which captures often lack. */
#include "decoder/text/line.h"

#include "support/vec.h"

#include <ctype.h>

#define SECOND UINT64_C(1000000000)
#define MICROSECOND 1000
/* Over a century, and so small that no sum of two can overflow. */
#define NANOSECONDS_MAX (UINT64_C(1) << 62)

/* A number of @unit nanoseconds, such as 12.345. */
static bool scan_decimal(struct scan *scan, uint64_t unit, uint64_t *nanoseconds)
{
	if (!scan_number(scan, NANOSECONDS_MAX / unit, nanoseconds))
		return false;
	*nanoseconds *= unit;
	if (!scan_word(scan, "."))
		return true;
	for (; scan->at < scan->end && is_digit(*scan->at); scan->at++) {
		unit /= 10;
		*nanoseconds += unit * (*scan->at - '0');
	}
	return true;
}

static bool scan_after_blanks(struct scan *scan, const char *word)
{
	struct scan rest = *scan;

	scan_blanks(&rest);
	if (!scan_word(&rest, word))
		return false;
	*scan = rest;
	return true;
}

/* The number of a CPU, with @after behind it. */
static bool scan_cpu(struct scan *scan, const char *after, struct line *line)
{
	struct scan rest = *scan;
	uint64_t cpu;

	scan_blanks(&rest);
	if (!scan_number(&rest, TEXT_CPUS_MAX - 1, &cpu) || !scan_word(&rest, after))
		return false;
	line->cpu = cpu;
	*scan = rest;
	return true;
}

/* NAME-TID, where the name can hold anything. */
static bool read_task(struct scan field, struct line_task *task)
{
	struct scan digits;
	uint64_t tid;

	scan_blanks(&field);
	scan_trim_end(&field);
	digits = (struct scan){ field.end, field.end };
	while (digits.at > field.at && is_digit(digits.at[-1]))
		digits.at--;
	field.end = digits.at;
	if (!scan_last_word(&field, "-") || !scan_number(&digits, INT32_MAX, &tid))
		return false;
	*task = (struct line_task){ (int32_t)tid, field };
	return true;
}

static bool read_duration(struct scan field, struct line *line)
{
	scan_blanks(&field);
	if (scan_left(&field) && strchr("+!#*@$", *field.at))
		field.at++;
	scan_blanks(&field);
	line->has_duration = scan_decimal(&field, MICROSECOND, &line->duration) &&
			     scan_after_blanks(&field, "us");
	return line->has_duration;
}

/* The latency format's column, such as "d..2". */
static bool is_flags(struct scan field)
{
	scan_blanks(&field);
	scan_trim_end(&field);
	if (scan_left(&field) < 4 || scan_left(&field) > 6)
		return false;
	for (const char *at = field.at; at < field.end; at++)
		if (*at != '.' && !isalnum((unsigned char)*at))
			return false;
	return true;
}

/* NAME or NAME [MODULE]. */
static bool scan_function(struct scan *scan, struct line *line)
{
	line->text.at = scan->at;
	while (scan->at < scan->end && *scan->at != '(' && !is_blank(*scan->at))
		scan->at++;
	line->text.end = scan->at;
	if (scan_word(scan, " ["))
		line->module = scan_field(scan, ']');
	return scan_left(&line->text);
}

/* Cuts off a last " (ret=VALUE)" or " (DEPTH)", which trace-cmd adds. */
static bool cut_suffix(struct scan *scan)
{
	const char *open = memrchr(scan->at, '(', scan_left(scan));
	struct scan inside = { open, scan->end };
	uint64_t depth;

	if (!open || open == scan->at || open[-1] != ' ' || !scan_last_word(&inside, ")"))
		return false;
	inside.at++;
	if (!scan_word(&inside, "ret=") &&
	    (!scan_number(&inside, INT32_MAX, &depth) || scan_left(&inside)))
		return false;
	scan->end = open;
	scan_trim_end(scan);
	return true;
}

static bool cut_comment(struct scan *scan)
{
	struct scan rest = *scan;

	if (!scan_last_word(&rest, "*/") ||
	    !(rest.end = memmem(rest.at, scan_left(&rest), " /* ", 4)))
		return false;
	*scan = rest;
	scan_trim_end(scan);
	return true;
}

static enum line_kind read_close(struct scan rest, struct line *line)
{
	while (cut_suffix(&rest))
		;
	if (!scan_left(&rest))
		return LINE_CLOSE;
	if (!scan_after_blanks(&rest, "/* ") || !scan_last_word(&rest, "*/"))
		return LINE_UNKNOWN;
	/* The comment may hold no more than the value returned. */
	if (!scan_word(&rest, "= ") && !scan_word(&rest, "ret="))
		scan_function(&rest, line);
	return LINE_CLOSE;
}

/* What stands right of the columns. Newer kernels add arguments and comments. */
static enum line_kind read_call(struct scan rest, struct line *line)
{
	line->indent = scan_blanks(&rest);
	if (scan_word(&rest, "}"))
		return read_close(rest, line);
	if (scan_word(&rest, "/* ")) {
		scan_last_word(&rest, "*/");
		scan_word(&rest, "tracing_mark_write: ");
		line->text = rest;
		return LINE_MARKER;
	}
	if (scan_word(&rest, "==========>") || scan_word(&rest, "<=========="))
		return LINE_DECORATION;
	if (!scan_function(&rest, line) || !scan_word(&rest, "("))
		return LINE_UNKNOWN;
	while (cut_suffix(&rest) || cut_comment(&rest))
		;
	if (scan_last_word(&rest, ");"))
		return LINE_LEAF;
	if (!scan_last_word(&rest, " {"))
		return LINE_UNKNOWN;
	cut_comment(&rest);
	return scan_last_word(&rest, ")") ? LINE_OPEN : LINE_UNKNOWN;
}

/* The value of "NAME=" among the fields that `trace-cmd report -R` prints; empty if it is absent.
 */
static struct scan raw_field(struct scan rest, const char *name)
{
	while (scan_left(&rest)) {
		struct scan field = scan_field(&rest, ' ');

		if (scan_word(&field, name))
			return field;
	}
	return rest;
}

static bool read_hex(struct scan field, uint64_t *number)
{
	scan_word(&field, "0x");
	if (!scan_left(&field) || scan_left(&field) > 16)
		return false;
	for (*number = 0; scan_left(&field) && isxdigit((unsigned char)*field.at); field.at++)
		*number = *number << 4 |
			  (is_digit(*field.at) ? *field.at - '0' : (*field.at | ' ') - 'a' + 10);
	return !scan_left(&field);
}

static enum line_kind read_raw_call(struct scan rest, bool is_exit, struct line *line)
{
	struct scan function = raw_field(rest, "func="), digits = raw_field(rest, "depth=");
	uint64_t depth, called, returned;

	line->text = scan_field(&function, '+');
	/* trace-cmd 3.3 puts the address after the name, which may be empty. */
	if (!scan_left(&line->text)) {
		function = raw_field(rest, "(");
		line->text = scan_field(&function, ')');
	}
	if (!scan_left(&line->text) || !scan_number(&digits, INT32_MAX / 2, &depth) ||
	    scan_left(&digits))
		return LINE_GARBLED;
	line->indent = 2 * depth + 2; /* as the other form has it */
	if (!is_exit)
		return LINE_OPEN;
	if (!read_hex(raw_field(rest, "calltime="), &called) ||
	    !read_hex(raw_field(rest, "rettime="), &returned) ||
	    returned - called > NANOSECONDS_MAX)
		return LINE_GARBLED;
	line->duration = returned - called;
	line->has_duration = true;
	return LINE_CLOSE;
}

/* The columns that end in a bar: the task, the flags and the duration. */
static void scan_columns(struct scan *scan, struct line *line)
{
	while (!line->has_duration) {
		struct scan rest = *scan, field = scan_field(&rest, '|');

		scan_blanks(&field);
		if (field.end == scan->end || scan_word(&field, "/* "))
			return;
		if (scan_left(&field) && !read_duration(field, line) && !is_flags(field) &&
		    !read_task(field, &line->task))
			return;
		*scan = rest;
	}
}

/* The column of absolute times, and that of relative ones, which the CPU tells from a duration. */
static void scan_times(struct scan *scan, struct line *line)
{
	struct scan rest = *scan, ahead;
	uint64_t time;

	scan_blanks(&rest);
	if (scan_decimal(&rest, SECOND, &time) && scan_after_blanks(&rest, "|")) {
		line->time = time;
		line->has_time = true;
		*scan = rest;
	}
	rest = *scan;
	scan_blanks(&rest);
	if (!scan_decimal(&rest, MICROSECOND, &time) || !scan_word(&rest, " us |"))
		return;
	ahead = rest;
	if (!scan_cpu(&ahead, ")", line))
		return;
	*scan = rest;
	if (!line->has_time)
		line->time = time;
	line->has_time = true;
}

static bool read_switch(struct scan rest, struct line *line)
{
	const char *arrow = memmem(rest.at, scan_left(&rest), " => ", 4);

	return arrow && read_task((struct scan){ rest.at, arrow }, &line->previous) &&
	       read_task((struct scan){ arrow + 4, rest.end }, &line->task);
}

static enum line_kind read_graph_line(struct scan text, struct line *line)
{
	struct scan rest = text;
	enum line_kind kind;
	bool has_cpu;

	scan_times(&rest, line);
	has_cpu = scan_cpu(&rest, ")", line);
	scan_columns(&rest, line);
	line->bare = rest.at == text.at;
	kind = read_call(rest, line);
	if (kind != LINE_UNKNOWN || line->bare)
		return kind;
	if (read_switch(rest, line))
		return LINE_SWITCH;
	/* A numbered list begins like a CPU's column too. */
	if (line->has_duration || line->has_time ||
	    (has_cpu && (rest.at[-1] == '|' || memmem(rest.at, scan_left(&rest), "()", 2))))
		return LINE_GARBLED;
	return LINE_UNKNOWN;
}

/* NAME-TID, perhaps followed by (PID) or (-----). */
static bool read_event_task(struct scan field, struct line *line)
{
	const char *open;
	uint64_t pid;

	scan_trim_end(&field);
	if (scan_last_word(&field, ")") && (open = memrchr(field.at, '(', scan_left(&field)))) {
		struct scan digits = { open + 1, field.end };

		scan_blanks(&digits);
		if (scan_number(&digits, INT32_MAX, &pid))
			line->pid = (int32_t)pid;
		field.end = open;
	}
	return read_task(field, &line->task);
}

/* After the CPU: perhaps flags, then the time. Clocks that count cycles print no point. */
static bool scan_event_time(struct scan *scan, struct line *line)
{
	for (int i = 0; i < 2; i++) {
		struct scan field;

		scan_blanks(scan);
		field = scan_field(scan, ' ');
		if (scan_last_word(&field, ":"))
			return scan_decimal(&field,
					    memchr(field.at, '.', scan_left(&field)) ? SECOND : 1,
					    &line->time);
	}
	return false;
}

static enum line_kind read_event(struct scan rest, struct line *line)
{
	bool is_exit;

	if (scan_after_blanks(&rest, "(+")) /* from --ts-diff */
		scan_field(&rest, ')');
	is_exit = scan_after_blanks(&rest, "funcgraph_exit:");
	if (is_exit || scan_after_blanks(&rest, "funcgraph_entry:") ||
	    scan_after_blanks(&rest, "fgraph_retaddr_entry:")) {
		enum line_kind kind;

		if (!memchr(rest.at, '|', scan_left(&rest)))
			return read_raw_call(rest, is_exit, line);
		scan_columns(&rest, line);
		kind = read_call(rest, line);
		return kind == LINE_UNKNOWN ? LINE_GARBLED : kind;
	}
	if (scan_after_blanks(&rest, "print:") && scan_after_blanks(&rest, "ip=")) {
		scan_field(&rest, ' ');
		if (scan_word(&rest, "(0x"))
			scan_field(&rest, ' ');
		if (!scan_word(&rest, "buf="))
			return LINE_OTHER_EVENT;
	} else if (scan_after_blanks(&rest, "tracing_mark_write:") ||
		   scan_after_blanks(&rest, "0:")) {
		scan_word(&rest, " ");
	} else {
		return LINE_OTHER_EVENT;
	}
	line->text = rest;
	return LINE_MARKER;
}

static enum line_kind read_event_line(struct scan text, struct line *line)
{
	struct scan rest = text;

	/* The task's name can hold a bracket too. */
	for (int i = 0; i < 4 && scan_left(&rest); i++) {
		const char *bracket = scan_field(&rest, '[').end;
		struct scan ahead = rest;

		/* A line that began as a function graph's has an event only in a comment. */
		if (!scan_cpu(&ahead, "]", line) || memmem(text.at, bracket - text.at, "/* ", 3))
			continue;
		if (read_event_task((struct scan){ text.at, bracket }, line) &&
		    scan_event_time(&ahead, line)) {
			line->has_time = true;
			return read_event(ahead, line);
		}
	}
	return LINE_UNKNOWN;
}

/* From `trace-cmd report -l`: NAME-TID, then the CPU with the flags right behind it. */
static enum line_kind read_latency_line(struct scan text, struct line *line)
{
	struct scan rest = text;

	/* The task's name can hold a dash too. */
	for (int i = 0; i < 8 && scan_left(&rest); i++) {
		struct scan ahead;
		uint64_t tid;

		scan_field(&rest, '-');
		ahead = rest;
		if (scan_number(&ahead, INT32_MAX, &tid) && scan_word(&ahead, " ") &&
		    !memchr(text.at, '|', ahead.at - text.at) &&
		    read_task((struct scan){ text.at, ahead.at }, &line->task) &&
		    scan_cpu(&ahead, "", line) && scan_event_time(&ahead, line)) {
			line->has_time = true;
			return read_event(ahead, line);
		}
	}
	return LINE_UNKNOWN;
}

static enum line_kind read_remark(struct scan rest, struct line *line)
{
	scan_blanks(&rest);
	if (scan_word(&rest, "# tracer: ")) {
		line->text = rest;
		return LINE_TRACER;
	}
	if (scan_word(&rest, "##### CPU") && scan_cpu(&rest, " buffer started", line))
		return LINE_LOST;
	if (scan_word(&rest, "CPU:") && scan_cpu(&rest, " [", line))
		return LINE_LOST;
	if (!scan_left(&rest) || scan_word(&rest, "#") || scan_word(&rest, "-----") ||
	    scan_word(&rest, "(Overruns:") || scan_word(&rest, "=>"))
		return LINE_DECORATION;
	return LINE_UNKNOWN;
}

void line_parse(struct scan text, struct line *line)
{
	static enum line_kind (*const readers[])(struct scan, struct line *) = {
		read_event_line,
		read_graph_line,
		read_remark,
		read_latency_line,
	};
	const struct scan none = { text.at, text.at };

	scan_trim_end(&text);
	/* Early systrace pages hold the trace as one JavaScript string. */
	scan_last_word(&text, "\\n\\");
	for (size_t i = 0; i < COUNT_OF(readers); i++) {
		*line = (struct line){ .task = { -1, none }, .text = none, .module = none };
		line->kind = readers[i](text, line);
		if (line->kind != LINE_UNKNOWN)
			return;
	}
}
