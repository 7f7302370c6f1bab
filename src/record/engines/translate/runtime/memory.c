/* What the runtime would otherwise get from libc. */
#include "src/record/engines/translate/runtime/runtime.h"

#include <errno.h>

enum {
	UNLOCKED,
	LOCKED,
	CONTENDED
};

void lock(_Atomic uint32_t *futex)
{
	uint32_t expected = UNLOCKED;

	if (atomic_compare_exchange_strong(futex, &expected, LOCKED))
		return;
	while (atomic_exchange(futex, CONTENDED) != UNLOCKED)
		raw_syscall(SYS_futex, futex, FUTEX_WAIT, CONTENDED);
}

void unlock(_Atomic uint32_t *futex)
{
	if (atomic_exchange(futex, UNLOCKED) == CONTENDED)
		raw_syscall(SYS_futex, futex, FUTEX_WAKE, 1);
}

void *map_pages(uint64_t hint, uint64_t size, int protection)
{
	long pages = raw_syscall(SYS_mmap, hint, size, protection,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return raw_failed(pages) ? NULL : (void *)pages;
}

void unmap_pages(const void *pages, uint64_t size)
{
	raw_syscall(SYS_munmap, pages, size);
}

/* The kernel reads the 8 bytes of a signal set before it finds the first argument wrong. */
static bool is_readable(uint64_t address)
{
	return address && raw_syscall(SYS_rt_sigprocmask, -1, address, NULL, 8) != -EFAULT;
}

bool read_program(void *to, uint64_t from, size_t size)
{
	uint64_t last = from + size - 8;

	if (!is_readable(from) || ((from ^ (last + 7)) >= CHANNEL_PAGE && !is_readable(last)))
		return false;
	memcpy(to, (const void *)from, size);
	return true;
}
