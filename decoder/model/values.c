#include "decoder/model/values.h"

#include "support/cursor.h"
#include "symbolize/values/template.h"

#include <sys/param.h>
#include <unistd.h>

/* Enough for most, so that one read is all it takes. */
#define FIRST_READ 256

struct recorded_signature {
	uint64_t entry;           /* 0 for a function that the log knows by name */
	const char *templates[2]; /* of the arguments and of the result */
};

bool recording_add_signature(struct recording *recording, uint32_t number, const void *payload,
			     size_t size)
{
	struct recorded_signature *signature = arena_alloc(&recording->arena, sizeof(*signature));
	struct cursor cursor = cursor_over(payload, size);

	if (!signature)
		return false;
	signature->entry = cursor_u64(&cursor);
	for (size_t i = 0; i < COUNT_OF(signature->templates); i++)
		signature->templates[i] =
			arena_strndup(&recording->arena, cursor_string(&cursor), size);
	return signature->templates[0] && signature->templates[1] &&
	       map_put(&recording->signatures, number, signature);
}

/* NULL if @tag is for the other end of a call. */
static const struct recorded_signature *
signature_for(const struct recording *recording, uint32_t tag, const struct pttrace_event *event)
{
	return (tag & 1) == (event->kind == PTTRACE_LEAVE)
		       ? map_get(&recording->signatures, tag >> 1)
		       : NULL;
}

void values_attach(const struct recording *recording, uint64_t reference,
		   const struct function *function, struct pttrace_event *event)
{
	const struct recorded_signature *signature =
		signature_for(recording, reference >> VALUES_OFFSET_BITS, event);

	/* A resumed call has its age in that place. */
	if (!signature || !function || function->entry != signature->entry ||
	    event->notes & (PTTRACE_SAME_CALL | PTTRACE_UNWOUND))
		return;
	event->notes |= PTTRACE_HAS_VALUES;
	event->values_low = (uint32_t)reference;
	event->values_high = (uint8_t)(reference >> 32);
}

size_t values_text(const struct recording *recording, const struct pttrace_event *event, char *text,
		   size_t capacity)
{
	off_t offset = (off_t)event->values_high << 32 | event->values_low;
	const struct recorded_signature *signature;
	uint8_t bytes[VALUES_SIZE_MAX];
	ssize_t got = pread(recording->fd, bytes, FIRST_READ, offset);
	struct cursor cursor = cursor_over(bytes, MAX(got, 0));
	size_t size = cursor_u16(&cursor);

	if (size > cursor_left(&cursor)) {
		got = pread(recording->fd, bytes, MIN(size, sizeof(bytes)), offset + 2);
		cursor = cursor_over(bytes, MAX(got, 0));
	}
	cursor = cursor_part(&cursor, size);
	signature = signature_for(recording, cursor_u32(&cursor), event);
	if (!signature || cursor.failed)
		return 0;
	return template_format(signature->templates[event->kind == PTTRACE_LEAVE], cursor.at,
			       cursor_left(&cursor), text, capacity);
}
