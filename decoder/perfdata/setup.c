/* How Intel PT was configured, and whether that left anything to decode. */
#include "decoder/perfdata/scan.h"

#define REMEDY "record with `pttrace record` or `perf record -e intel_pt//u`"

int scan_aux_info(struct scan *scan, struct cursor body)
{
	const char *filter;

	scan->aux_type = (uint32_t)cursor_u64(&body);
	/* Older versions of perf wrote fewer words; the cursor gives 0 for the rest. */
	for (size_t i = 0; i < PT_INFO_COUNT; i++)
		scan->pt_info[i] = cursor_u64(&body);
	filter = cursor_string(&body);
	if (scan->aux_type != AUX_TYPE_INTEL_PT || !scan->pt_info[PT_INFO_FILTER_LENGTH])
		return 0;
	return scan_filters(scan, filter);
}

static const struct event_type *find_pt_event(const struct scan *scan)
{
	for (size_t i = 0; scan->aux_type == AUX_TYPE_INTEL_PT && i < scan->event_types.count; i++)
		if (scan->event_types.items[i]->pmu == scan->pt_info[PT_INFO_PMU])
			return scan->event_types.items[i];
	return NULL;
}

static bool has_aux_samples(const struct scan *scan)
{
	for (size_t i = 0; i < scan->event_types.count; i++)
		if (scan->event_types.items[i]->samples_aux)
			return true;
	return false;
}

/* NULL if there are calls to decode. */
static const char *why_no_calls(const struct scan *scan, const struct event_type *event)
{
	bool sampled = !scan->pieces.count && has_aux_samples(scan);

	if (!event && scan->aux_type > AUX_TYPE_INTEL_PT)
		return "its hardware trace is not Intel PT";
	if (!event && scan->pieces.count)
		return "the records that describe its trace are missing";
	if (!event && scan->is_cut_short)
		return "it was cut short before any Intel PT trace";
	if (!event)
		return "it has no Intel PT event";
	if ((event->config & (PT_CONFIG_PASS_THROUGH | PT_CONFIG_BRANCH)) == PT_CONFIG_PASS_THROUGH)
		return sampled ? "it was recorded with branch=0, and only as AUX samples"
			       : "it was recorded with branch=0, which turns branch tracing off";
	if (sampled)
		return "its trace is in AUX samples (--aux-sample), which are short and unconnected";
	if (event->excludes_user)
		return "it traces only the kernel";
	if (scan->pieces.count)
		return NULL;
	if (scan->is_cut_short)
		return "it was cut short before any Intel PT trace";
	return scan->pt_info[PT_INFO_SNAPSHOT] ? "no snapshot was taken"
					       : "its Intel PT event produced no trace";
}

static void fill_setup(struct pt_setup *pt, const uint64_t *info, uint64_t config)
{
	uint64_t period_mask = info[PT_INFO_MTC_PERIOD_MASK];

	if (period_mask)
		pt->mtc_period = (config & period_mask) >> __builtin_ctzll(period_mask) & 15;
	pt->is_snapshot = info[PT_INFO_SNAPSHOT];
	pt->nominal_ratio = (uint8_t)info[PT_INFO_NOMINAL_RATIO];
	pt->tsc_ratio_numerator = (uint32_t)info[PT_INFO_TSC_NUMERATOR];
	pt->tsc_ratio_denominator = (uint32_t)info[PT_INFO_TSC_DENOMINATOR];
	if (config & info[PT_INFO_TSC_MASK] && info[PT_INFO_HAS_TIME_ZERO] &&
	    info[PT_INFO_TIME_SHIFT] < 64) {
		pt->time_zero = info[PT_INFO_TIME_ZERO];
		pt->time_mult = (uint32_t)info[PT_INFO_TIME_MULT];
		pt->time_shift = (uint16_t)info[PT_INFO_TIME_SHIFT];
	}
}

static bool describe(struct recording *recording, const uint64_t *info,
		     const struct event_type *event)
{
	uint64_t config = event->config;
	bool has_tsc = config & info[PT_INFO_TSC_MASK];

	if (!recording_set_fact(recording, "timing packets", "%s%s%s", has_tsc ? "TSC" : "no TSC",
				config & info[PT_INFO_MTC_MASK] ? ", MTC" : "",
				config & info[PT_INFO_CYC_MASK] ? ", CYC" : "") ||
	    !recording_set_fact(recording, "traced", "%s%s",
				event->excludes_kernel ? "user code" : "user and kernel code",
				info[PT_INFO_SNAPSHOT] ? ", in snapshots" : ""))
		return false;
	if (has_tsc && !recording->timed &&
	    !recording_warn(recording, "there are no times: the kernel gave no conversion for the "
				       "TSC, as with perf's -k option or in a virtual machine"))
		return false;
	if (!info[PT_INFO_PER_CPU] ||
	    (recording->timed && info[PT_INFO_SWITCHES] >= PT_SWITCH_RECORDS))
		return true;
	return recording_warn(recording,
			      "threads that shared a CPU cannot be told apart without %s; "
			      "record with perf's --per-thread",
			      recording->timed ? "switch records" : "times");
}

int settle_setup(struct scan *scan)
{
	struct recording *recording = scan->recording;
	const struct event_type *event = find_pt_event(scan);
	const char *reason;

	recording->timed = true;
	/* pttrace's own recordings can have other events, or none. */
	if (!scan->pieces.count && (recording->engine || recording->log_chunks.count)) {
		recording->engine = recording->engine ? recording->engine : "none";
		return 0;
	}
	reason = why_no_calls(scan, event);
	if (reason)
		return error_set(scan->error, PTTRACE_EFORMAT,
				 "%s has no calls to show: %s; " REMEDY, recording->path, reason);
	/* Release 0.1 did not write FACT_TRACER_WORK. Its emulator's packets name no processor. */
	recording->has_tracer_work |= recording->engine && !recording->pt.family;
	recording->engine = recording->engine ? recording->engine : "pt";
	fill_setup(&recording->pt, scan->pt_info, event->config);
	recording->timed = recording->pt.time_mult != 0;
	return scan_allocated(scan, describe(recording, scan->pt_info, event));
}
