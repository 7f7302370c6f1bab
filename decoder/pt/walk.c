/* Nearly all of a trace is TNT, TIP, CYC and MTC packets, and a call into libipt for each would
 * cost more than all else here. So this file reads those four itself, with its state in registers,
 * and leaves every other packet and every unusual case to the general code. */
#include "decoder/pt/walk.h"
#include "support/inline.h"

#include <string.h>

enum {
	OPCODE_PAD = 0x00,
	OPCODE_TIP = 0x0d,
	OPCODE_MTC = 0x59
};
enum {
	OVF_BYTES = 0xf302,
	TIP_SIZE_MAX = 9,
	NO_BITS = 1,
	/* Paths are cached for three to six bits. */
	CACHED_BITS_MIN = 1 << 3,
	CACHED_BITS_END = 1 << 7
};

enum {
	CYC_HAS_SECOND = 0x4,
	CYC_HAS_THIRD = 0x100
};

static const struct {
	uint32_t mask, size;
} cyc_forms[] = { { 0xff, 1 }, [CYC_HAS_SECOND] = { 0xffff, 2 } };

/* The part of struct walk that changes with each packet. */
struct hot {
	const uint8_t *at;
	struct branch *out;
	link_t link;
	uint64_t now, ns; /* @ns is the clock's */
	uint64_t last_ip;
	uint64_t top;
};

HOT void put(struct hot *hot, enum branch_kind kind, const place_t *from, const place_t *to)
{
	struct branch *out = hot->out++;

	out->time = hot->now;
	out->from = from;
	out->to = to;
	/* The kind, and zeros for the rest, in one store. */
	memcpy(&out->kind, &(uint64_t){ kind }, sizeof(uint64_t));
}

HOT void put_call(struct walk *walk, struct hot *hot, enum branch_kind kind,
		  const struct node *node, const place_t *to)
{
	put(hot, kind, node->from, to);
	walk->callers[++hot->top % CALLERS] = node;
	walk->calls++;
}

HOT void put_return(struct walk *walk, struct hot *hot, const place_t *to)
{
	put(hot, BRANCH_RETURN, NULL, to);
	walk->callers[hot->top-- % CALLERS] = NULL;
}

/* Takes the current node if it is a direct call or jump. */
HOT bool go_direct(struct walk *walk, struct hot *hot, enum link_kind kind)
{
	const struct node *node;

	if (kind == LINK_CALL && likely(hot->out < walk->limit)) {
		node = (const struct node *)(hot->link - LINK_CALL);
		put_call(walk, hot, BRANCH_CALL, node, node->to);
	} else if (kind == LINK_JUMP && likely(hot->out < walk->limit)) {
		node = (const struct node *)(hot->link - LINK_JUMP);
		put(hot, BRANCH_JUMP, node->from, node->to);
	} else {
		return false;
	}
	hot->link = node_next(node, 1);
	return true;
}

/* The oldest of @bits is the lowest, and a 1 follows the last. Each of these three functions
 * returns those that are left. This one takes conditional branches only. */
HOT uint64_t follow_path(struct hot *hot, uint64_t bits)
{
	do {
		hot->link = node_next((const struct node *)hot->link, bits & 1);
		bits >>= 1;
	} while (bits != NO_BITS && link_kind(hot->link) == LINK_BRANCH);
	return bits;
}

/* Each step of a path waits for the load of the one before, so one load for all is faster. */
HOT uint64_t follow_cached_path(struct walk *walk, struct hot *hot, uint64_t bits)
{
	const uint64_t offsets = (PATH_CACHE_SIZE - 1) * sizeof(struct cached_path);
	struct cached_path *path =
		(void *)((char *)walk->paths + ((hot->link ^ bits * 0x9e3779) & offsets));
	uint64_t key = hot->link | bits << 56;

	if (likely(path->key == key)) {
		hot->link = path->end & (UINT64_MAX >> 8);
		return path->end >> 56;
	}
	bits = follow_path(hot, bits);
	if (link_kind(hot->link) < LINK_UNREAD)
		*path = (struct cached_path){ key, hot->link | bits << 56 };
	return bits;
}

