/* The control-flow graph, built as traces walk it and shared by all threads. A node is an
 * instruction that needs trace or yields a branch; the code between nodes is read once and then
 * forgotten. Nodes belong to a module, not to a process, so mappings never invalidate them. */
#pragma once

#include "decoder/model/branch.h"
#include "support/vec.h"
#include "symbolize/x86/encoding.h"

/* A pointer with the kind of what it points to in its low bits, so that the walk can decide what
 * to do before the node has been loaded. 0 says that memory ran out. */
typedef uintptr_t link_t;

enum link_kind {
	LINK_BRANCH, /* next[0] is not taken, next[1] taken; the node ends there */
	LINK_CALL,   /* next[0] follows the return, next[1] is the callee */
	LINK_JUMP,   /* into another function, at next[1] */
	LINK_RETURN,
	LINK_CALL_INDIRECT,
	LINK_CALL_IMPORT,
	LINK_JUMP_INDIRECT,
	LINK_JUMP_IMPORT,
	LINK_SYSCALL,
	LINK_FAR,
	LINK_CROSS_MODULE, /* a direct branch out of the module's code */
	LINK_STUCK,        /* the code cannot be followed; @to is the reason */
	LINK_NOWHERE,      /* no node: the walk has no position */
	LINK_UNREAD = 14,  /* and 15: graph_read() turns these into one of the above */
	LINK_MASK = 15,
};

struct node {
	_Atomic link_t next[2];
	const place_t *from; /* after the instruction */
	union {
		const place_t *to;
		/* For an indirect jump: the function within which it yields no branch. */
		const struct function *within;
	};
};

struct cross_module_branch {
	struct node node;
	struct module *module;
	uint64_t address, target; /* of the branch, and of its target, counted in that module */
	bool is_call;
};

static inline enum link_kind link_kind(link_t link)
{
	return link & LINK_MASK;
}

static inline bool needs_trace(link_t link)
{
	enum link_kind kind = link_kind(link);

	return kind != LINK_CALL && kind != LINK_JUMP && kind != LINK_CROSS_MODULE &&
	       kind < LINK_UNREAD;
}

static inline struct node *link_node(link_t link)
{
	return (struct node *)(link & ~(link_t)LINK_MASK);
}

static inline link_t node_next(const struct node *node, unsigned which)
{
	return atomic_load_explicit(&node->next[which], memory_order_acquire);
}

struct graph;

/* Returns NULL if memory ran out. */
struct graph *graph_new(struct places *places);
void graph_free(struct graph *graph);

/* The first node that execution from @address meets. Two addresses give the same link if one runs
 * into the other with no node between them. */
link_t graph_at(struct graph *graph, struct module *module, uint64_t address, enum x86_mode mode);

/* Reads the code behind an unread link, and stores the result in its place. */
link_t graph_read(struct graph *graph, link_t link);
