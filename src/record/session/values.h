/* -A and -R: what an engine is to capture at the entry and the return of a function. */
#pragma once

#include "src/record/engine.h"
#include "symbolize/selection.h"
#include "symbolize/values/capture.h"

#define CHOICE_VALUES (CHOICE_ARGUMENTS | CHOICE_RESULT)

/* Both write the function's signature to the recording, so keep the result, which is in the
 * recorder's arena. It is NULL if there is nothing to capture. */

/* For the function that begins @range, which selection_mark() has marked. */
const struct function_captures *values_for(struct recorder *recorder, struct selection *selection,
					   struct module *module, const struct code_range *range);

/* For a function of @library that the log will know only by its name. */
const struct function_captures *values_for_symbol(struct recorder *recorder,
						  struct selection *selection,
						  struct module *library, const char *symbol);

/* At the end: warns of each pattern that led to no values. */
void values_report(struct recorder *recorder, const struct selection *selection);
