/* Looks ahead in a thread's branches for returns out of the frames that are open now. They tell
 * which callers there are, where the trace so far does not. */
#pragma once

#include "decoder/stack/thread.h"

struct lookahead {
	struct thread *thread;
	struct branch_batch rest;
	size_t next_batch;
	const place_t *stopped_at, *interrupted;
	uint64_t returned_sp;
};

/* Sets out after the branch at hand. */
struct lookahead lookahead_start(struct thread *thread);

/* False at the end of the window, or where control goes a way that the lookahead cannot follow. */
bool lookahead_next(struct lookahead *lookahead, struct outer_return *found);

/* Where the function that runs after the branch at hand returns to; NULL if that is not seen. */
const place_t *lookahead_first_return(struct thread *thread);

enum verdict {
	VERDICT_SURE,
	VERDICT_GUESS,     /* several candidates fit */
	VERDICT_NONE_FITS, /* the choice is the one that fitted longest */
};

/* Chooses among the builder's candidates, of which there is at least one. Earlier ones win ties,
 * and those that do not fit are taken off the list. */
enum verdict lookahead_choose(struct thread *thread, const struct candidate **choice);
