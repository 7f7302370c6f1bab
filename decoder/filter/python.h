/* What the default scope needs to know of a recording made with --python. */
#pragma once

#include "symbolize/symbolizer.h"

/* The loader, or a library of the C or C++ runtime; not one that an extension module brings. */
bool is_c_runtime(const struct module *module);
