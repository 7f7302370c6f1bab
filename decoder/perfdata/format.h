/* perf's own parts of perf.data, as the reader and the writer both need them. */
#pragma once

#include <stdint.h>

#define PERF_MAGIC "PERFILE2"
#define PERF_MAGIC_SIZE 8
#define FEATURE_COUNT 256

struct file_section {
	uint64_t offset, size;
};

struct file_header {
	char magic[PERF_MAGIC_SIZE];
	uint64_t size;
	uint64_t attr_size;                      /* with the section of its ids */
	struct file_section attrs, data, unused; /* a data size of 0 marks a file cut short */
	uint64_t features[FEATURE_COUNT / 64];
};

enum perf_record {
	RECORD_ATTR = 64,
	RECORD_TRACING_DATA = 66,
	RECORD_BUILD_ID = 67,
	RECORD_AUXTRACE_INFO = 70,
	RECORD_AUXTRACE = 71,
	RECORD_FEATURE = 80,
	RECORD_COMPRESSED = 81,
	RECORD_COMPRESSED_SIZED = 83,
};

enum feature {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME = 3,
	FEATURE_OS_RELEASE = 4,
	FEATURE_VERSION = 5,
	FEATURE_ARCH = 6,
	FEATURE_NRCPUS = 7,
	FEATURE_CPU_NAME = 8,
	FEATURE_CPUID = 9,
	FEATURE_COMMAND_LINE = 11,
	FEATURE_EVENT_DESC = 12,
	FEATURE_PMU_MAPPINGS = 16,
	FEATURE_AUXTRACE = 18,
};

#define MISC_BUILD_ID_SIZE 0x8000
#define AUX_TYPE_INTEL_PT 1

/* The bits of attr.config, where Linux has always had them. */
enum pt_config_bit {
	PT_CONFIG_PASS_THROUGH = 1
				 << 0, /* then PT_CONFIG_BRANCH says whether branches are traced */
	PT_CONFIG_CYC = 1 << 1,
	PT_CONFIG_MTC = 1 << 9,
	PT_CONFIG_TSC = 1 << 10,
	PT_CONFIG_NORETCOMP = 1 << 11,
	PT_CONFIG_BRANCH = 1 << 13,
	PT_CONFIG_MTC_PERIOD = 0xf << 14,
	PT_CONFIG_PSB_16K = 3 << 24,
};

/* In AUXTRACE_INFO, values from this one on say that threads are known from switch records. */
#define PT_SWITCH_RECORDS 2
