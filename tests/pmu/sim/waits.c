/* The machine runs while the recorder waits. A launched program's flow starts once the real one has
 * ended, which the recorder learns only when the flow has ended too. */
#include "tests/pmu/sim/sim.h"

#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

int __real_epoll_wait(int epoll, struct epoll_event *events, int most, int timeout);
pid_t __real_waitpid(pid_t pid, int *status, int options);

static bool is_tracing(void)
{
	for (const struct event *event = sim.events; event < sim.events + EVENTS_MAX; event++)
		if (event->fd && event->attr.type == PT_TYPE)
			return !sim.finished;
	return false;
}

static bool has_ended(const siginfo_t *child)
{
	return child->si_pid == sim.pid && child->si_code != CLD_TRAPPED &&
	       child->si_code != CLD_STOPPED;
}

int __wrap_epoll_wait(int epoll, struct epoll_event *events, int most, int timeout);
int __wrap_epoll_wait(int epoll, struct epoll_event *events, int most, int timeout)
{
	siginfo_t child = { 0 };
	char wakes[PAGE];
	int count;

	if (is_tracing() &&
	    (sim.attached ||
	     (!waitid(P_PID, sim.pid, &child, WEXITED | WNOHANG | WNOWAIT) && has_ended(&child))))
		machine_run();
	count = __real_epoll_wait(epoll, events, most, timeout);
	/* Polling a perf event clears its readiness. */
	for (int i = 0; i < count; i++)
		if (event_of(events[i].data.fd) &&
		    read(events[i].data.fd, wakes, sizeof(wakes)) <= 0)
			sim_panic("an event was ready for no reason");
	return count;
}

pid_t __wrap_waitpid(pid_t pid, int *status, int options);
pid_t __wrap_waitpid(pid_t pid, int *status, int options)
{
	siginfo_t child = { 0 };

	if (pid != -1 || !is_tracing())
		return __real_waitpid(pid, status, options);
	if (waitid(P_ALL, 0, &child, WEXITED | WSTOPPED | WNOHANG | WNOWAIT))
		return -1;
	return !child.si_pid || has_ended(&child) ? 0
						  : __real_waitpid(child.si_pid, status, options);
}
