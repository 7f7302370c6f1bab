/* libFuzzer's entry point. The environment names the target; scripts/fuzz sets it. */
#include "tests/fuzz/targets.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	const char *name = getenv("PTTRACE_FUZZ_TARGET");
	const struct fuzz_target *target = name ? fuzz_target_named(name) : NULL;

	if (!target) {
		fputs("PTTRACE_FUZZ_TARGET names no target\n", stderr);
		exit(2);
	}
	target->run(bytes, size);
	return 0;
}
