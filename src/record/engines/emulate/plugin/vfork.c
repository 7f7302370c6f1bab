/* QEMU makes a plain fork of a vfork. Here the parent waits for the child's exec or exit, and then
 * gets what the child changed in the frames near the top of the stack. That is where posix_spawn()
 * and its like leave the error of an exec that failed. */
#include "src/record/engines/emulate/plugin/plugin.h"

#include <sys/mman.h>
#include <sys/wait.h>

struct loan {
	pthread_mutex_t child; /* held until its exec or exit */
	atomic_bool began;
	uint8_t *stack;
	size_t size;
	uint8_t before[PAGE], after[PAGE];
};

static _Thread_local struct loan *lent; /* by the vfork in progress */
static struct loan *borrowed;           /* by this process */

void vfork_prepare(uint64_t stack_pointer)
{
	struct loan *loan = mmap(NULL, sizeof(*loan), PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (loan == MAP_FAILED)
		return;
	life_init(&loan->child);
	loan->stack = (uint8_t *)stack_pointer;
	if (guest_has_byte(loan->stack))
		loan->size = guest_has_byte(loan->stack + PAGE) ? PAGE : -stack_pointer % PAGE;
	memcpy(loan->before, loan->stack, loan->size);
	memcpy(loan->after, loan->before, loan->size);
	lent = loan;
}

void vfork_in_child(void)
{
	borrowed = lent;
	lent = NULL;
	if (borrowed) {
		pthread_mutex_lock(&borrowed->child);
		borrowed->began = true;
	}
}

void vfork_share_stack(void)
{
	if (borrowed)
		memcpy(borrowed->after, borrowed->stack, borrowed->size);
}

static bool has_ended(pid_t child)
{
	siginfo_t ending = { 0 };

	return waitid(P_PID, child, &ending, WEXITED | WNOHANG | WNOWAIT) || ending.si_pid;
}

void vfork_in_parent(int64_t child)
{
	struct loan *loan = lent;

	if (!loan)
		return;
	while (child > 0 && !loan->began && !has_ended((pid_t)child))
		nanosleep(&(struct timespec){ .tv_nsec = 100 * 1000 }, NULL);
	pthread_mutex_lock(&loan->child);
	pthread_mutex_unlock(&loan->child);
	for (size_t i = 0; i < loan->size; i++)
		if (loan->after[i] != loan->before[i])
			loan->stack[i] = loan->after[i];
	munmap(loan, sizeof(*loan));
	lent = NULL;
}
