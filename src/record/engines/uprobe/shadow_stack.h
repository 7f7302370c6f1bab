/* The kernel runs a probed call without pushing onto the shadow stack, so the return would fault.
 */
#pragma once

#include "src/record/engine.h"

/* Whether the process has one, or its C library is told to turn one on. */
bool shadow_stack_in_process(pid_t pid);

/* Fails with PTTRACE_EUNAVAILABLE if that goes for the program or a process to record. */
int shadow_stack_check(const struct recorder *recorder, struct pttrace_error *error);
