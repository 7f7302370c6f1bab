/* Forced into the compilation of the kernel's entry code: the model sees each change of privilege
 * level, as the processor would. */
#pragma once

#include <linux/sched/task_stack.h>

#include <asm/entry-common.h>

#include "hooks.h"

static __always_inline void pt_model_before_user(struct pt_regs *regs, unsigned long work)
{
	arch_exit_to_user_mode_prepare(regs, work);
	pt_model_enter_user(regs);
}

static __always_inline void pt_model_after_user(struct pt_regs *regs)
{
	pt_model_leave_user(regs);
	arch_enter_from_user_mode(regs);
}

#undef arch_exit_to_user_mode_prepare
#undef arch_enter_from_user_mode
#define arch_exit_to_user_mode_prepare pt_model_before_user
#define arch_enter_from_user_mode pt_model_after_user
