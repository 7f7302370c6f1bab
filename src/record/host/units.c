#include "src/record/host/units.h"

#include <stdio.h>

const char *size_text(char text[SIZE_TEXT], uint64_t bytes)
{
	static const char *const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	unsigned unit = (63 - __builtin_clzll(bytes | 1)) / 10;
	double size = (double)bytes / (double)(UINT64_C(1) << 10 * unit);
	snprintf(text, SIZE_TEXT, "%.*f %s", size != (double)(uint64_t)size, size, units[unit]);
	return text;
}

uint64_t tsc_now(void)
{
	return __builtin_ia32_rdtsc();
}
