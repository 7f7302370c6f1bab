/* libtracecmd reads the file in a child process: it prints, and on a damaged file it can crash. */
#include "decoder/input/trace_dat.h"

#include "decoder/input/spool.h"
#include "support/error.h"
#include "support/files.h"
#include "support/lazy.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <trace-cmd/trace-cmd.h>
#include <unistd.h>

#define MAGIC "\027\010\104tracing"
#define SECOND 1000000000ULL
#define STREAM_CPUS_MAX 8192

static struct lazy_library libtracecmd = { "libtracecmd.so.1", "read a trace.dat" };
#define TRACECMD(function) LAZY(&libtracecmd, function)

/* What the child tells its parent. */
struct outcome {
	bool is_finished;
	int write_error;
	uint64_t useful_events, other_events;
};

/* One CPU's buffer in one instance. */
struct stream {
	struct tracecmd_input *input;
	struct tep_record *next;
	int cpu;
};

struct converter {
	struct tep_handle *tep;
	FILE *out;
	struct outcome *outcome;
	VEC(struct stream) streams;
};

bool is_trace_dat(const void *start, size_t size)
{
	return size >= strlen(MAGIC) && !memcmp(start, MAGIC, strlen(MAGIC));
}

/* NULL if the event has no such field, or the record is too short for it. */
static struct tep_format_field *field_of(struct tep_event *event, const struct tep_record *record,
					 const char *name)
{
	struct tep_format_field *field = TRACECMD(tep_find_field)(event, name);

	return field && field->offset >= 0 && field->size >= 0 &&
			       field->offset <= record->size - field->size
		       ? field
		       : NULL;
}

static void print_number(struct converter *converter, struct tep_event *event,
			 const struct tep_record *record, const char *name, const char *format)
{
	struct tep_format_field *field = field_of(event, record, name);
	unsigned long long value;
	const char *function;

	if (!field || TRACECMD(tep_read_number_field)(field, record->data, &value))
		return;
	function = strcmp(name, "func") ? NULL : TRACECMD(tep_find_function)(converter->tep, value);
	fprintf(converter->out, " %s=", name);
	if (function)
		fputs(function, converter->out);
	else
		fprintf(converter->out, format, value);
}

/* Text from the file must not begin a line of its own. */
static void print_text(FILE *out, const char *text, size_t size)
{
	size = strnlen(text, size);
	for (size_t i = 0; i < size; i++)
		putc_unlocked(text[i] == '\n' || text[i] == '\r' ? ' ' : text[i], out);
}

static void print_record(struct converter *converter, struct tep_record *record)
{
	struct tep_event *event = TRACECMD(tep_find_event_by_record)(converter->tep, record);
	bool is_ftrace = event && !strcmp(event->system, "ftrace");
	bool is_call = is_ftrace && strstr(event->name, "graph_");
	struct tep_format_field *text =
		is_ftrace && !strcmp(event->name, "print") ? field_of(event, record, "buf") : NULL;
	int tid = TRACECMD(tep_data_pid)(converter->tep, record);
	FILE *out = converter->out;

	if (record->missed_events)
		fprintf(out, "CPU:%d [EVENTS DROPPED]\n", record->cpu);
	if (!is_call && !text) {
		converter->outcome->other_events++;
		return;
	}
	converter->outcome->useful_events++;
	putc_unlocked(' ', out);
	print_text(out, TRACECMD(tep_data_comm_from_pid)(converter->tep, tid), NAME_MAX);
	fprintf(out, "-%d [%03d] %llu.%09llu: %s:", tid, record->cpu, record->ts / SECOND,
		record->ts % SECOND, event->name);
	if (text) {
		fputs(" tracing_mark_write: ", out);
		print_text(out, (const char *)record->data + text->offset,
			   record->size - text->offset);
	} else {
		print_number(converter, event, record, "func", "0x%llx");
		print_number(converter, event, record, "depth", "%llu");
		print_number(converter, event, record, "calltime", "%llx");
		print_number(converter, event, record, "rettime", "%llx");
	}
	putc_unlocked('\n', out);
}

