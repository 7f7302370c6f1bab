/* The processors that are modelled, and their CPUID leaves and MSRs. */
#include <linux/init.h>
#include <linux/moduleparam.h>

#include <asm/cpufeature.h>
#include <asm/msr.h>

#include "model.h"

#define PLATFORM_INFO 0xce
#define OUTPUT_BASE 0x560
#define OUTPUT_MASK_PTRS 0x561
#define CTL 0x570
#define STATUS 0x571
#define ADDR0_A 0x580

#define STATUS_TRIGGER_EN BIT(2)
#define STATUS_STOPPED BIT(5)

/* Chosen by the model number that QEMU reports. */
static const struct processor processors[] = {
	{ 61, 0x01, 0x1 },                             /* Broadwell */
	{ 165, 0x0f, 0x7, 0x2490002, 0x3f3fff, true }, /* Comet Lake */
	{ 151, 0x1f, 0x7, 0x2490002, 0x3f003f },       /* Alder Lake */
};

const struct processor *pt_processor;

DEFINE_PER_CPU(struct tracer, pt_tracer);

void pt_model_cpuid(u32 leaf, u32 subleaf, u32 *eax, u32 *ebx, u32 *ecx, u32 *edx)
{
	*eax = *ebx = *ecx = *edx = 0;
	if (leaf == 0x14 && subleaf == 0) {
		*eax = pt_processor->ranges != 0;
		*ebx = pt_processor->features;
		*ecx = pt_processor->outputs;
	} else if (leaf == 0x14 && subleaf == 1) {
		*eax = pt_processor->ranges;
		*ebx = pt_processor->periods;
	} else if (leaf == 0x15 && pt_processor->ranges) {
		*eax = 1;
		*ebx = TSC_PER_CRYSTAL;
	}
}

u64 pt_model_rdmsr(u32 msr)
{
	const struct tracer *tracer = raw_cpu_ptr(&pt_tracer);

	switch (msr) {
	case PLATFORM_INFO:
		return NOMINAL_RATIO << 8;
	case OUTPUT_BASE:
		return tracer->output_base;
	case OUTPUT_MASK_PTRS:
		return (u64)tracer->output_offset << 32 | tracer->table_offset;
	case STATUS:
		return (u64)tracer->byte_count << 32 | (tracer->stopped ? STATUS_STOPPED : 0) |
		       (trigger_en(tracer) ? STATUS_TRIGGER_EN : 0);
	default:
		BUG();
	}
}

/* For tests, as /sys/module/pt_model/parameters/traced_ticks; steps.c counts the rest. */
static unsigned long traced_ticks;
module_param(traced_ticks, ulong, 0444);

static void write_ctl(struct tracer *tracer, u64 value)
{
	bool was_on = trigger_en(tracer);

	/* The processor would raise #GP. */
	BUG_ON(tracer->ctl & value & CTL_TRACE_EN && tracer->ctl != value);
	steps_confirm_interrupt();
	tracer->now = rdtsc();
	if (tracer->ctl & CTL_TRACE_EN)
		traced_ticks += tracer->now - tracer->last_ctl;
	tracer->last_ctl = tracer->now;
	if (was_on && !(value & CTL_TRACE_EN))
		packets_disable(tracer);
	tracer->ctl = value;
	if (!(value & CTL_TRACE_EN))
		tracer->wants_interrupt = false; /* the driver is about to look for itself */
	else if (!was_on && !tracer->stopped)
		packets_enable(tracer);
}

void pt_model_wrmsr(u32 msr, u64 value)
{
	struct tracer *tracer = this_cpu_ptr(&pt_tracer);

	/* The processor would raise #GP. */
	BUG_ON(msr != CTL && tracer->ctl & CTL_TRACE_EN);
	switch (msr) {
	case CTL:
		write_ctl(tracer, value);
		break;
	case OUTPUT_BASE:
		tracer->output_base = value;
		break;
	case OUTPUT_MASK_PTRS:
		tracer->output_offset = value >> 32;
		tracer->table_offset = value;
		break;
	case STATUS:
		tracer->byte_count = value >> 32 & GENMASK(16, 0);
		tracer->stopped = value & STATUS_STOPPED;
		break;
	case ADDR0_A ... ADDR0_A + 2 * RANGES - 1:
		tracer->ranges[(msr - ADDR0_A) / 2][msr % 2] = value;
		break;
	default:
		BUG();
	}
}

/* Runs before the driver looks for the feature. */
static int __init pt_model_init(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(processors); i++)
		if (boot_cpu_data.x86_vendor == X86_VENDOR_INTEL &&
		    boot_cpu_data.x86_model == processors[i].model)
			pt_processor = &processors[i];
	if (!pt_processor)
		return 0;
	setup_force_cpu_cap(X86_FEATURE_INTEL_PT);
	steps_init();
	return 0;
}
core_initcall(pt_model_init);
