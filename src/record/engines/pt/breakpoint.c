#include "src/record/engines/pt/breakpoint.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <linux/hw_breakpoint.h>

struct event_set *breakpoint_open(struct recorder *recorder, const struct cpu_rings *rings,
				  pid_t pid, uint64_t address, bool with_stack,
				  struct pttrace_error *error)
{
	static const char what[] = "a hardware breakpoint";
	struct perf_event_attr attr = event_attr(recorder, PERF_TYPE_BREAKPOINT, 0);
	struct event_set *set;

	attr.bp_type = HW_BREAKPOINT_X;
	attr.bp_addr = address;
	attr.bp_len = sizeof(long);
	attr.wakeup_events = !with_stack;
	if (with_stack) {
		attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr.sample_regs_user = 1 << PERF_REG_X86_SP;
		attr.sample_stack_user = sizeof(uint64_t);
	}
	attr.remove_on_exec = 1; /* the next program may have other code at the address */
	set = event_set_open_in(recorder, pid, &attr, rings, what, error);
	if (!set && errno == EINVAL) {
		attr.remove_on_exec = 0; /* before Linux 5.13 */
		set = event_set_open_in(recorder, pid, &attr, rings, what, error);
	}
	if (set)
		event_set_enable(set, true);
	return set;
}
