/* A subtree of any size, cut down to what fits on a screen: long calls stay in order, and the
 * short calls that each of them made are added up by function. */
#pragma once

#include "src/view/tree.h"

struct digest_line {
	struct pttrace_event event;
	uint64_t count;    /* of the short events that it adds up; 0 for a plain event */
	uint32_t shadowed; /* the caller's entry in latest_sums, restored when the frame ends */
};

struct digest_frame {
	size_t line, sums; /* where its lines and its sums begin */
};

struct digest {
	struct view *view;
	uint64_t least; /* a call of this duration is long */
	uint32_t levels;

	VEC(struct digest_line) lines;
	VEC(struct digest_line) sums; /* of the open frames */
	VEC(uint32_t) latest_sums;    /* by function or kind: an index into those, plus 1 */
	VEC(struct digest_frame) open;
	size_t too_deep; /* open frames below the last level */
};

static inline struct digest digest_new(struct view *view, uint64_t least, uint32_t levels)
{
	return (struct digest){ .view = view, .least = least, .levels = levels };
}

/* Events need not balance: the leave event of a frame that it did not see open is ignored. */
void digest_add(struct digest *digest, const struct pttrace_event *event);

/* Adds a finished digest of the next call, whose threshold must not be higher. */
void digest_merge(struct digest *digest, const struct digest *inner);

/* Ends the frames that are still open, at @time. */
void digest_finish(struct digest *digest, uint64_t time);

void digest_print(const struct digest *digest, struct tree *tree,
		  const struct pttrace_thread *thread);

void digest_free(struct digest *digest);
