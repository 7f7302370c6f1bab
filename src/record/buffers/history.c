#include "src/record/buffers/history.h"

#include "src/record/buffers/ring.h"

#include <stdlib.h>
#include <string.h>

bool history_add(struct history *history, const void *bytes, uint64_t size)
{
	uint64_t kept = size < history->size ? size : history->size;
	const uint8_t *from = (const uint8_t *)bytes + (size - kept);
	struct iovec parts[2];

	if (!history->bytes)
		history->bytes = malloc(history->size);
	if (!history->bytes)
		return false;
	history->total += size;
	ring_span(history->bytes, history->size, history->total - kept, history->total, parts);
	memcpy(parts[0].iov_base, from, parts[0].iov_len);
	memcpy(parts[1].iov_base, from + parts[0].iov_len, parts[1].iov_len);
	return true;
}

bool history_add_span(struct history *history, const struct iovec parts[2])
{
	return history_add(history, parts[0].iov_base, parts[0].iov_len) &&
	       history_add(history, parts[1].iov_base, parts[1].iov_len);
}

uint64_t history_held(const struct history *history)
{
	return history->total < history->size ? history->total : history->size;
}

void history_span(const struct history *history, struct iovec parts[2])
{
	parts[0] = parts[1] = (struct iovec){ 0 };
	if (history->bytes)
		ring_span(history->bytes, history->size, history->total - history_held(history),
			  history->total, parts);
}

void history_free(struct history *history)
{
	free(history->bytes);
	*history = (struct history){ .size = history->size };
}
