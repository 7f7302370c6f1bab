/* Runs the stack builder on branches that a test writes out. */
#pragma once

#include "decoder/stack/builder.h"
#include "tests/lib/harness.h"

struct rig {
	struct recording recording;
	struct places *places;
	struct map named; /* places, by function id and offset */
	struct branch_list *lists[8];
	size_t list_count;
	bool has_no_fast_path;
};

struct branch_list {
	struct source source;
	int32_t tid;
	size_t batch_size, next;
	VEC(struct branch) branches;
	VEC(uint64_t) stack_pointers;
};

void rig_open(struct rig *rig);
void rig_close(struct rig *rig);

/* "f" is the entry of f, "f+2" a place within it, and "?" no place. Functions whose names
 * imply it call setjmp or switch stacks, "plt" is a PLT, and "grow" borrows a stack. */
const place_t *rig_place(struct rig *rig, const char *name);

/* A source for one thread, whose batches have at most this size. */
struct branch_list *rig_source(struct rig *rig, int32_t tid, size_t batch_size);
void rig_add(struct branch_list *list, struct branch branch, uint64_t sp);
/* Each branch is "KIND [PLACE...] [@SP]", and they are separated by semicolons. */
void rig_script(struct rig *rig, struct branch_list *list, const char *script, uint64_t start);

/* Builds the stacks, checks that events balance and keep to time, and returns them as text:
 * "main(f(); g[tail]())", with the notes of a frame's end after its closing bracket. */
const char *rig_render(struct rig *rig);

/* The same for a script of one thread's branches, in batches of several sizes and without the
 * fast path, which must all agree. */
const char *tree_of(const char *script);
