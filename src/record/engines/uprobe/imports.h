/* What is known of the functions of the C and C++ libraries by their names. */
#pragma once

#include <stdbool.h>

bool import_never_returns(const char *name);

/* Whether it may unwind the thread's whole stack. */
bool import_ends_thread(const char *name);

/* Whether it may run the program's own code, by a callback or by a signal. */
bool import_calls_back(const char *name, const char *library);
