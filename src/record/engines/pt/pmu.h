/* The intel_pt PMU, as sysfs describes it. */
#pragma once

#include "decoder/perfdata/writer.h"
#include "src/record/record.h"

struct pmu {
	uint32_t type;
	bool has_cycles;                                     /* and a PSB period that can be set */
	uint32_t mtc_periods, psb_periods, cycle_thresholds; /* bit N: the value N is allowed */
	bool has_ptwrite;
	uint32_t address_ranges;
	uint8_t nominal_ratio;
	uint32_t tsc_ratio_numerator, tsc_ratio_denominator;
};

/* Fails with PTTRACE_EUNAVAILABLE, and the reason why this machine has none. */
int pmu_read(struct pmu *pmu, struct pttrace_error *error);

/* The value for attr.config. @timing is not the default. */
uint64_t pmu_config(const struct pmu *pmu, enum record_timing timing, uint64_t ring_size);

/* The bits that attr.config also needs if the event is to have address filters. */
uint64_t pmu_filter_config(const struct pmu *pmu);

/* Copies the conversion from TSC to time out of an event's control page. */
int pmu_read_clock(const struct perf_event_mmap_page *control, struct perf_pt *pt,
		   struct pttrace_error *error);
