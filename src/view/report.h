/* The profile as a table; the HTML page holds one too. */
#pragma once

#include "src/view/profile.h"
#include "src/view/table.h"

void report_open(struct table *table, struct view *view);

/* Adds the rows, and sorts them. */
void report_fill(struct table *table, const struct profile *profile);

/* Names a column for what the rows are: functions, modules or threads. */
void name_by_grouping(struct table *table, int column);