HOT uint64_t use_bits(struct walk *walk, struct hot *hot, uint64_t bits)
{
	if (unlikely(hot->out >= walk->limit))
		return bits;
	for (;;) {
		const struct node *caller;

		if (likely(link_kind(hot->link) == LINK_BRANCH)) {
			hot->now = hot->ns;
			bits = bits - CACHED_BITS_MIN < CACHED_BITS_END - CACHED_BITS_MIN
				       ? follow_cached_path(walk, hot, bits)
				       : follow_path(hot, bits);
			if (bits == NO_BITS)
				return NO_BITS;
		}
		if (link_kind(hot->link) != LINK_RETURN) {
			if (unlikely(!go_direct(walk, hot, link_kind(hot->link))))
				return bits;
			continue;
		}
		caller = walk->callers[hot->top % CALLERS];
		if (unlikely(!(bits & 1) || !caller))
			return bits;
		hot->now = hot->ns;
		put_return(walk, hot, caller->from);
		hot->link = node_next(caller, 0);
		bits >>= 1;
		if (bits == NO_BITS)
			return NO_BITS;
	}
}

/* Uses the current packet, or returns false and leaves it to the slow path. Each size has a branch,
 * so that where the next packet begins is predicted and does not wait for this one's bytes. */
HOT bool take_tip(struct walk *walk, struct hot *hot, unsigned byte)
{
	const struct cached_target *target;
	const struct node *node;
	enum link_kind kind;
	const uint8_t *next;
	uint64_t ip;

	memcpy(&ip, hot->at + 1, sizeof(ip));
	if (byte == (OPCODE_TIP | pt_ipc_update_16 << 5)) {
		ip = (hot->last_ip & ~(uint64_t)UINT16_MAX) | (uint16_t)ip;
		next = hot->at + 3;
	} else if (byte == (OPCODE_TIP | pt_ipc_update_32 << 5)) {
		ip = (hot->last_ip & ~(uint64_t)UINT32_MAX) | (uint32_t)ip;
		next = hot->at + 5;
	} else if (byte == (OPCODE_TIP | pt_ipc_sext_48 << 5)) {
		ip = expand_ip(hot->last_ip, pt_ipc_sext_48, ip);
		next = hot->at + 7;
	} else if (byte == (OPCODE_TIP | pt_ipc_update_48 << 5)) {
		ip = expand_ip(hot->last_ip, pt_ipc_update_48, ip);
		next = hot->at + 7;
	} else if (byte == (OPCODE_TIP | pt_ipc_full << 5)) {
		next = hot->at + TIP_SIZE_MAX;
	} else {
		return false;
	}
	target = target_slot(walk, ip);
	if (unlikely(target->address != ip || target->context != walk->context ||
		     hot->ns >= walk->view.until))
		return false;
	while ((kind = link_kind(hot->link)) <= LINK_JUMP)
		if (unlikely(!go_direct(walk, hot, kind)))
			return false;
	if (unlikely(hot->out >= walk->limit || kind > LINK_JUMP_IMPORT))
		return false;
	node = link_node(hot->link);
	hot->now = hot->ns;
	if (kind == LINK_JUMP_INDIRECT) {
		if (target->place->function != node->within)
			put(hot, BRANCH_JUMP_INDIRECT, node->from, target->place);
	} else if (kind == LINK_JUMP_IMPORT) {
		put(hot, BRANCH_JUMP_IMPORT, node->from, target->place);
	} else if (kind == LINK_RETURN) {
		put_return(walk, hot, target->place);
	} else {
		put_call(walk, hot, kind == LINK_CALL_IMPORT ? BRANCH_CALL_IMPORT : BRANCH_CALL,
			 node, target->place);
	}
	hot->link = target->link;
	hot->at = next;
	hot->last_ip = ip;
	return true;
}

/* Reads a CYC packet of one or two bytes that no overflow cut short, and returns its end, or NULL.
 * It is refused too if it has any of the bits @refused. */
