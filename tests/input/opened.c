#include "tests/input/opened.h"

#include "decoder/open.h"

static struct recording *current;

static struct recording *reopen(const char *path, const struct pttrace_options *options,
				struct pttrace_error *error)
{
	static const struct pttrace_options defaults;

	recording_close(current);
	return current = recording_open(path, options ? options : &defaults, error);
}

const struct recording *open_input(const char *path, const struct pttrace_options *options)
{
	struct pttrace_error error;

	if (!reopen(path, options, &error))
		give_up("%s", error.message);
	return current;
}

const struct recording *open_built(struct perf_file *file)
{
	save_perf_file(file, "built.data");
	return open_input("built.data", NULL);
}

const char *refusal(const char *path, const struct pttrace_options *options,
		    enum pttrace_error_code code)
{
	struct pttrace_error error;

	if (reopen(path, options, &error))
		give_up("%s was not refused", path);
	if (error.code != code)
		give_up("code %d, not %d: %s", error.code, code, error.message);
	return text("%s", error.message);
}

const char *stream_text(const struct recording *recording, size_t index)
{
	const struct aux_stream *stream = &recording->streams.items[index];
	const char *result = "";
	struct pttrace_error error;
	size_t next_break = 0;
	char byte;

	require(index < recording->streams.count);
	for (uint64_t at = 0; at <= stream->size; at++) {
		if (next_break < stream->breaks.count &&
		    stream->breaks.items[next_break].position == at)
			result = text("%s|%s|", result, stream->breaks.items[next_break++].reason);
		if (at == stream->size)
			break;
		require(recording_read_aux(recording, stream, at, &byte, 1, &error) == 0);
		result = text("%s%c", result, byte ? byte : '.');
	}
	require(next_break == stream->breaks.count);
	return result;
}

const char *mapped_at(const struct recording *recording, int32_t pid, uint64_t time,
		      uint64_t address)
{
	struct space_view view = spaces_view(recording->spaces, pid, time);
	const struct mapping *mapping = space_find(&view, address);
	const struct build_id *id = mapping ? &mapping->module->build_id : NULL;

	if (!mapping)
		return "";
	return text("%s%s%.*s", mapping->module->path, id->size ? " " : "", id->size, id->bytes);
}

const char *warnings_of(const struct recording *recording)
{
	const char *result = "";

	for (size_t i = 0; i < recording->warnings.count; i++)
		result = text("%s%s\n", result, recording->warnings.items[i]);
	return result;
}

const char *facts_of(const struct recording *recording)
{
	const char *result = "";

	for (size_t i = 0; i < recording->facts.count; i++)
		result = text("%s%s: %s\n", result, recording->facts.items[i].key,
			      recording->facts.items[i].value);
	return result;
}
