/* Forced into the compilation of the kernel's Intel PT driver: its MSR accesses and CPUID go to
 * the model. */
#pragma once

#include <linux/perf_event.h>

#include "hooks.h"

#undef rdmsrl
#define rdmsrl(msr, value) ((value) = pt_model_rdmsr(msr))
#define wrmsrl pt_model_wrmsr
#define rdmsrl_safe_on_cpu(cpu, msr, value) (*(value) = 0)
#define cpuid_count pt_model_cpuid
#define cpuid(leaf, ...) pt_model_cpuid(leaf, 0, __VA_ARGS__)

/* The driver has its own. */
#undef pr_fmt
