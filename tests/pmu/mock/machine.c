/* Makes pttrace see a machine on which Intel PT is absent or refused, for its messages.
 *
 * MOCK_CPU         one of the processors below
 * MOCK_PARANOID    kernel.perf_event_paranoid
 * MOCK_OPEN_ERRNO  opening a PT event fails with this
 * MOCK_AUX_ERRNO   mapping its AUX area fails with this
 * If neither fails, the event's control page says that the TSC is not the kernel's clock. */
#include "support/vec.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PMU "/sys/bus/event_source/devices/intel_pt/"
#define PT_TYPE 11

static const struct processor {
	const char *name, *vendor, *flags;
	bool has_pmu;
} processors[] = {
	{ "amd", "AuthenticAMD", "fpu" },
	{ "guest", "GenuineIntel", "fpu hypervisor" },
	{ "haswell", "GenuineIntel", "fpu" },
	{ "driverless", "GenuineIntel", "fpu intel_pt" },
	{ "broadwell", "GenuineIntel", "fpu intel_pt", true },
};

static int event_fd = -1;

int __real_open(const char *path, int flags, ...);
long __real_syscall(long number, ...);
void *__real_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
int __wrap_open(const char *path, int flags, mode_t mode);
long __wrap_syscall(long number, void *a, long b, long c, long d, long e, long f);
void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);

static int setting(const char *name, int otherwise)
{
	const char *value = getenv(name);

	return value ? (int)strtol(value, NULL, 0) : otherwise;
}

static const struct processor *processor(void)
{
	const char *name = getenv("MOCK_CPU");

	for (size_t i = 0; name && i < COUNT_OF(processors); i++)
		if (!strcmp(name, processors[i].name))
			return &processors[i];
	abort();
}

__attribute__((format(printf, 1, 2))) static int file_with(const char *format, ...)
{
	int fd = memfd_create("mocked", MFD_CLOEXEC);
	va_list args;

	va_start(args, format);
	vdprintf(fd, format, args);
	va_end(args);
	lseek(fd, 0, SEEK_SET);
	return fd;
}

int __wrap_open(const char *path, int flags, mode_t mode)
{
	if (!strcmp(path, "/proc/sys/kernel/perf_event_paranoid"))
		return file_with("%d\n", setting("MOCK_PARANOID", 2));
	if (!strcmp(path, "/proc/cpuinfo"))
		return file_with("processor\t: 0\nvendor_id\t: %s\ncpu family\t: 6\nmodel\t\t: 61\n"
				 "model name\t: mocked\nstepping\t: 4\nflags\t\t: %s\n",
				 processor()->vendor, processor()->flags);
	if (strncmp(path, PMU, strlen(PMU)) != 0)
		return __real_open(path, flags, mode);
	if (processor()->has_pmu && !strcmp(path, PMU "type"))
		return file_with("%d\n", PT_TYPE);
	if (processor()->has_pmu && !strcmp(path, PMU "format/tsc"))
		return file_with("config:10\n");
	errno = ENOENT;
	return -1;
}

long __wrap_syscall(long number, void *a, long b, long c, long d, long e, long f)
{
	if (number != SYS_perf_event_open || ((struct perf_event_attr *)a)->type != PT_TYPE)
		return __real_syscall(number, a, b, c, d, e, f);
	errno = setting("MOCK_OPEN_ERRNO", 0);
	return event_fd = errno ? -1 : memfd_create("event", MFD_CLOEXEC);
}

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	if (fd < 0 || fd != event_fd)
		return __real_mmap(address, size, protection, flags, fd, offset);
	if (offset)
		event_fd = -1;
	errno = offset ? setting("MOCK_AUX_ERRNO", 0) : 0;
	return errno ? MAP_FAILED
		     : __real_mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}
