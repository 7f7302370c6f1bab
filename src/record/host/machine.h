/* What the processor says of itself. */
#pragma once

#include <stdbool.h>

struct machine {
	char vendor[13];
	char cpuid[48]; /* as perf writes it: vendor, family, model and stepping */
	bool is_intel, is_guest, has_pt;
};

struct machine machine_identify(void);
