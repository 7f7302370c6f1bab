/* Where the kernel calls the model. */
#pragma once

#include <linux/types.h>

struct pt_regs;

u64 pt_model_rdmsr(u32 msr);
void pt_model_wrmsr(u32 msr, u64 value);
void pt_model_cpuid(u32 leaf, u32 subleaf, u32 *eax, u32 *ebx, u32 *ecx, u32 *edx);

/* Both are called with interrupts off. */
void pt_model_enter_user(struct pt_regs *regs);
void pt_model_leave_user(struct pt_regs *regs);
