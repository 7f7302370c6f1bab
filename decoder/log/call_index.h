/* What the call logs of a recording share: the edges of each process image, and the clock.
 * Every call is safe from any thread. */
#pragma once

#include "decoder/log/call_format.h"
#include "decoder/model/branch.h"
#include "decoder/model/recording.h"
#include "support/tsc.h"

#include <pthread.h>

/* An edge as the stack builder takes it. */
struct known_edge {
	const place_t *from, *to;
	uint8_t kind, detail; /* of the branch; EDGE_DROPPED for one that is none */
	uint8_t flags;        /* enum call_edge_flag */
	_Atomic uint8_t form; /* enum edge_form; it is set last */
};

/* Tells the decoder's fast path all that it has to ask about an edge. */
enum edge_form {
	FORM_UNKNOWN, /* nothing is filled in yet */
	FORM_OTHER,
	FORM_CALL,
	FORM_STAMPED_CALL, /* the stamped ones are odd */
	FORM_JUMP,
	FORM_STAMPED_JUMP,
};

/* A jump that stays in its function, which the recorder could not know. */
#define EDGE_DROPPED UINT8_MAX

struct process_edges {
	int32_t pid;
	struct process_edges *parent;
	bool has_children;
	uint32_t first, count; /* those before the first are the parent's */
	VEC(const struct call_note *) notes;
	struct call_edge *own;
	struct known_edge *known; /* by number; NULL while no log uses them */
	uint32_t users;
};

struct call_index {
	const struct recording *recording; /* NULL in the recorder, whose places are bare */
	struct places *places;
	pthread_mutex_t lock;
	struct map images; /* struct process_edges */
	VEC(struct tsc_reading) readings;
	struct call_costs costs;
	struct arena aliases; /* places whose function_id is that of an import */
};

/* NULL on failure. */
struct call_index *call_index_new(const struct recording *recording, struct places *places,
				  struct pttrace_error *error);
void call_index_free(struct call_index *index);

/* An image that the recording does not describe has no edges. NULL on failure. */
struct process_edges *edges_acquire(struct call_index *index, uint32_t image,
				    struct pttrace_error *error);
void edges_release(struct call_index *index, struct process_edges *edges);

/* Fills in edges->known[@number], with the mappings at @time. False if memory ran out. */
bool edges_resolve(struct call_index *index, struct process_edges *edges, uint32_t number,
		   uint64_t time);

/* The place at @address, where a branch of @size bytes ends if that is not 0. NULL where nothing is
 * mapped, or with @out_of_memory set. */
const place_t *call_place(const struct call_index *index, int32_t pid, uint64_t time,
			  uint64_t address, uint8_t size, bool *out_of_memory);

/* The recorder decodes chunks only to filter them, and needs no symbols. A bare place points to
 * nothing: its bits are the run-time address, and the size of the branch that ends there. */
#define BARE_ADDRESS_BITS 48

/* 0 for no place. */
static inline uint64_t bare_address(const place_t *place)
{
	return (uintptr_t)place & ((UINT64_C(1) << BARE_ADDRESS_BITS) - 1);
}

static inline uint8_t bare_branch_size(const place_t *place)
{
	return (uint8_t)((uintptr_t)place >> BARE_ADDRESS_BITS);
}

void edge_make_bare(struct known_edge *known, struct call_edge edge);
