/* Nearly all of a trace is TNT, TIP, CYC and MTC packets, and a call into libipt for each would
 * cost more than all else here. So this loop reads those four itself, with its state in registers,
 * and leaves every other packet and every unusual case to the general code. */
#include "decoder/pt/walk.h"

#include <string.h>

#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* Runs general code, which keeps its state in the struct. */
#define SLOWLY(step)                                                                               \
	do {                                                                                       \
		walk->at = at, walk->link = link, walk->now = now, walk->out = out;                \
		step;                                                                              \
		at = walk->at, link = walk->link, now = walk->now, out = walk->out;                \
	} while (0)

#define NO_BITS ((uint64_t)1 << 63)

enum {
	OPCODE_PAD = 0x00,
	OPCODE_EXTENDED = 0x02,
	OPCODE_TIP = 0x0d,
	OPCODE_MTC = 0x59
};

static inline struct branch *put(struct branch *out, uint64_t time, enum branch_kind kind,
				 const place_t *from, const place_t *to)
{
	*out = (struct branch){ .time = time, .from = from, .to = to, .kind = kind };
	return out + 1;
}

static inline void push_caller(struct walk *walk, const struct node *node)
{
	walk->callers[++walk->top] = node;
	walk->calls++;
}

static inline void pop_caller(struct walk *walk)
{
	walk->callers[walk->top--] = NULL;
	walk->returns++;
}

/* Takes a direct call or jump. */
static inline link_t go_direct(struct walk *walk, link_t link, uint64_t now, struct branch **out)
{
	const struct node *node = link_node(link);
	bool is_call = link_kind(link) == LINK_CALL;

	*out = put(*out, now, is_call ? BRANCH_CALL : BRANCH_JUMP, node->from, node->to);
	if (is_call)
		push_caller(walk, node);
	return node_next(node, 1);
}

static inline bool is_direct(link_t link)
{
	return link_kind(link) == LINK_CALL || link_kind(link) == LINK_JUMP;
}

/* A TNT bit met a node that takes none. */
static void unblock(struct walk *walk)
{
	enum link_kind kind = link_kind(walk->link);

	if (kind >= LINK_CALL_INDIRECT && kind <= LINK_FAR)
		read_deferred_tip(walk);
	else if (kind == LINK_RETURN || kind == LINK_STUCK || kind == LINK_NOWHERE)
		on_stray_bit(walk);
	else
		walk_direct(walk);
}

/* The size of the TIP packet that begins with @byte; 0 if it has no address. */
static inline unsigned tip_size(unsigned byte)
{
	return 0x09077530U >> (byte >> 5) * 4 & 15;
}

void walk_segment(struct walk *walk)
{
	const uint8_t *at = walk->at;
	struct branch *out = walk->out;
	link_t link = walk->link;
	uint64_t now = walk->now;

	while (at < walk->end) {
		unsigned byte = *at;
		uint64_t bits;

		if ((byte & 3) == 3) { /* CYC, of one or two bytes */
			unsigned longer = byte >> 2 & 1, second = at[1] & -longer;

			if (unlikely(second & 1 || (second == OPCODE_EXTENDED && at[2] == 0xf3)))
				goto general;
			clock_cyc(&walk->clock, byte >> 3 | second >> 1 << 5);
			at += 1 + longer;
			continue;
		}
		if (!(byte & 1) && byte > OPCODE_EXTENDED) { /* TNT */
			bits = (uint64_t)(byte | 1) << (__builtin_clz(byte) + 33);
			at++;
			goto use_bits;
		}
		if ((byte & 0x1f) == OPCODE_TIP) {
			const struct cached_target *target;
			unsigned size = tip_size(byte);
			const struct node *node;
			uint64_t ip;

			memcpy(&ip, at + 1, sizeof(ip));
			ip = expand_ip(walk->last_ip, byte >> 5, ip);
			target = target_slot(walk, ip);
			if (unlikely(!size || at + size > walk->end || target->address != ip ||
				     target->context != walk->context ||
				     walk->clock.ns >= walk->view.until))
				goto general;
			while (is_direct(link) && out < walk->limit)
				link = go_direct(walk, link, now, &out);
			if (unlikely(out >= walk->limit))
				goto general;
			node = link_node(link);
			switch (link_kind(link)) {
			case LINK_JUMP_INDIRECT:
				if (target->place->function != node->home)
					out = put(out, walk->clock.ns, BRANCH_JUMP_INDIRECT,
						  node->from, target->place);
				break;
			case LINK_JUMP_IMPORT:
				out = put(out, walk->clock.ns, BRANCH_JUMP_IMPORT, node->from,
					  target->place);
				break;
			case LINK_CALL_INDIRECT:
			case LINK_CALL_IMPORT:
				out = put(out, walk->clock.ns,
					  link_kind(link) == LINK_CALL_IMPORT ? BRANCH_CALL_IMPORT
									      : BRANCH_CALL,
					  node->from, target->place);
				push_caller(walk, node);
				break;
			case LINK_RETURN:
				out = put(out, walk->clock.ns, BRANCH_RETURN, NULL, target->place);
				pop_caller(walk);
				break;
			default:
				goto general;
			}
			now = walk->clock.ns;
			link = target->link;
			walk->last_ip = ip;
			at += size;
			continue;
		}
		if (byte == OPCODE_PAD) {
			at++;
			continue;
		}
		if (byte == OPCODE_MTC && at + 1 < walk->end) {
			clock_mtc(&walk->clock, at[1]);
			at += 2;
			continue;
		}
	general:
		SLOWLY(bits = read_packet(walk));
		if (bits << 1 == 0)
			continue;
	use_bits:
		if (unlikely(out >= walk->limit))
			SLOWLY(make_room(walk));
		do {
			const struct node *node = link_node(link);

			if (link_kind(link) == LINK_BRANCH) {
				link = node_next((const struct node *)link, bits >> 63);
			} else if (link_kind(link) == LINK_RETURN &&
				   (node = walk->callers[walk->top]) && bits >> 63) {
				out = put(out, walk->clock.ns, BRANCH_RETURN, NULL, node->from);
				pop_caller(walk);
				link = node_next(node, 0);
			} else if (is_direct(link) && out < walk->limit) {
				link = go_direct(walk, link, now, &out);
				continue;
			} else {
				SLOWLY(unblock(walk));
				if (link == LINK_NOWHERE)
					break;
				continue;
			}
			now = walk->clock.ns;
			bits <<= 1;
		} while (bits != NO_BITS);
	}
	SLOWLY((void)0);
}