HOT const uint8_t *read_short_cyc(const uint8_t *at, unsigned byte, unsigned refused,
				  uint64_t *cycles)
{
	uint16_t both, next;
	unsigned packet;

	memcpy(&both, at, sizeof(both));
	memcpy(&next, at + 1, sizeof(next));
	packet = both & cyc_forms[byte & CYC_HAS_SECOND].mask;
	if (unlikely(packet & refused || next == OVF_BYTES))
		return NULL;
	/* Doubling the first byte moves its five bits next to the second's seven. */
	*cycles = (packet + byte) >> 4;
	return at + cyc_forms[byte & CYC_HAS_SECOND].size;
}

HOT bool take_cyc(struct walk *walk, struct hot *hot, unsigned byte, unsigned refused)
{
	uint64_t cycles;
	const uint8_t *next = read_short_cyc(hot->at, byte, refused, &cycles);

	if (unlikely(!next))
		return false;
	hot->ns = clock_short_cyc(&walk->clock, hot->ns, cycles);
	hot->at = next;
	return true;
}

/* Uses @bits and then packets, until one needs the slow path or the segment is nearly over. Returns
 * the bits that are left. It calls nothing, so that its state stays in registers. */
NEVER_INLINE uint64_t walk_fast(struct walk *walk, uint64_t bits)
{
	const uint8_t *short_tnts = walk->decoding->short_tnts;
	const uint8_t *end =
		walk->end - walk->at > TIP_SIZE_MAX ? walk->end - TIP_SIZE_MAX : walk->at;
	struct hot hot = { walk->at,       walk->out,     walk->link, walk->now,
			   walk->clock.ns, walk->last_ip, walk->top };
	unsigned refused_cyc = walk->clock.is_running ? CYC_HAS_THIRD : UINT16_MAX;
	uint64_t calls = walk->calls;

	if (bits != NO_BITS)
		bits = use_bits(walk, &hot, bits);
	while (bits == NO_BITS && hot.at < end) {
		unsigned byte = *hot.at;

		if (byte & 1) {
			if (!(byte & 2 ? take_cyc(walk, &hot, byte, refused_cyc)
				       : take_tip(walk, &hot, byte)))
				break;
		} else if (likely(byte > 2)) {
			hot.at++;
			bits = use_bits(walk, &hot, short_tnts[byte]);
		} else if (byte == OPCODE_PAD) {
			hot.at++;
		} else {
			break;
		}
	}
	walk->at = hot.at;
	walk->out = hot.out;
	walk->link = hot.link;
	walk->now = hot.now;
	walk->clock.ns = hot.ns;
	walk->last_ip = hot.last_ip;
	walk->returns += walk->calls - calls - (hot.top - walk->top);
	walk->top = hot.top;
	return bits;
}

/* A TNT bit is due, but the current node cannot take it. */
static void reach_conditional(struct walk *walk)
{
	enum link_kind kind = link_kind(walk->link);

	if (kind >= LINK_CALL_INDIRECT && kind <= LINK_FAR)
		read_deferred_tip(walk);
	else if (kind == LINK_RETURN || kind == LINK_STUCK || kind == LINK_NOWHERE)
		on_stray_bit(walk);
	else
		walk_direct(walk);
}

/* Returns the packet's bits, if it is a TNT. */
static uint64_t take_slowly(struct walk *walk)
{
	unsigned byte = *walk->at;
	const uint8_t *next;
	uint64_t value;

	if (byte == OPCODE_MTC && walk->at + 1 < walk->end) {
		clock_mtc(&walk->clock, walk->at[1]);
		walk->at += 2;
	} else if ((byte & 3) == 3 &&
		   (next = read_short_cyc(walk->at, byte, CYC_HAS_THIRD, &value))) {
		clock_cyc(&walk->clock, value);
		walk->at = next;
	} else if ((value = read_packet(walk))) {
		return value;
	}
	return NO_BITS;
}

void walk_segment(struct walk *walk)
{
	uint64_t bits = NO_BITS;

	while (bits != NO_BITS || walk->at < walk->end) {
		bits = walk_fast(walk, bits);
		if (bits == NO_BITS) {
			if (walk->at < walk->end)
				bits = take_slowly(walk);
		} else if (walk->out >= walk->limit) {
			make_room(walk);
		} else {
			reach_conditional(walk);
			if (walk->link == LINK_NOWHERE)
				bits = NO_BITS;
		}
	}
}
