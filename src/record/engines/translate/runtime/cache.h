/* The code cache. Nothing in it is freed or moved, so other threads can run on while it changes:
 * code is dropped by pointing the links to it back at the runtime. A full cache is replaced whole.
 * All that changes it needs the runtime's lock. */
#pragma once

#include "src/record/engines/translate/runtime/runtime.h"

#pragma GCC visibility push(hidden)

/* How control arrives at a label. Each way has its own translation. */
enum arrival {
	ARRIVAL_ANY,
	ARRIVAL_AFTER_EVENT, /* straight from a logged event, so the next may need no stamp */
	ARRIVAL_CALL,        /* the same, with the program's return address in %rbp */
};

/* Where the translation of an address begins. Indexes count from 1, so that 0 is none. */
struct cache_label {
	uint64_t address;
	uint32_t code; /* offset in the cache */
	_Atomic uint32_t next_with_hash;
	uint32_t next_in_page;
	uint32_t first_link; /* of those that point here */
	uint8_t arrival;
	_Atomic bool is_dropped;
};

enum link_kind {
	LINK_LABEL,    /* to @target */
	LINK_EDGE,     /* the same, by a jump that has to be logged first */
	LINK_INDIRECT, /* to the address in %rax */
	LINK_RETURN,   /* a return that does not match the innermost open call */
	LINK_FULL,     /* the log or the open calls need room; then it runs again from @origin */
	LINK_STALE,    /* the code of the label at @target has changed */
	LINK_REBOUND,  /* the PLT stub that the call at @from goes to leads elsewhere now */
	LINK_WATCH,    /* the function at @from is entered; @target is its struct function_watch */
	LINK_SYSCALL,  /* @target is where the cache makes the call itself */
	LINK_OBSTACLE, /* @target is an enum obstacle */
};

/* A branch in the cache that leads to the runtime, through a stub of its own, until it is patched.
 */
struct cache_link {
	uint64_t target;
	uint64_t from;   /* of an edge or indirect branch: the address after the instruction */
	uint32_t patch;  /* the offset of its 32-bit displacement */
	uint32_t origin; /* a place in the cache with the same state as the stub */
	uint32_t next;   /* to the same label */
	union {
		uint32_t
			table; /* of an indirect branch: its hash table, once it has many targets */
		uint32_t owner; /* of a label link: the indirect branch whose target it is */
	};
	uint8_t kind;
	uint8_t arrival;
	uint8_t size;         /* of the instruction that ends at @from */
	uint8_t target_count; /* of an indirect branch */
	bool is_call : 1, through_slot : 1, follows_switch : 1;
	bool is_near : 1;   /* few instructions have run since the last event */
	bool is_logged : 1; /* a system call */
};

/* What the registers mean from a place in the cache on, up to the next mark. */
enum mark_kind {
	MARK_COPIED,      /* the program's instructions from @address on, at their own sizes */
	MARK_AT,          /* the instruction at @address is next */
	MARK_IN_SYSCALL,  /* the same, and %rcx has yet to become that address */
	MARK_FALLEN_INTO, /* the code has run on into the function at @address, which is not logged
			   */
	MARK_CALLING,     /* the call to @address is logged; %rbp has yet to be pushed */
	MARK_CALLED,      /* the same, where the stack has room for it already */
	MARK_ENTERING,    /* the jump to @address is logged; its call has yet to count as logged */
	MARK_CALL_UNDONE, /* in the routine for calls: back out to the place that called it */
	MARK_CALL_DONE,   /* there, with the call logged: go on to that place */
	MARK_RETURNING,   /* a ret that pops @address more bytes is next */
	MARK_RETURNED,    /* it is logged, and its open call is popped */
};

/* With the registers in a mark: %ax holds the flags, as lahf and seto leave them. */
#define SAVED_FLAGS (1 << RSP)
/* With the operand of a return: the function that returns is traced. */
#define RETURN_IS_LOGGED (1 << 16)

struct mark {
	uint32_t code;
	uint64_t address : 48;
	uint64_t kind : 8;
	uint64_t saved : 8; /* a bit for each register whose value is in slot->scratch */
} __attribute__((packed));

/* Executable memory that the recorder has described. */
struct code_region {
	uint64_t start, end;
	uint64_t base; /* that boundaries count from */
	const struct boundary *boundaries;
	uint32_t boundary_count, flags;
};

/* The shared code for a return. */
struct return_routine {
	uint32_t key, code;
};

