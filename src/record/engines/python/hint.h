#pragma once

#include <stdbool.h>

/* Whether the program at @path is a Python interpreter, or a script for one. */
bool is_python_program(const char *path);
