/* QEMU turns a vfork into a fork. Here the parent waits for the child's exec or exit, and then
 * gets what the child changed in the frames near the top of the stack. That is where posix_spawn()
 * and its like leave the error of an exec that failed. */
#include "src/record/engines/emulate/plugin/plugin.h"

#include <sys/mman.h>
#include <sys/wait.h>

struct vfork_state {
	pthread_mutex_t child; /* held until its exec or exit */
	atomic_bool began;
	uint8_t *stack;
	size_t size;
	uint8_t before[PAGE], after[PAGE];
};

static _Thread_local struct vfork_state *in_progress;
static struct vfork_state *own_vfork; /* that made this process */

void vfork_prepare(uint64_t stack_pointer)
{
	struct vfork_state *vfork_state = mmap(NULL, sizeof(*vfork_state), PROT_READ | PROT_WRITE,
					       MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (vfork_state == MAP_FAILED)
		return;
	liveness_init(&vfork_state->child);
	vfork_state->stack = (uint8_t *)stack_pointer;
	if (guest_has_byte(vfork_state->stack))
		vfork_state->size =
			guest_has_byte(vfork_state->stack + PAGE) ? PAGE : -stack_pointer % PAGE;
	memcpy(vfork_state->before, vfork_state->stack, vfork_state->size);
	memcpy(vfork_state->after, vfork_state->before, vfork_state->size);
	in_progress = vfork_state;
}

void vfork_in_child(void)
{
	if (own_vfork)
		munmap(own_vfork, sizeof(*own_vfork));
	own_vfork = in_progress;
	in_progress = NULL;
	if (own_vfork) {
		pthread_mutex_lock(&own_vfork->child);
		own_vfork->began = true;
	}
}

void vfork_share_stack(void)
{
	if (own_vfork)
		memcpy(own_vfork->after, own_vfork->stack, own_vfork->size);
}

static bool has_ended(pid_t child)
{
	siginfo_t ending = { 0 };

	return waitid(P_PID, child, &ending, WEXITED | WNOHANG | WNOWAIT) || ending.si_pid;
}

void vfork_in_parent(int64_t child)
{
	struct vfork_state *vfork_state = in_progress;

	if (!vfork_state)
		return;
	while (child > 0 && !vfork_state->began && !has_ended((pid_t)child))
		nanosleep(&(struct timespec){ .tv_nsec = 100 * 1000 }, NULL);
	pthread_mutex_lock(&vfork_state->child);
	pthread_mutex_unlock(&vfork_state->child);
	for (size_t i = 0; i < vfork_state->size; i++)
		if (vfork_state->after[i] != vfork_state->before[i])
			vfork_state->stack[i] = vfork_state->after[i];
	munmap(vfork_state, sizeof(*vfork_state));
	in_progress = NULL;
}