enum {
	STUB_SIZE = 20,
	LABEL_BUCKETS = 1 << 17,
	PAGE_BUCKETS = 1 << 13,
	REGIONS_MAX = 1 << 14,
	RETURN_ROUTINES_MAX = 256,
	BLOCK_SOURCE_MAX = 4096, /* a translation covers no more of the program than this */
};

/* It lies in the mapping that it describes. */
struct code_cache {
	struct code_cache *older;
	_Atomic uint32_t users; /* threads */
	uint64_t size;
	uint8_t *code, *at, *code_end;
	uint8_t *stubs;
	uint8_t *data, *data_end; /* for hash tables and boundaries */
	struct cache_label *labels;
	struct cache_link *links;
	struct mark *marks;
	uint32_t label_count, link_count, capacity, mark_capacity;
	_Atomic uint32_t mark_count;

	uint32_t call_routines[4][2]; /* by the size of the edge's number less 1, and stamp */
	struct return_routine return_routines[RETURN_ROUTINES_MAX];
	uint32_t return_routine_count;
	uint32_t region_count;

	uint32_t pages[PAGE_BUCKETS];
	_Atomic uint32_t buckets[LABEL_BUCKETS];
	struct code_region regions[REGIONS_MAX];
};

static inline uint32_t cache_offset(const struct code_cache *cache)
{
	return (uint32_t)(cache->at - cache->code);
}

static inline uint8_t *link_stub(const struct code_cache *cache, const struct cache_link *link)
{
	return cache->stubs + (link - cache->links) * STUB_SIZE;
}

/* Makes sure that runtime.cache has room for one translation. False if memory ran out. */
bool cache_make_room(void);
/* Starts afresh, and sends all threads to the runtime. False if memory ran out. */
bool cache_replace(void);
/* Moves the thread to runtime.cache, and frees the one that it leaves if nobody uses that. */
void cache_enter(struct runtime_thread *thread);
void cache_leave(struct runtime_thread *thread);
void cache_unmap_all(void);

/* Needs no lock. NULL if there is none. */
struct cache_label *label_find(const struct code_cache *cache, uint64_t address,
			       enum arrival arrival);
/* Other threads find it only after labels_publish(). */
struct cache_label *label_add(struct code_cache *cache, uint64_t address, enum arrival arrival,
			      uint32_t code);
/* Publishes the labels after the first @count. */
void labels_publish(struct code_cache *cache, uint32_t count);

/* Points the branch at its stub. */
struct cache_link *link_add(struct code_cache *cache, const struct cache_link *like);
void link_patch(struct code_cache *cache, const struct cache_link *link, const uint8_t *code);
void link_connect(struct code_cache *cache, struct cache_link *link, struct cache_label *label);

/* Drops what was translated from start <= address < end. With @is_unmapped, other code may come to
 * lie there, so the edges to it go too. Returns whether there was any. */
bool cache_drop(struct code_cache *cache, uint64_t start, uint64_t end, bool is_unmapped);
void label_drop(struct code_cache *cache, struct cache_label *label, bool is_unmapped);
void cache_unlink_all(struct code_cache *cache);

/* NULL if it does not fit. */
void *cache_allocate(struct code_cache *cache, size_t size);

/* regions.c */

/* A stretch of one function. */
struct function_extent {
	uint64_t start, end;
	uint64_t id;
	uint32_t marks; /* enum function_mark */
	const struct code_region
		*region; /* until the next region is added; NULL if it is no code */
};

/* Asks the recorder about unknown memory. Sets @obstacle if that cannot be traced. */
struct function_extent function_at(struct code_cache *cache, uint64_t address,
				   enum obstacle *obstacle);
/* False for code that --only or --skip leaves out. Takes the lock. */
bool is_traced(uint64_t address);
bool regions_overlap(const struct code_cache *cache, uint64_t start, uint64_t end);
void regions_unmap(struct code_cache *cache, uint64_t start, uint64_t end);
void regions_protect(struct code_cache *cache, uint64_t start, uint64_t end, int protection);

/* translate.c */

/* Translates where there is no label yet. NULL if the address is no code, or with @obstacle set. */
struct cache_label *label_for(struct runtime_thread *thread, uint64_t address, enum arrival arrival,
			      enum obstacle *obstacle);
/* Writes the code that logs the jump of a LINK_EDGE, and returns it. */
const uint8_t *translate_edge(struct code_cache *cache, const struct cache_link *link);

/* indirect.c: writes the code for one target of an indirect branch, and returns it. */
const uint8_t *translate_target(struct code_cache *cache, struct cache_link *branch,
				uint64_t target);

#pragma GCC visibility pop
