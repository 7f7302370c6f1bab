/* Finds a QEMU that loads the plugin. */
#pragma once

#include "support/error.h"

#define PLUGIN "pttrace-qemu.so"

/* Both return 0, or -1 and PTTRACE_EUNAVAILABLE. */
int emulator_find(char *path, size_t size, struct pttrace_error *error);

/* Runs it once, with the plugin. */
int emulator_check(const char *path, struct pttrace_error *error);
