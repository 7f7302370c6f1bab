#pragma once

#include "src/record/engine.h"

/* Traces a known program in each way that @engine can, and prints a line for each.
 * Returns how many failed. */
int doctor_self_test(const struct engine *engine);
