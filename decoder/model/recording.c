#include "decoder/model/recording.h"

#include "decoder/model/limits.h"
#include "decoder/model/tasks.h"
#include "support/error.h"
#include "support/sorted.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

void recording_close(struct recording *recording)
{
	if (!recording)
		return;
	for (size_t i = 0; i < recording->streams.count; i++) {
		vec_free(&recording->streams.items[i].extents);
		vec_free(&recording->streams.items[i].breaks);
	}
	vec_free(&recording->streams);
	vec_free(&recording->filters);
	vec_free(&recording->log_chunks);
	vec_free(&recording->call_notes);
	spill_free(&recording->task_events);
	vec_free(&recording->crashes);
	vec_free(&recording->chosen);
	vec_free(&recording->facts);
	map_free(&recording->signatures);
	vec_free(&recording->warnings);
	tasks_free(recording->tasks);
	spaces_free(recording->spaces);
	symbolizer_free(recording->symbolizer);
	arena_free(&recording->arena);
	if (recording->fd >= 0)
		close(recording->fd);
	free(recording);
}

int recording_read(const struct recording *recording, uint64_t file_offset, void *bytes,
		   size_t size, struct pttrace_error *error)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = pread(recording->fd, (char *)bytes + done, size - done,
				      (off_t)(file_offset + done));

		if (count < 0 && errno == EINTR)
			continue;
		if (count < 0)
			return error_os(error, errno, "cannot read %s", recording->path);
		if (!count)
			return error_set(error, PTTRACE_EFORMAT,
					 "%s ends early, at offset %" PRIu64
					 "; was it changed while being read?",
					 recording->path, file_offset + done);
		done += (size_t)count;
	}
	return 0;
}

const struct aux_extent *aux_extent_at(const struct aux_stream *stream, uint64_t position)
{
	return &stream->extents.items[vec_count_up_to(&stream->extents, position) - 1];
}

int recording_read_aux(const struct recording *recording, const struct aux_stream *stream,
		       uint64_t position, void *bytes, size_t size, struct pttrace_error *error)
{
	if (position > stream->size || size > stream->size - position)
		return error_set(error, PTTRACE_EINVAL, "%s: read past the end of a trace buffer",
				 recording->path);
	while (size) {
		const struct aux_extent *extent = aux_extent_at(stream, position);
		uint64_t skip = position - extent->position;
		size_t count = size < extent->size - skip ? size : extent->size - skip;

		if (recording_read(recording, extent->file_offset + skip, bytes, count, error) < 0)
			return -1;
		bytes = (char *)bytes + count;
		position += count;
		size -= count;
	}
	return 0;
}

bool aux_append(struct aux_stream *stream, uint64_t file_offset, uint64_t size, uint64_t reference)
{
	struct aux_extent extent = { stream->size, file_offset, size, reference };

	stream->size += size;
	return !size || vec_push(&stream->extents, extent);
}

bool aux_add_break(struct aux_stream *stream, const char *reason)
{
	size_t count = stream->breaks.count;

	if (count && stream->breaks.items[count - 1].position == stream->size)
		return true;
	return vec_push(&stream->breaks, (struct aux_break){ stream->size, reason });
}

bool recording_set_fact(struct recording *recording, const char *key, const char *format, ...)
{
	struct pttrace_fact fact;
	va_list args;

	va_start(args, format);
	fact.value = arena_vprintf(&recording->arena, format, args);
	va_end(args);
	if (!fact.value)
		return false;
	for (size_t i = 0; i < recording->facts.count; i++) {
		if (strcmp(recording->facts.items[i].key, key) == 0) {
			recording->facts.items[i].value = fact.value;
			return true;
		}
	}
	if (recording->facts.count == FACTS_MAX)
		return true;
	fact.key = arena_printf(&recording->arena, "%s", key);
	return fact.key && vec_push(&recording->facts, fact);
}

bool recording_warn(struct recording *recording, const char *format, ...)
{
	const char *text;
	va_list args;

	if (recording->warnings.count == WARNINGS_MAX)
		return true;
	va_start(args, format);
	text = arena_vprintf(&recording->arena, format, args);
	va_end(args);
	return text && vec_push(&recording->warnings, text);
}
