#include "src/record/host/machine.h"

#include "src/record/host/proc.h"

#include <stdio.h>
#include <string.h>

static const char *field(const char *cpuinfo, const char *key)
{
	const char *line = strstr(cpuinfo, key);
	const char *value = line ? strstr(line, ": ") : NULL;

	return value ? value + 2 : "";
}

static bool has_flag(const char *flags, const char *flag)
{
	size_t length = strlen(flag);

	for (const char *at = flags; (at = strstr(at, flag)); at += length)
		if ((at == flags || at[-1] == ' ') && strchr(" \n", at[length]))
			return true;
	return false;
}

/* From the kernel and not from CPUID, so that features it turned off count as absent. */
struct machine machine_identify(void)
{
	struct machine machine = { 0 };
	char cpuinfo[4096] = "";
	const char *vendor, *flags;

	proc_read(cpuinfo, sizeof(cpuinfo), "/proc/cpuinfo");
	vendor = field(cpuinfo, "\nvendor_id\t");
	flags = field(cpuinfo, "\nflags\t");
	snprintf(machine.vendor, sizeof(machine.vendor), "%.*s", (int)strcspn(vendor, "\n"),
		 vendor);
	snprintf(machine.cpuid, sizeof(machine.cpuid), "%s,%d,%d,%d", machine.vendor,
		 (uint16_t)strtol(field(cpuinfo, "\ncpu family\t"), NULL, 10),
		 (uint8_t)strtol(field(cpuinfo, "\nmodel\t"), NULL, 10),
		 (uint8_t)strtol(field(cpuinfo, "\nstepping\t"), NULL, 10));
	machine.is_intel = !strcmp(machine.vendor, "GenuineIntel");
	machine.is_guest = has_flag(flags, "hypervisor");
	machine.has_pt = has_flag(flags, "intel_pt");
	return machine;
}
