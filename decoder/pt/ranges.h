/* Which code the address filters let through, and which branch left it. */
#pragma once

#include "decoder/pt/walk.h"

/* Whether @place is known to be traced. In pttrace's own recordings, only chosen code is. */
bool is_in_range(const struct recording *recording, const place_t *place);

/* Whether the direct branch at the current node is the one that a TIP.PGD stands for. @ip is that
 * packet's address, and @goal its place. */
bool leaves_range(struct walk *walk, uint64_t ip, const place_t *goal);
