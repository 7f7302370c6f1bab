/* What later stages ask of the default scope. */
#pragma once

#include "decoder/filter/patterns.h"

/* Every function that was entered, in scope or not. */
const function_table *scope_functions(const struct scope *scope);

/* Whether the inside of a function that has been entered is folded. */
bool scope_folds(const struct scope *scope, uint32_t function);
