/* What a recording says of itself: perf's header features and pttrace's facts. */
#include "decoder/model/cpu.h"
#include "decoder/model/python.h"
#include "decoder/perfdata/note.h"
#include "decoder/perfdata/scan.h"

#include <sys/param.h>

static const char *const fact_keys[] = {
	[FEATURE_HOSTNAME] = "host",        [FEATURE_OS_RELEASE] = "kernel",
	[FEATURE_VERSION] = "perf version", [FEATURE_CPU_NAME] = "cpu name",
	[FEATURE_CPUID] = "cpuid",          [FEATURE_COMMAND_LINE] = "command line",
};

bool feature_is_wanted(uint64_t feature)
{
	return feature == FEATURE_BUILD_ID || (feature < COUNT_OF(fact_keys) && fact_keys[feature]);
}

static bool keep_text(struct recording *recording, const char **field, const char *text)
{
	*field = arena_printf(&recording->arena, "%s", text);
	return *field;
}

static bool take_min_duration(struct recording *recording, const char *value)
{
	char *unit;
	uint64_t number = strtoull(value, &unit, 10);

	recording->min_duration = number * (*unit == 's'   ? 1000000000
					    : *unit == 'm' ? 1000000
					    : *unit == 'u' ? 1000
							   : 1);
	return recording_warn(
		recording, "recorded with -t, so counts and totals cover only calls of %s or more",
		value);
}

static bool take_fact(struct recording *recording, const char *key, const char *value)
{
	if (strcmp(key, "engine") == 0)
		return keep_text(recording, &recording->engine, value);
	if (strcmp(key, "slowed") == 0)
		return keep_text(recording, &recording->slowed, value);
	if (strcmp(key, FACT_TRACER_WORK) == 0)
		return recording->has_tracer_work = true;
	if (strcmp(key, FACT_SYSCALL_TIME) == 0)
		recording->syscalls_are_off_cpu = recording->has_switches = true;
	if (strcmp(key, FACT_COSTS) == 0)
		return recording->has_costs = true;
	if (strcmp(key, FACT_PROBE_COST) == 0)
		recording->probe_cost = (uint16_t)MIN(strtoul(value, NULL, 10), UINT16_MAX);
	if (strcmp(key, FACT_PYTHON) == 0)
		recording->has_python_stubs = true;
	if (strcmp(key, FACT_MIN_DURATION) == 0 && !take_min_duration(recording, value))
		return false;
	if (strcmp(key, "warning") == 0)
		return recording_warn(recording, "%s", value);
	if (strcmp(key, "cpuid") != 0)
		return recording_set_fact(recording, key, "%s", value);
	if (!cpu_from_perf(&recording->pt, value))
		return recording_set_fact(recording, "cpu", "%s", value);
	return cpu_describe(recording);
}

int scan_fact(struct scan *scan, const char *key, const char *value)
{
	scan->is_full |= !strcmp(key, FACT_STOPPED_EARLY);
	return scan_allocated(scan, !*key || !*value || take_fact(scan->recording, key, value));
}

/* Before perf stored the size, it filled shorter ids up with zeros. */
static uint8_t unpadded_size(const uint8_t *bytes)
{
	static const uint8_t zeros[BUILD_ID_MAX], sizes[] = { 0, 8, 16 };

	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		if (memcmp(bytes + sizes[i], zeros, BUILD_ID_MAX - sizes[i]) == 0)
			return sizes[i];
	return BUILD_ID_MAX;
}

int scan_build_id(struct scan *scan, uint16_t misc, struct cursor body)
{
	struct mapped_file file = { 0 };
	const uint8_t *bytes;
	const char *path;
	uint8_t size;

	cursor_take(&body, sizeof(uint32_t)); /* the pid of a virtual machine */
	bytes = cursor_take(&body, BUILD_ID_MAX);
	size = (uint8_t)cursor_u32(&body);
	path = cursor_string(&body);
	if (body.failed || !bytes ||
	    (misc & PERF_RECORD_MISC_CPUMODE_MASK) > PERF_RECORD_MISC_HYPERVISOR)
		return 0;
	file.build_id.size =
		misc & MISC_BUILD_ID_SIZE && size <= BUILD_ID_MAX ? size : unpadded_size(bytes);
	memcpy(file.build_id.bytes, bytes, file.build_id.size);
	file.path = arena_printf(&scan->arena, "%s", path);
	return scan_allocated(scan, file.path && vec_push(&scan->build_ids, file));
}

static int scan_build_ids(struct scan *scan, struct cursor body)
{
	while (cursor_left(&body)) {
		uint16_t misc, size;
		const void *entry;

		cursor_take(&body, sizeof(uint32_t));
		misc = cursor_u16(&body);
		size = cursor_u16(&body) - sizeof(struct perf_event_header);
		entry = cursor_take(&body, size);
		if (entry && scan_build_id(scan, misc, cursor_over(entry, size)) < 0)
			return -1;
	}
	return 0;
}

/* Joins @count of perf's strings with spaces. Each has a length and is padded with NULs. */
static const char *join_strings(struct scan *scan, struct cursor body, uint32_t count)
{
	char *text = arena_alloc(&scan->arena, cursor_left(&body) + 1), *end = text;

	for (uint32_t i = 0; text && i < count; i++) {
		uint32_t size = cursor_u32(&body);
		const char *word = cursor_take(&body, size);

		if (body.failed || !word)
			break;
		if (i)
			*end++ = ' ';
		end = mempcpy(end, word, strnlen(word, size));
	}
	return text;
}

int scan_feature(struct scan *scan, uint64_t feature, struct cursor body)
{
	uint32_t count;
	const char *text;

	if (!feature_is_wanted(feature))
		return 0;
	if (feature == FEATURE_BUILD_ID)
		return scan_build_ids(scan, body);
	count = feature == FEATURE_COMMAND_LINE ? cursor_u32(&body) : 1;
	text = join_strings(scan, body, count);
	return text ? scan_fact(scan, fact_keys[feature], text) : error_nomem(scan->error);
}
