#include "decoder/perfdata/writer_header.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#define ATTR_SIZE 128 /* perf 6.1 refuses a larger one */

void blob_add_padded(struct blob *blob, const void *bytes, size_t size, size_t padded)
{
	size_t at = blob->bytes.count;

	if (!padded)
		return;
	if (!vec_reserve(&blob->bytes, at + padded)) {
		blob->failed = true;
		return;
	}
	if (size)
		memcpy(blob->bytes.items + at, bytes, size);
	memset(blob->bytes.items + at + size, 0, padded - size);
	blob->bytes.count += padded;
}

static void add_u32(struct blob *blob, uint32_t value)
{
	blob_add(blob, &value, sizeof(value));
}

static void add_u64(struct blob *blob, uint64_t value)
{
	blob_add(blob, &value, sizeof(value));
}

static void add_string(struct blob *blob, const char *text)
{
	size_t size = strlen(text) + 1;

	add_u32(blob, round_to_8(size));
	blob_add_padded(blob, text, size, round_to_8(size));
}

static void patch(struct blob *blob, size_t at, const void *bytes, size_t size)
{
	if (!blob->failed && blob->bytes.items)
		memcpy(blob->bytes.items + at, bytes, size);
}

static uint64_t first_event(const struct perf_layout *layout)
{
	return layout->pt ? EVENT_ID_PT : EVENT_ID_SIDEBAND;
}

static void add_attr(struct blob *blob, const struct perf_layout *layout, uint64_t id)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.context_switch = layout->has_switches,
	};

	if (id == EVENT_ID_PT)
		attr = layout->pt->attr;
	attr.size = ATTR_SIZE;
	attr.sample_period = 1;
	attr.sample_type = WRITER_SAMPLE_TYPE;
	attr.sample_id_all = 1;
	attr.exclude_kernel = 1;
	attr.exclude_hv = 1;
	attr.read_format = PERF_FORMAT_ID;
	blob_add_padded(blob, &attr, sizeof(attr) < ATTR_SIZE ? sizeof(attr) : ATTR_SIZE,
			ATTR_SIZE);
}

static void add_auxtrace_info(struct blob *blob, const struct perf_layout *layout)
{
	const struct perf_pt *pt = layout->pt;
	size_t filter_size = pt->filter ? strlen(pt->filter) + 1 : 0;
	const uint64_t fields[] = {
		AUX_TYPE_INTEL_PT,
		pt->attr.type,
		pt->time_shift,
		pt->time_mult,
		pt->time_zero,
		pt->time_mult != 0,
		PT_CONFIG_TSC,
		PT_CONFIG_NORETCOMP,
		pt->per_cpu ? PT_SWITCH_RECORDS : 0,
		layout->snapshot,
		pt->per_cpu,
		PT_CONFIG_MTC,
		PT_CONFIG_MTC_PERIOD,
		pt->tsc_ratio_numerator,
		pt->tsc_ratio_denominator,
		PT_CONFIG_CYC,
		pt->nominal_ratio,
		filter_size ? filter_size - 1 : 0,
	};
	struct perf_event_header header = {
		.type = RECORD_AUXTRACE_INFO,
		.size = sizeof(header) + sizeof(fields) + round_to_8(filter_size) +
			sizeof(uint64_t),
	};

	blob_add(blob, &header, sizeof(header));
	blob_add(blob, fields, sizeof(fields));
	blob_add_padded(blob, pt->filter, filter_size, round_to_8(filter_size));
	add_u64(blob, 0); /* no event trace */
}

void header_build(struct blob *start, struct file_header *header, const struct perf_layout *layout)
{
	uint64_t first = first_event(layout), count = EVENT_ID_SIDEBAND - first + 1;

	*header = (struct file_header){
		.size = sizeof(*header),
		.attr_size = ATTR_SIZE + sizeof(struct file_section),
		.attrs.offset = sizeof(*header) + count * sizeof(uint64_t),
	};
	memcpy(header->magic, PERF_MAGIC, sizeof(header->magic));
	header->attrs.size = count * header->attr_size;
	header->data.offset = header->attrs.offset + header->attrs.size;

	blob_add(start, header, sizeof(*header));
	for (uint64_t i = 0; i < count; i++)
		add_u64(start, first + i);
	for (uint64_t i = 0; i < count; i++) {
		add_attr(start, layout, first + i);
		add_u64(start, sizeof(*header) + i * sizeof(uint64_t));
		add_u64(start, sizeof(uint64_t));
	}
	if (layout->pt)
		add_auxtrace_info(start, layout);
}

