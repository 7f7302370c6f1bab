/* The processor, and what /sys and /proc say of it.
 *
 * SIM_CPU         one of the models below
 * SIM_FLOW        the file with the program's instructions
 * SIM_LAG         how many steps the CPUs go on after they have woken the recorder
 * SIM_USR2_EVERY  the recorder gets SIGUSR2 after every so many steps
 * SIM_PAUSE       how many steps the CPUs go on while a snapshot is taken
 * SIM_STAGGER     how many steps they go on between the start of tracing on one and on the next
 * SIM_LATE_OFF    an event on a full ring is turned off only after the recorder's next drain
 * SIM_USER        the recorder is not root, and may lock SIM_MEMLOCK KiB beyond perf's allowance
 * SIM_PARANOID    kernel.perf_event_paranoid
 * SIM_LINUX       the kernel's version, as 601 for 6.1
 * SIM_OPEN_ERRNO, SIM_AUX_ERRNO   opening a PT event, or mapping its AUX area, fails with this
 * SIM_REAL_BREAKPOINTS   breakpoints go to the real kernel, and so are hit by the real program
 * SIM_UNSTABLE_TSC, SIM_KVM, SIM_SEED */
#include "support/vec.h"
#include "tests/pmu/sim/sim.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PMU "/sys/bus/event_source/devices/intel_pt/"
#define INTEL "GenuineIntel"

struct sim sim;

/* The capabilities of the last two PT models are from perf.data headers of such machines. */
static const struct model models[] = {
	{ "amd", "AuthenticAMD", "fpu", 1, 1 },
	{ "guest", INTEL, "fpu hypervisor", 85, 4 },
	{ "haswell", INTEL, "fpu", 60, 3 },
	{ "driverless", INTEL, "fpu intel_pt", 85, 4 },
	{ "broadwell", INTEL, "fpu intel_pt", 61, 4, true, false, .nominal_ratio = 26 },
	{ "cometlake", INTEL, "fpu intel_pt", 165, 2, true, true, 0x249, 0x3f, 0x3fff, 2, 26, 216,
	  2 },
	{ "tigerlake", INTEL, "fpu intel_pt", 140, 1, true, true, 0x249, 0x3f, 0x1fff, 2, 28, 146,
	  2 },
};

void sim_panic(const char *message)
{
	fprintf(stderr, "simulator: %s\n", message);
	abort();
}

long setting(const char *name, long otherwise)
{
	const char *value = getenv(name);

	return value ? strtol(value, NULL, 0) : otherwise;
}

const struct model *model(void)
{
	const char *name = getenv("SIM_CPU");

	for (size_t i = 0; !sim.model && name && i < COUNT_OF(models); i++)
		if (!strcmp(name, models[i].name))
			sim.model = &models[i];
	if (!sim.model)
		sim_panic("SIM_CPU names no model");
	return sim.model;
}

__attribute__((format(printf, 1, 2))) static int file_with(const char *format, ...)
{
	int fd = memfd_create("simulated", MFD_CLOEXEC);
	va_list args;

	va_start(args, format);
	vdprintf(fd, format, args);
	va_end(args);
	lseek(fd, 0, SEEK_SET);
	return fd;
}

static int open_pmu_file(const char *name)
{
	const struct model *cpu = model();
	const struct {
		const char *name, *format;
		unsigned value, second;
	} files[] = {
		{ "type", "%u\n", PT_TYPE },
		{ "max_nonturbo_ratio", "%u\n", cpu->nominal_ratio },
		{ "tsc_art_ratio", "%u:%u\n", cpu->tsc_numerator, cpu->tsc_denominator },
		{ "caps/psb_cyc", "%x\n", cpu->is_modern },
		{ "caps/mtc", "%x\n", cpu->is_modern },
		{ "caps/ip_filtering", "%x\n", cpu->is_modern },
		{ "caps/topa_multiple_entries", "%x\n", cpu->is_modern },
		{ "caps/mtc_periods", "%x\n", cpu->mtc_periods },
		{ "caps/psb_periods", "%x\n", cpu->psb_periods },
		{ "caps/cycle_thresholds", "%x\n", cpu->cycle_thresholds },
		{ "caps/num_address_ranges", "%x\n", cpu->address_ranges },
		{ "format/pt", "config:0\n" },
		{ "format/cyc", "config:1\n" },
		{ "format/mtc", "config:9\n" },
		{ "format/tsc", "config:10\n" },
		{ "format/noretcomp", "config:11\n" },
		{ "format/branch", "config:13\n" },
		{ "format/mtc_period", "config:14-17\n" },
		{ "format/cyc_thresh", "config:19-22\n" },
		{ "format/psb_period", "config:24-27\n" },
	};

	for (size_t i = 0; cpu->has_pmu && i < COUNT_OF(files); i++)
		if (!strcmp(name, files[i].name))
			return file_with(files[i].format, files[i].value, files[i].second);
	errno = ENOENT;
	return -1;
}

int __wrap_open(const char *path, int flags, mode_t mode);
int __wrap_open(const char *path, int flags, mode_t mode)
{
	if (!strncmp(path, PMU, strlen(PMU)))
		return open_pmu_file(path + strlen(PMU));
	if (!strcmp(path, "/sys/devices/system/cpu/online"))
		return file_with("0-%d\n", CPUS - 1);
	if (!strcmp(path, "/proc/sys/kernel/perf_event_paranoid"))
		return file_with("%ld\n", setting("SIM_PARANOID", 2));
	if (!strcmp(path, "/proc/cpuinfo"))
		return file_with("processor\t: 0\nvendor_id\t: %s\ncpu family\t: 6\nmodel\t\t: %u\n"
				 "model name\t: simulated\nstepping\t: %u\nflags\t\t: %s\n",
				 model()->vendor, model()->number, model()->stepping,
				 model()->flags);
	return __real_open(path, flags, mode);
}

uid_t __wrap_geteuid(void);
uid_t __wrap_geteuid(void)
{
	return setting("SIM_USER", 0) ? 1000 : 0;
}

/* Stands for the rdtsc instruction. */
uint64_t __wrap_tsc_now(void);
uint64_t __wrap_tsc_now(void)
{
	return sim.tsc;
}