static bool add_streams(struct converter *converter, struct tracecmd_input *input)
{
	int cpus = TRACECMD(tep_get_cpus)(converter->tep);

	for (int cpu = 0; input && cpu < cpus && cpu < STREAM_CPUS_MAX; cpu++) {
		struct stream stream = { input, TRACECMD(tracecmd_read_data)(input, cpu), cpu };

		if (stream.next && !vec_push(&converter->streams, stream))
			return false;
	}
	return input;
}

static void print_in_order(struct converter *converter)
{
	struct stream *streams = converter->streams.items;

	while (converter->streams.count && !ferror(converter->out)) {
		struct stream *first = streams;

		for (size_t i = 1; i < converter->streams.count; i++)
			if (streams[i].next->ts < first->next->ts)
				first = &streams[i];
		print_record(converter, first->next);
		TRACECMD(tracecmd_free_record)(first->next);
		first->next = TRACECMD(tracecmd_read_data)(first->input, first->cpu);
		if (!first->next)
			*first = streams[--converter->streams.count];
	}
}

static void convert(int fd, int spool, struct outcome *outcome)
{
	struct converter converter = { .out = fdopen(spool, "w"), .outcome = outcome };
	struct tracecmd_input *input = NULL;
	bool is_open;

	if (converter.out && lseek(fd, 0, SEEK_SET) == 0)
		input = TRACECMD(tracecmd_open_fd)(fd, TRACECMD_FL_LOAD_NO_PLUGINS);
	if (!input)
		return;
	converter.tep = TRACECMD(tracecmd_get_tep)(input);
	is_open = add_streams(&converter, input);
	for (int i = 0; is_open && i < TRACECMD(tracecmd_buffer_instances)(input); i++)
		is_open = add_streams(&converter,
				      TRACECMD(tracecmd_buffer_instance_handle)(input, i));
	if (is_open)
		print_in_order(&converter);
	if (fflush(converter.out) || ferror(converter.out))
		outcome->write_error = errno ? errno : EIO;
	outcome->is_finished = is_open;
	vec_free(&converter.streams);
}

/* Returns 0 or -1. */
static int convert_in_child(int fd, int spool, struct outcome *outcome, struct pttrace_error *error)
{
	struct outcome *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child = shared == MAP_FAILED ? -1 : fork();
	int problem = errno;

	if (!child) {
		int null = open("/dev/null", O_WRONLY);

		dup2(null, STDOUT_FILENO);
		dup2(null, STDERR_FILENO);
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		convert(fd, spool, shared);
		_exit(0);
	}
	while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
		;
	if (shared != MAP_FAILED) {
		*outcome = *shared;
		munmap(shared, sizeof(*shared));
	}
	return child < 0 ? error_os(error, problem, "cannot start a process to read a trace.dat")
			 : 0;
}

static int check_outcome(struct recording *recording, const struct outcome *outcome,
			 struct pttrace_error *error)
{
	if (outcome->write_error)
		return error_os(error, outcome->write_error,
				"cannot write a temporary file; set TMPDIR");
	if (!outcome->is_finished)
		return error_set(
			error, PTTRACE_EFORMAT,
			"%s is a trace.dat that libtracecmd cannot read: it is damaged, cut short, or of a newer version",
			recording->path);
	if (!outcome->useful_events)
		return error_set(
			error, PTTRACE_EFORMAT,
			"%s is a trace.dat with neither function_graph events nor markers; record with `trace-cmd record -p function_graph`",
			recording->path);
	if (outcome->other_events && !recording_set_fact(recording, "other events, not shown",
							 "%" PRIu64, outcome->other_events))
		return error_nomem(error);
	return 0;
}

int trace_dat_to_text(struct recording *recording, struct pttrace_error *error)
{
	int spool = lazy_load(&libtracecmd, error) < 0 ? -1 : spool_create(error);
	struct outcome outcome = { 0 };

	if (spool < 0)
		return -1;
	if (convert_in_child(recording->fd, spool, &outcome, error) < 0 ||
	    check_outcome(recording, &outcome, error) < 0) {
		close(spool);
		return -1;
	}
	close(recording->fd);
	recording->fd = spool;
	recording->file_size = lseek(spool, 0, SEEK_END);
	return 0;
}
