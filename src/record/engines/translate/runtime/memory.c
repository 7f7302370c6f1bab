/* What the runtime would otherwise get from libc. */
#include "src/record/engines/translate/runtime/runtime.h"

#include <errno.h>

enum {
	UNLOCKED,
	LOCKED,
	CONTENDED
};

void lock(struct lock *lock)
{
	uint32_t expected = UNLOCKED;

	if (!atomic_compare_exchange_strong(&lock->futex, &expected, LOCKED))
		while (atomic_exchange(&lock->futex, CONTENDED) != UNLOCKED)
			raw_syscall(SYS_futex, &lock->futex, FUTEX_WAIT_PRIVATE, CONTENDED);
	lock->stack = (uint64_t)__builtin_frame_address(0);
}

void unlock(struct lock *lock)
{
	lock->stack = 0;
	if (atomic_exchange(&lock->futex, UNLOCKED) == CONTENDED)
		raw_syscall(SYS_futex, &lock->futex, FUTEX_WAKE_PRIVATE, 1);
}

void unlock_if_held_by(struct lock *lock, const struct runtime_thread *thread)
{
	if (lock->stack - (uint64_t)thread < THREAD_MEMORY)
		unlock(lock);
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
