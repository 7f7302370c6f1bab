/* The walk of the graph along one job's packets. walk.c has the loop for the common packets,
 * packets.c reads the rest, and position.c acts on those that move, stop or lose the position. */
#pragma once

#include "decoder/pt/clock.h"
#include "decoder/pt/job.h"

enum {
	TARGET_CACHE_SIZE = 16384,
	PATH_CACHE_SIZE = 4096,
	CALLERS = 256
};

/* Between two checks of the output's size. So many branches from one packet are an endless loop. */
enum {
	OUTPUT_STEP = 4096
};

/* The loop may write this many branches past @limit. */
enum {
	OUTPUT_SLACK = 64
};

/* Bytes that can be read past the end of the trace. */
enum {
	INPUT_SLACK = 16
};

struct cached_target {
	uint64_t address;
	uint64_t context; /* as in struct walk; 0 in a free entry */
	link_t link;
	const place_t *place;
};

/* Where the bits of one TNT packet lead from a conditional branch: to the node at which they run
 * out, or to the first that is no such branch. */
struct cached_path {
	uint64_t key; /* the first node, and the bits in its top byte; 0 in a free entry */
	uint64_t end; /* the same for the last node and the bits that are left */
};

enum walk_state {
	WALK_ON,     /* at @link */
	WALK_LEFT,   /* a FUP said that control left for a place that the next packet gives */
	WALK_OFF,    /* tracing is disabled */
	WALK_KERNEL, /* in kernel code, which is skipped */
	WALK_LOST,   /* in a gap */
};

struct walk {
	const uint8_t *at, *end; /* what is left of the segment */
	link_t link;             /* LINK_NOWHERE unless the state is WALK_ON */
	uint64_t now;            /* the time of the last packet that the walk used */
	uint64_t last_ip;
	struct branch *out, *limit;
	uint64_t calls, returns;
	struct clock clock;

	/* The processor's stack for return compression; a ring, with NULL below the oldest. */
	uint64_t top;
	const struct node *callers[CALLERS];

	enum walk_state state;
	enum x86_mode mode;
	int64_t ptwrite;
	const place_t *left_at; /* in WALK_LEFT */
	bool aborting;          /* a transaction */
	bool in_transaction;
	bool fup_stands_alone; /* the next FUP belongs to an earlier packet, and has no TIP */
	bool has_ptwrite;      /* that packet was a PTW, with @ptwrite */
	bool failed;           /* memory ran out */

	struct cpu_slice slice;
	const uint8_t *checked_until; /* for switches with no timestamp */
	struct space_view view;
	uint64_t context; /* the view's id and the mode */
	struct cached_target *targets;
	struct cached_path *paths;

	const uint8_t *begin, *last_byte; /* of the buffer */
	uint64_t begin_position;          /* in the stream */
	const uint8_t *at_last_limit;
	size_t branch_budget;
	struct pt_packet_decoder *packets;
	struct decoding *decoding;
	struct pt_job *job;
};

static inline struct cached_target *target_slot(const struct walk *walk, uint64_t address)
{
	return &walk->targets[(address ^ address >> 12) % TARGET_CACHE_SIZE];
}

/* Applies an IP packet's payload to the last IP. @code is not 0, 5 or 7. */
static inline uint64_t expand_ip(uint64_t last_ip, unsigned code, uint64_t payload)
{
	static const uint64_t masks[8] = {
		0, 0xffff, 0xffffffff, 0xffffffffffff, 0xffffffffffff, 0, UINT64_MAX, 0
	};
	uint64_t ip = (last_ip & ~masks[code]) | (payload & masks[code]);

	return code == pt_ipc_sext_48 ? (uint64_t)((int64_t)(ip << 16) >> 16) : ip;
}

static inline bool takes_target(link_t link)
{
	return link_kind(link) >= LINK_RETURN && link_kind(link) <= LINK_JUMP_IMPORT;
}

/* walk.c: uses up the segment. */
void walk_segment(struct walk *walk);

/* packets.c */

/* Reads the PSB+ at @at. With @only_arrive, the walk just goes on to the place that it gives. */
void read_header(struct walk *walk, bool only_arrive);
/* Reads any one packet. For a TNT packet, returns its bits as tnt_bits() does. */
uint64_t read_packet(struct walk *walk);
/* Reads on to a TIP that was deferred past the current TNT packet, and follows it. */
void read_deferred_tip(struct walk *walk);
/* The next TSC packet, or else the end of the trace and the time when it was saved. */
struct stamp {
	const uint8_t *at;
	uint64_t time, last_ip;
};

struct stamp find_stamp(const struct walk *walk);
/* The address in the next packet about the flow, if that is a TIP.PGE; else NO_IP. */
uint64_t next_enable(const struct walk *walk);

/* position.c. An address of NO_IP stands for a suppressed one. */
#define NO_IP ((uint64_t)1 << 63)
/* The node and the place at @ip, in the running thread's mappings. */
struct target find_target(struct walk *walk, uint64_t ip);
#define MISMATCH "the trace does not fit the code"

void on_tip(struct walk *walk, uint64_t ip);
void on_enable(struct walk *walk, uint64_t ip);
void on_disable(struct walk *walk, uint64_t ip);
void on_fup(struct walk *walk, uint64_t ip);
/* The trace says where it is, with no branch to get there. */
void on_status(struct walk *walk, uint64_t ip);
/* Takes the unread links and direct branches before the next node that needs trace. */
void walk_direct(struct walk *walk);
/* A TNT bit has no node to go to. */
void on_stray_bit(struct walk *walk);
void lose_position(struct walk *walk, const char *reason);
void make_room(struct walk *walk);
void set_mode(struct walk *walk, enum x86_mode mode);
void forget_callers(struct walk *walk);
/* Whether there is code at @ip. */
bool is_code(struct walk *walk, uint64_t ip);
