/* Nearly all of a trace is TNT, TIP, CYC and MTC packets, and a call into libipt for each would
 * cost more than all else here. So this loop reads those four itself, with its state in registers,
 * and leaves every other packet and every unusual case to the general code. */
#include "decoder/pt/walk.h"
#include "support/inline.h"

#include <string.h>

#define unlikely(condition) __builtin_expect(!!(condition), 0)

enum {
	OPCODE_PAD = 0x00,
	OPCODE_TIP = 0x0d,
	OPCODE_MTC = 0x59
};
enum {
	OVF_BYTES = 0xf302,
	PREFETCH_BYTES = 1024
};

/* The part of struct walk that changes with each packet. */
struct hot {
	const uint8_t *at;
	struct branch *out;
	link_t link;
	uint64_t now;
	uint64_t top, calls; /* the returns follow from these two */
};

HOT struct hot load(const struct walk *walk)
{
	return (struct hot){ walk->at, walk->out, walk->link, walk->now, walk->top };
}

HOT void store(struct walk *walk, const struct hot *hot)
{
	walk->at = hot->at;
	walk->out = hot->out;
	walk->link = hot->link;
	walk->now = hot->now;
	walk->calls += hot->calls;
	walk->returns += hot->calls - (hot->top - walk->top);
	walk->top = hot->top;
}

/* Calls code that works on struct walk, and so needs the registers written back. */
#define SLOW_PATH(walk, hot, step) (store(walk, hot), (step), *(hot) = load(walk))

HOT void put(struct hot *hot, enum branch_kind kind, const place_t *from, const place_t *to)
{
	struct branch *out = hot->out++;

	/* Another core may have read this buffer last. */
	__builtin_prefetch((const void *)((uintptr_t)out + PREFETCH_BYTES), 1);
	out->time = hot->now;
	out->from = from;
	out->to = to;
	out->kind = kind;
	out->detail = 0;
	out->notes = 0;
	out->cost = 0;
}

HOT void put_call(struct walk *walk, struct hot *hot, enum branch_kind kind,
		  const struct node *node, const place_t *to)
{
	put(hot, kind, node->from, to);
	walk->callers[++hot->top % CALLERS] = node;
	hot->calls++;
}

HOT void put_return(struct walk *walk, struct hot *hot, const place_t *to)
{
	put(hot, BRANCH_RETURN, NULL, to);
	walk->callers[hot->top-- % CALLERS] = NULL;
}

/* Takes the current node if it is a direct call or jump. */
HOT bool go_direct(struct walk *walk, struct hot *hot)
{
	const struct node *node = link_node(hot->link);

	if (link_kind(hot->link) == LINK_CALL && hot->out < walk->limit)
		put_call(walk, hot, BRANCH_CALL, node, node->to);
	else if (link_kind(hot->link) == LINK_JUMP && hot->out < walk->limit)
		put(hot, BRANCH_JUMP, node->from, node->to);
	else
		return false;
	hot->link = node_next(node, 1);
	return true;
}

/* A TNT bit is due, but the current node is neither a conditional branch nor a return. */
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

/* The oldest of @bits is the lowest, and a 1 follows the last. */
HOT void use_bits(struct walk *walk, struct hot *hot, uint64_t bits)
{
	if (unlikely(hot->out >= walk->limit))
		SLOW_PATH(walk, hot, make_room(walk));
	do {
		const struct node *caller;

		if (link_kind(hot->link) == LINK_BRANCH) {
			hot->now = walk->clock.ns;
			hot->link = node_next((const struct node *)hot->link, bits & 1);
			bits >>= 1;
		} else if (link_kind(hot->link) == LINK_RETURN && bits & 1 &&
			   (caller = walk->callers[hot->top % CALLERS])) {
			hot->now = walk->clock.ns;
			put_return(walk, hot, caller->from);
			hot->link = node_next(caller, 0);
			bits >>= 1;
		} else if (unlikely(!go_direct(walk, hot))) {
			SLOW_PATH(walk, hot, reach_conditional(walk));
			if (hot->link == LINK_NOWHERE)
				return;
		}
	} while (bits != 1);
}

/* These two use the current packet, or return false and leave it to the slow path. */

HOT bool take_tip(struct walk *walk, struct hot *hot)
{
	static const uint8_t sizes[8] = { 0, 3, 5, 7, 7, 0, 9, 0 };
	unsigned code = *hot->at >> 5, size = sizes[code];
	const struct cached_target *target;
	const struct node *node;
	enum link_kind kind;
	uint64_t ip;

	memcpy(&ip, hot->at + 1, sizeof(ip));
	ip = expand_ip(walk->last_ip, code, ip);
	target = target_slot(walk, ip);
	if (unlikely(!size || hot->at + size > walk->end || target->address != ip ||
		     target->context != walk->context || walk->clock.ns >= walk->view.until))
		return false;
	while (go_direct(walk, hot))
		;
	node = link_node(hot->link);
	kind = link_kind(hot->link);
	if (unlikely(hot->out >= walk->limit || !takes_target(hot->link)))
		return false;
	hot->now = walk->clock.ns;
	if (kind == LINK_JUMP_IMPORT)
		put(hot, BRANCH_JUMP_IMPORT, node->from, target->place);
	else if (kind == LINK_RETURN)
		put_return(walk, hot, target->place);
	else if (kind != LINK_JUMP_INDIRECT)
		put_call(walk, hot, kind == LINK_CALL_IMPORT ? BRANCH_CALL_IMPORT : BRANCH_CALL,
			 node, target->place);
	else if (target->place->function != node->within)
		put(hot, BRANCH_JUMP_INDIRECT, node->from, target->place);
	hot->link = target->link;
	hot->at += size;
	walk->last_ip = ip;
	return true;
}

/* Only one or two bytes long, and not cut short by an overflow. */
HOT bool take_cyc(struct walk *walk, struct hot *hot)
{
	unsigned first = *hot->at, longer = first >> 2 & 1;
	uint16_t next;

	memcpy(&next, hot->at + 1, sizeof(next));
	if (unlikely(next & longer || next == OVF_BYTES))
		return false;
	clock_short_cyc(&walk->clock, first >> 3 | (next & 0xfe & -longer) << 4);
	hot->at += 1 + longer;
	return true;
}

void walk_segment(struct walk *walk)
{
	const uint8_t *short_tnts = walk->decoding->short_tnts;
	struct hot hot = load(walk);

	while (hot.at < walk->end) {
		unsigned byte = *hot.at;
		uint64_t bits = short_tnts[byte];

		if (bits) {
			hot.at++;
		} else if ((byte & 3) == 3 ? take_cyc(walk, &hot)
					   : (byte & 0x1f) == OPCODE_TIP && take_tip(walk, &hot)) {
			continue;
		} else if (byte == OPCODE_PAD) {
			hot.at++;
			continue;
		} else if (byte == OPCODE_MTC && hot.at + 1 < walk->end) {
			clock_mtc(&walk->clock, hot.at[1]);
			hot.at += 2;
			continue;
		} else {
			SLOW_PATH(walk, &hot, bits = read_packet(walk));
			if (bits <= 1)
				continue;
		}
		use_bits(walk, &hot, bits);
	}
	store(walk, &hot);
}
