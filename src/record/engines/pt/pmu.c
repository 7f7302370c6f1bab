#include "src/record/engines/pt/pmu.h"

#include "src/record/host/machine.h"
#include "src/record/host/proc.h"
#include "support/text.h"

#include <string.h>

#define PMU "/sys/bus/event_source/devices/intel_pt"

/* perf's choices: an MTC packet every 2^3 crystal ticks, a PSB about every 2^(3+11) bytes. */
#define MTC_PERIOD 3
#define PSB_PERIOD 3
#define PSBS_PER_RING 32

/* A CYC packet only after 2^(N-1) cycles; with 0, before every packet that can have one. */
#define NORMAL_CYCLE_THRESHOLD 5
#define FINE_CYCLE_THRESHOLD 0

/* Older kernels lack some of the files. */
static uint32_t read_number(const char *name, int base)
{
	char text[32];

	return proc_read(text, sizeof(text), PMU "/%s", name) ? strtoul(text, NULL, base) : 0;
}

static int explain_absence(struct pttrace_error *error)
{
	struct machine machine = machine_identify();
	bool is_amd = !strcmp(machine.vendor, "AuthenticAMD");

	if (!machine.is_intel)
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"%s processors have no Intel PT; use another engine, or an Intel machine",
			is_amd ? "AMD" : machine.vendor);
	if (machine.has_pt)
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"the processor has Intel PT, but the kernel offers no " PMU
			"; check that /sys is mounted, that the kernel has CONFIG_CPU_SUP_INTEL, and that the firmware does not use PT itself (see dmesg)");
	if (machine.is_guest)
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"this virtual machine has no Intel PT; use another engine, the host, or a bare-metal instance");
	return error_set(
		error, PTTRACE_EUNAVAILABLE,
		"this processor has no Intel PT; use another engine, or Broadwell or later, with Processor Trace on in the firmware");
}

int pmu_read(struct pmu *pmu, struct pttrace_error *error)
{
	char ratio[32], *colon;

	*pmu = (struct pmu){ .type = read_number("type", 10) };
	if (!pmu->type)
		return explain_absence(error);
	pmu->has_cycles = read_number("caps/psb_cyc", 16);
	if (pmu->has_cycles) {
		pmu->psb_periods = read_number("caps/psb_periods", 16);
		pmu->cycle_thresholds = read_number("caps/cycle_thresholds", 16);
	}
	if (read_number("caps/mtc", 16))
		pmu->mtc_periods = read_number("caps/mtc_periods", 16);
	if (read_number("caps/ip_filtering", 16))
		pmu->address_ranges = read_number("caps/num_address_ranges", 16);
	pmu->has_ptwrite = read_number("caps/ptwrite", 16);
	pmu->nominal_ratio = read_number("max_nonturbo_ratio", 10);
	if (proc_read(ratio, sizeof(ratio), PMU "/tsc_art_ratio")) {
		pmu->tsc_ratio_numerator = strtoul(ratio, &colon, 10);
		pmu->tsc_ratio_denominator = *colon ? strtoul(colon + 1, NULL, 10) : 0;
	}
	return 0;
}

/* @value at the bits that a file such as "config:14-17" names; 0 if the kernel has no such term. */
static uint64_t term(const char *name, uint64_t value)
{
	static const char prefix[] = "config:";
	char text[32];

	if (!proc_read(text, sizeof(text), PMU "/format/%s", name) || !starts_with(text, prefix))
		return 0;
	return value << (strtoul(text + strlen(prefix), NULL, 10) & 63);
}

/* @wanted if it is allowed, else the nearest lower value that is, else the lowest. */
static unsigned allowed_value(uint32_t allowed, unsigned wanted)
{
	uint32_t up_to_wanted = allowed & ((2U << wanted) - 1);

	if (up_to_wanted)
		return 31 - __builtin_clz(up_to_wanted);
	return allowed ? __builtin_ctz(allowed) : 0;
}

/* After a loss, and at the start of a snapshot, the trace before the next PSB cannot be read. */
static unsigned psb_period(uint64_t ring_size)
{
	unsigned period = PSB_PERIOD;

	while (period && (UINT64_C(2048) << period) * PSBS_PER_RING > ring_size)
		period--;
	return period;
}

uint64_t pmu_config(const struct pmu *pmu, enum record_timing timing, uint64_t ring_size)
{
	unsigned threshold = timing == TIMING_FINE ? FINE_CYCLE_THRESHOLD : NORMAL_CYCLE_THRESHOLD;
	uint64_t config = term("tsc", 1);

	/* Kernels from before these two terms always trace branches. */
	if (term("pt", 1) && term("branch", 1))
		config |= term("pt", 1) | term("branch", 1);
	/* The FUP says where the PTWRITE instruction is. */
	if (pmu->has_ptwrite)
		config |= term("ptw", 1) | term("fup_on_ptw", 1);
	/* Without MTC, a PSB brings the only timestamps, so it stays at its shortest period. */
	if (pmu->mtc_periods)
		config |=
			term("mtc", 1) |
			term("mtc_period", allowed_value(pmu->mtc_periods, MTC_PERIOD)) |
			term("psb_period", allowed_value(pmu->psb_periods, psb_period(ring_size)));
	if (timing == TIMING_COARSE || !pmu->has_cycles)
		return config;
	config |= term("cyc", 1) |
		  term("cyc_thresh", allowed_value(pmu->cycle_thresholds | 1, threshold));
	/* Each return then has a packet, and so a time, of its own. */
	return timing == TIMING_FINE ? config | term("noretcomp", 1) : config;
}

uint64_t pmu_filter_config(const struct pmu *pmu)
{
	/* With erratum SKL014, the trace does not say which call of several left a range. A reader
	 * then cannot follow the processor's stack of calls, which compressed returns refer to. */
	return pmu->address_ranges ? term("noretcomp", 1) : 0;
}

int pmu_read_clock(const struct perf_event_mmap_page *control, struct perf_pt *pt,
		   struct pttrace_error *error)
{
	uint32_t sequence;
	bool usable;

	do {
		sequence = __atomic_load_n(&control->lock, __ATOMIC_ACQUIRE);
		usable = control->cap_user_time_zero;
		pt->time_zero = control->time_zero;
		pt->time_mult = control->time_mult;
		pt->time_shift = control->time_shift;
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
	} while (sequence & 1 || sequence != __atomic_load_n(&control->lock, __ATOMIC_RELAXED));
	if (usable)
		return 0;
	return error_set(
		error, PTTRACE_EUNAVAILABLE,
		"the kernel's clock is not a stable TSC, so trace cannot be matched to threads; see `dmesg | grep -i tsc`, and boot with tsc=reliable if it is sound");
}
