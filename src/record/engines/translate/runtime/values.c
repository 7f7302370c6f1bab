/* Logs arguments and results. The kernel reads the program's memory, so a bad pointer, or one that
 * another thread frees meanwhile, is only unreadable. */
#include "src/record/engines/translate/runtime/assembler.h"
#include "src/record/engines/translate/runtime/cache.h"

#include <asm/prctl.h>
#include <sys/param.h>
#include <sys/uio.h>

/* Returns how many bytes it got: a string can end just before a page that is not mapped. */
static size_t read_some(const struct runtime_thread *thread, void *to, uint64_t from, size_t size)
{
	size_t first = MIN(size, CHANNEL_PAGE - from % CHANNEL_PAGE);
	const struct iovec local = { to, size },
			   remote[] = { { (void *)from, first },
					{ (char *)from + first, size - first } };
	long count = raw_syscall(SYS_process_vm_readv, thread->own_pid, &local, 1, remote, 2, 0);

	return raw_failed(count) ? 0 : count;
}

static bool read_word(const struct runtime_thread *thread, uint64_t from, uint64_t *word)
{
	return read_some(thread, word, from, sizeof(*word)) == sizeof(*word);
}

static bool read_base(const struct runtime_thread *thread, const struct regs *regs, uint64_t entry,
		      const struct capture *capture, uint64_t *value)
{
	uint64_t vectors[8], offset = 0;

	if (capture->base < CAPTURE_XMM0) {
		*value = regs->r[capture->base];
		return true;
	}
	if (capture->base < CAPTURE_THREAD) {
		read_vectors(vectors);
		*value = vectors[capture->base - CAPTURE_XMM0];
		return thread->has_own_vectors;
	}
	if (raw_syscall(SYS_arch_prctl, ARCH_GET_FS, value) ||
	    (capture->base == CAPTURE_THREAD_SLOT &&
	     !read_word(thread, entry + capture->slot, &offset)))
		return false;
	*value += offset;
	return true;
}

/* Returns the length, or CAPTURE_UNREADABLE. @count is for CAPTURE_COUNTED. */
static unsigned capture_into(const struct runtime_thread *thread, const struct capture *capture,
			     uint64_t value, uint64_t count, uint8_t *bytes)
{
	size_t size = capture->size == CAPTURE_COUNTED ? count : capture->size, length = 0;

	if (!capture->loads) {
		size = MIN(size, sizeof(value));
		memcpy(bytes, &value, size);
		return size;
	}
	value += capture->offsets[0];
	for (unsigned i = 1; i < capture->loads; i++) {
		if (!read_word(thread, value, &value))
			return CAPTURE_UNREADABLE;
		value += capture->offsets[i];
	}
	if (capture->size != CAPTURE_STRING) {
		size = MIN(size, CAPTURE_TEXT_MAX);
		return read_some(thread, bytes, value, size) == size ? size : CAPTURE_UNREADABLE;
	}
	size = read_some(thread, bytes, value, CAPTURE_TEXT_MAX);
	while (length < size && bytes[length])
		length++;
	return length < size || size == CAPTURE_TEXT_MAX ? length : CAPTURE_UNREADABLE;
}

void log_values(struct runtime_thread *thread, const struct regs *regs, uint64_t entry,
		const struct capture_list *list)
{
	uint8_t *record, *at, *previous = NULL;

	if (!list->count)
		return;
	record = log_room(thread, 1 + VALUES_SIZE_MAX);
	at = record + 3;
	put_32(&at, list->tag);
	for (uint32_t i = 0; i < list->count; i++) {
		const struct capture *capture = &list->items[i];
		bool has_count = previous && *previous == sizeof(uint64_t);
		uint64_t value = 0, count = 0;

		if (has_count)
			memcpy(&count, previous + 1, sizeof(count));
		*at = read_base(thread, regs, entry, capture, &value) &&
				      (has_count || capture->size != CAPTURE_COUNTED)
			      ? capture_into(thread, capture, value, count, at + 1)
			      : CAPTURE_UNREADABLE;
		previous = at;
		at += 1 + (*at == CAPTURE_UNREADABLE ? 0 : *at);
	}
	log_record(thread, CALL_VALUES, at - record - 3, at);
}