void header_list_file(struct blob *build_ids, const char *path, const struct build_id *build_id)
{
	size_t length = strnlen(path, PATH_MAX - 1), padded = (length + 64) & ~(size_t)63;
	struct {
		struct perf_event_header header;
		int32_t pid;
		uint8_t bytes[BUILD_ID_MAX], size, reserved[3];
	} entry = { .header = { 0, PERF_RECORD_MISC_USER | MISC_BUILD_ID_SIZE,
				sizeof(entry) + padded },
		    .pid = -1,
		    .size = build_id->size };

	memcpy(entry.bytes, build_id->bytes, build_id->size);
	blob_add(build_ids, &entry, sizeof(entry));
	blob_add_padded(build_ids, path, length, padded);
}

static void add_command(struct blob *blob, char *const *command)
{
	uint32_t count = 0;

	while (command && command[count])
		count++;
	add_u32(blob, count);
	for (uint32_t i = 0; i < count; i++)
		add_string(blob, command[i]);
}

static void add_event_names(struct blob *blob, const struct perf_layout *layout)
{
	add_u32(blob, EVENT_ID_SIDEBAND - first_event(layout) + 1);
	add_u32(blob, ATTR_SIZE);
	for (uint64_t id = first_event(layout); id <= EVENT_ID_SIDEBAND; id++) {
		add_attr(blob, layout, id);
		add_u32(blob, 1);
		add_string(blob, id == EVENT_ID_PT ? "intel_pt//u" : "dummy:u");
		add_u64(blob, id);
	}
}

static void add_feature(struct blob *blob, enum feature feature, const struct perf_layout *layout,
			const struct blob *build_ids)
{
	switch (feature) {
	case FEATURE_BUILD_ID:
		blob_add(blob, build_ids->bytes.items, build_ids->bytes.count);
		blob->failed |= build_ids->failed;
		break;
	case FEATURE_ARCH:
		add_string(blob, "x86_64");
		break;
	case FEATURE_NRCPUS:
		add_u32(blob, sysconf(_SC_NPROCESSORS_CONF));
		add_u32(blob, sysconf(_SC_NPROCESSORS_ONLN));
		break;
	case FEATURE_CPUID:
		add_string(blob, layout->cpuid ? layout->cpuid : "");
		break;
	case FEATURE_COMMAND_LINE:
		add_command(blob, layout->command);
		break;
	case FEATURE_EVENT_DESC:
		add_event_names(blob, layout);
		break;
	case FEATURE_PMU_MAPPINGS:
		add_u32(blob, 1);
		add_u32(blob, layout->pt ? layout->pt->attr.type : 0);
		add_string(blob, "intel_pt");
		break;
	case FEATURE_AUXTRACE:
		add_u64(blob,
			0); /* an empty index, without which perf refuses to print addresses */
		break;
	default:
		break;
	}
}

void header_build_features(struct blob *features, struct file_header *header,
			   const struct perf_layout *layout, const struct blob *build_ids)
{
	static const enum feature all[] = {
		FEATURE_BUILD_ID,     FEATURE_ARCH,       FEATURE_NRCPUS,       FEATURE_CPUID,
		FEATURE_COMMAND_LINE, FEATURE_EVENT_DESC, FEATURE_PMU_MAPPINGS, FEATURE_AUXTRACE,
	};
	size_t count = COUNT_OF(all) - (layout->pt ? 0 : 2);
	uint64_t base = header->data.offset + header->data.size;

	blob_add_padded(features, NULL, 0, count * sizeof(struct file_section));
	for (size_t i = 0; i < count; i++) {
		struct file_section section = { .offset = base + features->bytes.count };

		add_feature(features, all[i], layout, build_ids);
		section.size = base + features->bytes.count - section.offset;
		patch(features, i * sizeof(section), &section, sizeof(section));
		header->features[0] |= UINT64_C(1) << all[i];
	}
}
