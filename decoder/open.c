/* Tells the forms of input apart by their content. */
#include "decoder/open.h"

#include "decoder/input/raw.h"
#include "decoder/input/spool.h"
#include "decoder/input/trace_dat.h"
#include "decoder/input/unpack.h"
#include "decoder/model/psb.h"
#include "decoder/perfdata/reader.h"
#include "decoder/text/source.h"
#include "support/error.h"

#include <string.h>

struct start {
	uint8_t bytes[4096];
	size_t size;
};

static int read_start(const struct recording *recording, struct start *start,
		      struct pttrace_error *error)
{
	start->size = recording->file_size < sizeof(start->bytes) ? recording->file_size
								  : sizeof(start->bytes);
	if (!start->size)
		return error_set(error, PTTRACE_EFORMAT, "%s is empty", recording->path);
	return recording_read(recording, 0, start->bytes, start->size, error);
}

static bool is_text(const struct start *start)
{
	return !memchr(start->bytes, 0, start->size) &&
	       !memmem(start->bytes, start->size, PSB_BYTES, PSB_SIZE);
}

static int read_any(struct recording *recording, const struct pttrace_options *options,
		    struct pttrace_error *error)
{
	struct start start;
	int found;

	if (read_start(recording, &start, error) < 0)
		return -1;
	if (!perfdata_recognize(start.bytes, start.size) && is_packed(start.bytes, start.size) &&
	    (unpack(recording, error) < 0 || read_start(recording, &start, error) < 0))
		return -1;
	if (is_trace_dat(start.bytes, start.size) &&
	    (trace_dat_to_text(recording, error) < 0 || read_start(recording, &start, error) < 0))
		return -1;
	if (perfdata_recognize(start.bytes, start.size)) {
		if (raw_has_code_options(options))
			return error_set(
				error, PTTRACE_EINVAL,
				"--elf, --raw and --maps are for raw dumps, and %s names its "
				"own files; --symfs says where they are now",
				recording->path);
		return perfdata_read(recording, error);
	}
	found = raw_has_code_options(options) ? 0 : text_trace_open(recording, error);
	if (found)
		return found < 0 ? -1 : 0;
	if (raw_has_code_options(options) || !is_text(&start))
		return raw_read(recording, options, error);
	return error_set(error, PTTRACE_EFORMAT,
			 "%s is not a recording: it is text, but not ftrace's", recording->path);
}

static uint64_t time_of_ticks(const void *pt, uint64_t ticks)
{
	return pt_setup_time(pt, ticks);
}

/* Hardware traces are on perf's clock, and all others on CLOCK_MONOTONIC. */
static bool read_jitdumps(struct recording *recording)
{
	bool is_hardware = recording->streams.count && !recording->has_tracer_work;
	struct jit_clock clock = { recording->timed && !is_hardware,
				   recording->timed && is_hardware ? time_of_ticks : NULL,
				   &recording->pt };

	return spaces_read_jitdumps(recording->spaces, &clock);
}

static int fill(struct recording *recording, const char *path,
		const struct pttrace_options *options, struct pttrace_error *error)
{
	struct symbolizer_options names = { .symfs = options->symfs,
					    .demangle = options->demangle };

	recording->fd = open_seekable(path, &recording->file_size, error);
	if (recording->fd < 0)
		return -1;
	recording->path = arena_printf(&recording->arena, "%s",
				       strcmp(path, "-") == 0 ? "standard input" : path);
	recording->symbolizer = symbolizer_new(&names);
	recording->spaces = spaces_new();
	if (!recording->path || !recording->symbolizer || !recording->spaces)
		return error_nomem(error);
	if (read_any(recording, options, error) < 0)
		return -1;
	return read_jitdumps(recording) ? 0 : error_nomem(error);
}

struct recording *recording_open(const char *path, const struct pttrace_options *options,
				 struct pttrace_error *error)
{
	struct recording *recording = calloc(1, sizeof(*recording));

	if (!recording) {
		error_nomem(error);
		return NULL;
	}
	if (fill(recording, path, options, error) < 0) {
		recording_close(recording);
		return NULL;
	}
	return recording;
}
