#include "decoder/model/values.h"

#include "support/cursor.h"
#include "symbolize/values/template.h"

#include <sys/param.h>
#include <unistd.h>

/* A view asks for values in about the order of the file, so each thread keeps what it read last. */
struct window {
	uint64_t serial; /* of the recording */
	uint64_t offset;
	size_t size;
	uint8_t bytes[2 * VALUES_SIZE_MAX];
};

struct recorded_signature {
	uint64_t entry;           /* 0 for a function that the log knows by name */
	const char *templates[2]; /* of the arguments and of the result */
};

bool recording_add_signature(struct recording *recording, uint32_t number, const void *payload,
			     size_t size)
{
	static _Atomic uint64_t last_serial;
	struct recorded_signature *signature = arena_alloc(&recording->arena, sizeof(*signature));
	struct cursor cursor = cursor_over(payload, size);

	if (!signature)
		return false;
	if (!recording->values_serial)
		recording->values_serial = ++last_serial;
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

static struct cursor values_in(const struct window *window, uint64_t offset)
{
	struct cursor cursor = cursor_over(window->bytes, window->size);

	cursor_take(&cursor, offset - window->offset);
	return cursor.failed || cursor_left(&cursor) < 2
		       ? (struct cursor){ .failed = true }
		       : cursor_part(&cursor, cursor_u16(&cursor));
}

static struct cursor read_values(const struct recording *recording, uint64_t offset)
{
	static _Thread_local struct window window;
	struct cursor values = values_in(&window, offset);
	ssize_t size;

	if (window.serial == recording->values_serial && !values.failed)
		return values;
	size = pread(recording->fd, window.bytes, sizeof(window.bytes), (off_t)offset);
	window.serial = recording->values_serial;
	window.offset = offset;
	window.size = MAX(size, 0);
	return values_in(&window, offset);
}

size_t values_text(const struct recording *recording, const struct pttrace_event *event, char *text,
		   size_t capacity)
{
	struct cursor cursor =
		read_values(recording, (uint64_t)event->values_high << 32 | event->values_low);
	const struct recorded_signature *signature;

	signature = signature_for(recording, cursor_u32(&cursor), event);
	if (!signature || cursor.failed)
		return 0;
	return template_format(signature->templates[event->kind == PTTRACE_LEAVE], cursor.at,
			       cursor_left(&cursor), text, capacity);
}
