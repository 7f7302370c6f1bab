/* pttrace archive */
#include "src/record/files/archive.h"

#include "decoder/open.h"
#include "src/cli/cli.h"
#include "src/cli/output.h"
#include "support/error.h"
#include "support/files.h"

#include <string.h>
#include <sys/stat.h>

enum {
	OPTION_SYMFS = 256
};

struct request {
	const char *input, *output;
	struct pttrace_options options;
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct request *request = state->input;

	switch (key) {
	case 'i':
	case ARGP_KEY_ARG:
		if (request->input)
			argp_error(state, "give only one recording");
		request->input = text;
		return 0;
	case 'o':
		request->output = text;
		return 0;
	case OPTION_SYMFS:
		request->options.symfs = text;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* The archive is no more open to others than the recording in it. */
static void keep_private(const struct output *output, const struct recording *recording)
{
	struct stat from, to;

	if (output->file.is_new && fstat(recording->fd, &from) == 0 && fstat(output->fd, &to) == 0)
		fchmod(output->fd, to.st_mode & (from.st_mode | S_IRWXU) & 0777);
}

static void report(const struct recording *recording, const struct archive_summary *summary,
		   const char *name)
{
	for (size_t i = 0; i < recording->warnings.count; i++)
		cli_say("%s", recording->warnings.items[i]);
	for (size_t i = 0; i < summary->left_out.count; i++)
		cli_say("left out %s: %s", summary->left_out.items[i].path,
			summary->left_out.items[i].reason);
	cli_say("wrote %s (%.1f MB): the recording and %zu %s", name, (double)summary->size / 1e6,
		summary->files, summary->files == 1 ? "file" : "files");
}

static int write_archive(struct recording *recording, const char *path, struct pttrace_error *error)
{
	struct archive_summary summary = { 0 };
	struct output output;
	const char *name;
	int result;

	if (is_same_path(recording->path, path))
		return error_set(error, PTTRACE_EINVAL,
				 "%s is the recording; write to another file", path);
	if (output_open(&output, path, false, error) < 0)
		return -1;
	name = output.path ? output.path : "standard output";
	keep_private(&output, recording);
	if (output.is_terminal)
		result = error_set(error, PTTRACE_EINVAL,
				   "an archive is not text; give -o FILE, or redirect the output");
	else
		result = archive_pack(recording, output.fd, name, &summary, error);
	result = output_close(&output, result, error);
	if (result == 0)
		report(recording, &summary, name);
	vec_free(&summary.left_out);
	return result;
}

static bool default_output(char path[PATH_MAX], const char *input)
{
	const char *stem = strcmp(input, "-") == 0 ? DEFAULT_RECORDING : input;
	int length = (int)strnlen(stem, PATH_MAX);

	while (length > 1 && stem[length - 1] == '/')
		length--;
	return path_printf(path, "%.*s.tar.zst", length, stem);
}

int archive_command(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "input", 'i', "FILE", 0, "The recording; the same as FILE" },
		{ "output", 'o', "OUT", 0,
		  "Where to write, - for standard output (default: FILE.tar.zst)" },
		{ "symfs", OPTION_SYMFS, "DIR", 0, "Look for the recorded paths under DIR" },
		{ 0 },
	};
	static const struct argp argp = {
		options, parse_option, "[FILE]",
		"Pack a recording (default: " DEFAULT_RECORDING
		") with its programs, libraries and debug files. Every view opens the archive directly, on any machine.\v"
		"Examples:\n"
		"  pttrace archive                 write " DEFAULT_RECORDING ".tar.zst\n"
		"  pttrace archive -o bug.tar.zst perf.data\n"
		"  pttrace tree bug.tar.zst        view it elsewhere"
	};
	struct request request = { .options.size = sizeof(request.options) };
	struct recording *recording;
	struct pttrace_error error;
	char path[PATH_MAX];
	int result;

	argp_parse(&argp, argc, argv, 0, NULL, &request);
	request.input = request.input ? request.input : DEFAULT_RECORDING;
	recording = recording_open(request.input, &request.options, &error);
	if (!recording)
		return cli_fail(&error);
	if (request.output || default_output(path, request.input))
		result = write_archive(recording, request.output ? request.output : path, &error);
	else
		result = error_set(&error, PTTRACE_EINVAL, "the path is too long; give -o OUT");
	recording_close(recording);
	return result < 0 ? cli_fail(&error) : 0;
}
