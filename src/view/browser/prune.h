/* Bounds the browser's memory on programs with millions of call paths, such as compilers. */
#pragma once

#include "src/view/analysis.h"

#define PATHS_MAX 1000000
#define THIN_PATHS "[thin paths]"

/* Leaves about half of PATHS_MAX. The thinnest are merged into one child of their caller, named
 * THIN_PATHS. If they are called again they start from zero, beside that child. Paths get new
 * indexes. */
void prune_paths(struct analysis *analysis);
