/* A model of the Intel PT hardware, after the Intel SDM, volume 3C, for a guest kernel whose perf
 * core and PT driver are the real ones.
 *
 * While tracing is on, user code is single-stepped, so any program can be traced, slowly. Kernel
 * code is not traced. There is one erratum, and no overflows or changes of frequency. */
#pragma once

#include <linux/bits.h>
#include <linux/percpu.h>

#include "hooks.h"

/* IA32_RTIT_CTL */
#define CTL_TRACE_EN BIT(0)
#define CTL_CYC_EN BIT(1)
#define CTL_USER BIT(3)
#define CTL_TOPA BIT(8)
#define CTL_MTC_EN BIT(9)
#define CTL_TSC_EN BIT(10)
#define CTL_DIS_RETC BIT(11)
#define CTL_PTW_EN BIT(12)
#define CTL_FUP_ON_PTW BIT(5)
#define CTL_MTC_FREQ(ctl) ((ctl) >> 14 & 15)
#define CTL_CYC_THRESH(ctl) ((ctl) >> 19 & 15)
#define CTL_PSB_FREQ(ctl) ((ctl) >> 24 & 15)
#define CTL_ADDR_CFG(ctl, range) ((ctl) >> (32 + 4 * (range)) & 15)

#define RANGES 2
#define RETURNS_MAX 64
#define NOMINAL_RATIO 26

/* A step takes thousands of TSC ticks, so the crystal clock is as slow as TMA packets allow. */
#define TSC_PER_CRYSTAL 500

struct processor {
	u8 model;
	u32 features, outputs; /* CPUID.(14H,0): EBX and ECX */
	u32 ranges, periods;   /* CPUID.(14H,1): EAX and EBX */
	bool has_skl014; /* the erratum: a direct branch out of a range does not give its target */
};

#define FEATURE_PTWRITE BIT(4)
#define OUTPUT_MANY_REGIONS BIT(1)

/* NULL on a processor that is not modelled; then the model does nothing. */
extern const struct processor *pt_processor;

enum branch {
	NOT_A_BRANCH,
	CONDITIONAL,
	JUMP,
	INDIRECT_JUMP,
	CALL,
	INDIRECT_CALL,
	RETURN,
	SYSCALL,
};

/* One CPU's trace unit. */
struct tracer {
	u64 ctl, output_base, ranges[RANGES][2];
	u32 table_offset, output_offset; /* the halves of IA32_RTIT_OUTPUT_MASK_PTRS */
	u32 byte_count;                  /* since the last PSB */
	bool stopped, wants_interrupt;

	bool packet_en;
	u64 now, last_ctl, last_cyc, last_mtc; /* TSC values */
	u64 last_ip;
	u8 tnt; /* pending bits, below a marker bit */
	u64 tnt_time;
	u64 returns[RETURNS_MAX];
	unsigned int return_top, return_count;
};

DECLARE_PER_CPU(struct tracer, pt_tracer);

static inline bool trigger_en(const struct tracer *tracer)
{
	return tracer->ctl & CTL_TRACE_EN && !tracer->stopped;
}

/* output.c */
void output_byte(struct tracer *tracer, u8 byte);

/* packets.c: each takes its time from tracer->now. */
void packets_enable(struct tracer *tracer);
void packets_disable(struct tracer *tracer);
void packets_enter_user(struct tracer *tracer, u64 ip);
void packets_interrupt(struct tracer *tracer, u64 ip);
/* An instruction that ends at @after has retired, and execution goes on at @ip. */
void packets_retire(struct tracer *tracer, enum branch branch, u64 after, u64 ip);
void packets_ptwrite(struct tracer *tracer, u64 ip, u64 value, bool is_wide);

/* steps.c */
void steps_init(void);
/* If this CPU has left user mode and the trace does not yet say so, it does from now on. */
void steps_confirm_interrupt(void);
