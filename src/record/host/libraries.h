/* The files whose code a program starts with, or a running process has. */
#pragma once

#include "src/record/engine.h"
#include "support/vec.h"

typedef VEC(const char *) path_list;

/* Adds the executable, then its libraries. Paths are without links, in the recorder's arena. */
int libraries_list(struct recorder *recorder, path_list *paths, struct pttrace_error *error);
