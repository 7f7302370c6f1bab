/* What the dynamic loader of a process says of its work. */
#pragma once

#include "src/record/engines/uprobe/probed_files.h"

/* Whether a loader will load the program's libraries, and has a hook to tell when it is done. */
bool loader_is_hooked(const mapping_list *mappings);

/* False while it is adding or removing libraries. Otherwise puts @mappings in the order in which it
 * looks up symbols. */
bool loader_has_settled(pid_t tid, mapping_list *mappings);
