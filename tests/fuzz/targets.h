/* Each way for untrusted bytes to get in. A target aborts if the library breaks a promise of its
 * API; refusing the bytes is fine. It must run in the folder where make_seeds() ran. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct fuzz_target {
	const char *name; /* also that of its folder of seeds */
	/* Returns how much it found in the bytes, to show that they got past the first checks. */
	size_t (*run)(const uint8_t *bytes, size_t size);
};

/* Ends with a NULL name. */
extern const struct fuzz_target fuzz_targets[];

/* NULL if there is none. */
const struct fuzz_target *fuzz_target_named(const char *name);
