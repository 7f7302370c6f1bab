/* Reads packets with libipt, and hands each to the code that acts on it. */
#include "decoder/model/psb.h"
#include "decoder/pt/walk.h"

#include <string.h>

/* Packets that libipt 2.0 does not know. They say nothing of the flow but that a FUP follows. */
static bool read_newer(const uint8_t *at, struct pt_packet *packet)
{
	bool extended = at[0] == 0x02;

	*packet = (struct pt_packet){ .type = ppt_exstop };
	if (at[0] == 0xd9) { /* TRIG */
		packet->size = at[1] & 0x40 ? 5 : 3;
		packet->payload.exstop.ip = at[1] >> 7;
	} else if (extended && at[1] == 0x13) { /* CFE */
		packet->size = 4;
		packet->payload.exstop.ip = at[2] >> 7;
	} else if (extended && at[1] == 0x53) { /* EVD */
		packet->size = 11;
	}
	return packet->size;
}

/* The packet at @at, which is before the end of the segment. Returns a libipt error code. */
static int packet_at(const struct walk *walk, const uint8_t *at, struct pt_packet *packet)
{
	const struct pt_errata *errata = &walk->decoding->config.errata;
	int status = 0;

	if (errata->skd007 && (at[0] & 7) == 7 && at[1] == 0x02 && at[2] == 0xf3) {
		/* An OVF overwrote the rest of this CYC. */
		*packet = (struct pt_packet){ .type = ppt_pad, .size = 1 };
	} else if (!read_newer(at, packet)) {
		status = pt_pkt_sync_set(walk->packets, at - walk->begin);
		if (status >= 0)
			status = pt_pkt_next(walk->packets, packet, sizeof(*packet));
	}
	if (status < 0)
		return status;
	if (packet->type == ppt_invalid) /* how libipt skips a TMA spoilt by erratum SKZ84 */
		packet->type = ppt_pad;
	if (packet->size > walk->end - at)
		return walk->end == walk->last_byte ? -pte_eos : -pte_bad_packet;
	return packet->type == ppt_unknown ? -pte_bad_opc : 0;
}

static bool is_about_flow(const struct pt_packet *packet)
{
	switch (packet->type) {
	case ppt_tnt_8:
	case ppt_tnt_64:
	case ppt_tip:
	case ppt_tip_pge:
	case ppt_tip_pgd:
	case ppt_fup:
	case ppt_ovf:
	case ppt_psb:
	case ppt_psbend:
		return true;
	default:
		return false;
	}
}

static uint64_t take_ip(struct walk *walk, const struct pt_packet_ip *packet)
{
	if (packet->ipc == pt_ipc_suppressed)
		return NO_IP;
	return walk->last_ip = expand_ip(walk->last_ip, packet->ipc, packet->ip);
}

static void apply_mode(struct walk *walk, const struct pt_packet_mode *mode, bool in_header)
{
	if (mode->leaf == pt_mol_exec) {
		set_mode(walk, mode->bits.exec.csl   ? X86_64
			       : mode->bits.exec.csd ? X86_32
						     : X86_16);
		walk->fup_stands_alone = !in_header && walk->state == WALK_ON;
	} else if (!in_header) {
		walk->aborting = mode->bits.tsx.abrt;
		walk->in_transaction = mode->bits.tsx.intx;
		walk->fup_stands_alone = !walk->aborting && walk->state != WALK_OFF;
	}
}

static uint64_t tsc_reference(const struct walk *walk)
{
	return aux_extent_at(walk->job->stream, walk->begin_position + (walk->at - 1 - walk->begin))
		->reference;
}

/* Applies a packet that is not about the flow. */
static void apply_status(struct walk *walk, const struct pt_packet *packet, bool in_header)
{
	switch (packet->type) {
	case ppt_tsc:
		clock_tsc(&walk->clock, packet->payload.tsc.tsc, tsc_reference(walk));
		break;
	case ppt_tma:
		clock_tma(&walk->clock, packet->payload.tma.ctc, packet->payload.tma.fc);
		break;
	case ppt_mtc:
		clock_mtc(&walk->clock, packet->payload.mtc.ctc);
		break;
	case ppt_cyc:
		clock_cyc(&walk->clock, packet->payload.cyc.value);
		break;
	case ppt_cbr:
		clock_cbr(&walk->clock, packet->payload.cbr.ratio, in_header);
		break;
	case ppt_mode:
		apply_mode(walk, &packet->payload.mode, in_header);
		break;
	case ppt_ptw:
		walk->fup_stands_alone |= packet->payload.ptw.ip;
		walk->has_ptwrite = packet->payload.ptw.ip;
		walk->ptwrite = (int64_t)packet->payload.ptw.payload;
		break;
	case ppt_exstop:
		walk->fup_stands_alone |= packet->payload.exstop.ip;
		break;
	default:
		break;
	}
}

static bool gives_whole_ip(const struct pt_packet *packet)
{
	return (packet->type == ppt_tip || packet->type == ppt_tip_pge ||
		packet->type == ppt_fup) &&
	       packet->payload.ip.ipc >= pt_ipc_sext_48;
}

/* After bad bytes, neither the packet boundaries nor the last IP can be trusted. But six bytes
 * after an IP opcode that point into known code are no accident. */
static void skip_bad_bytes(struct walk *walk, int status)
{
	struct pt_packet packet;

	if (status == -pte_eos) {
		walk->at = walk->end;
		return;
	}
	lose_position(walk, "bad packet");
	walk->last_ip = 0;
	while (++walk->at < walk->end)
		if (!packet_at(walk, walk->at, &packet) && gives_whole_ip(&packet) &&
		    is_code(walk, expand_ip(0, packet.payload.ip.ipc, packet.payload.ip.ip)))
			break;
}

/* Applies what comes before the next packet about the flow, and stops at that one. */
static bool reach_flow(struct walk *walk, struct pt_packet *packet, bool in_header)
{
	while (walk->at < walk->end) {
		int status = packet_at(walk, walk->at, packet);

		if (status < 0) {
			skip_bad_bytes(walk, status);
			return false;
		}
		if (is_about_flow(packet))
			return true;
		walk->at += packet->size;
		apply_status(walk, packet, in_header);
	}
	return false;
}

uint64_t next_enable(const struct walk *walk)
{
	struct pt_packet packet;

	for (const uint8_t *at = walk->at; at < walk->end && !packet_at(walk, at, &packet);
	     at += packet.size) {
		if (packet.type == ppt_tip_pge && packet.payload.ip.ipc != pt_ipc_suppressed)
			return expand_ip(walk->last_ip, packet.payload.ip.ipc,
					 packet.payload.ip.ip);
		if (is_about_flow(&packet))
			break;
	}
	return NO_IP;
}

struct stamp find_stamp(const struct walk *walk)
{
	struct walk ahead = *walk;
	struct pt_packet packet;

	for (ahead.end = walk->last_byte;
	     ahead.at < ahead.end && !packet_at(&ahead, ahead.at, &packet);
	     ahead.at += packet.size) {
		if (packet.type == ppt_tsc) {
			clock_tsc(&ahead.clock, packet.payload.tsc.tsc, tsc_reference(&ahead));
			return (struct stamp){ ahead.at, ahead.clock.ns, ahead.last_ip };
		}
		if (packet.type == ppt_tip || packet.type == ppt_tip_pge ||
		    packet.type == ppt_tip_pgd || packet.type == ppt_fup)
			take_ip(&ahead, &packet.payload.ip);
	}
	return (struct stamp){ ahead.at, pt_setup_time(walk->clock.setup, tsc_reference(&ahead)),
			       ahead.last_ip };
}

void read_header(struct walk *walk, bool only_arrive)
{
	enum x86_mode mode = walk->mode;
	struct pt_packet packet;
	uint64_t ip = NO_IP;
	bool whole = false;

	walk->at += PSB_SIZE;
	walk->last_ip = 0;
	clock_restart(&walk->clock, &walk->decoding->recording->pt);
	while (reach_flow(walk, &packet, true) &&
	       (packet.type == ppt_fup || packet.type == ppt_psbend)) {
		walk->at += packet.size;
		if ((whole = packet.type == ppt_psbend))
			break;
		ip = take_ip(walk, &packet.payload.ip);
	}
	if (!whole) /* an overflow comes next, or the trace ends */
		return;
	/* Erratum BDM70: a FUP although tracing is only about to be enabled. */
	if (ip != NO_IP && walk->state != WALK_ON && next_enable(walk) != NO_IP)
		ip = NO_IP;
	if (ip == NO_IP) {
		set_mode(walk, mode);
		if (walk->state == WALK_ON)
			lose_position(walk, "trace stops without a packet");
		walk->state = WALK_OFF;
	} else if (walk->state == WALK_ON || !only_arrive) {
		on_status(walk, ip);
	}
	forget_callers(walk);
	walk->fup_stands_alone = walk->aborting = false;
}

uint64_t read_packet(struct walk *walk)
{
	struct pt_packet packet;
	int status = packet_at(walk, walk->at, &packet);

	if (status < 0) {
		skip_bad_bytes(walk, status);
		return 0;
	}
	walk->at += packet.size;
	switch (packet.type) {
	case ppt_tnt_8:
	case ppt_tnt_64:
		return tnt_bits(packet.payload.tnt.payload, packet.payload.tnt.bit_size);
	case ppt_tip:
		on_tip(walk, take_ip(walk, &packet.payload.ip));
		break;
	case ppt_tip_pge:
		on_enable(walk, take_ip(walk, &packet.payload.ip));
		break;
	case ppt_tip_pgd:
		on_disable(walk, take_ip(walk, &packet.payload.ip));
		break;
	case ppt_fup:
		on_fup(walk, take_ip(walk, &packet.payload.ip));
		break;
	case ppt_ovf:
		lose_position(walk, "trace overflow");
		clock_overflow(&walk->clock);
		walk->fup_stands_alone = true;
		break;
	default:
		apply_status(walk, &packet, false);
		break;
	}
	return 0;
}

void read_deferred_tip(struct walk *walk)
{
	struct pt_packet packet;

	if (!reach_flow(walk, &packet, false)) {
		if (walk->end != walk->last_byte)
			lose_position(walk, MISMATCH);
		walk->link = LINK_NOWHERE;
	} else if (packet.type == ppt_tip) {
		read_packet(walk);
	} else {
		lose_position(walk, packet.type == ppt_ovf ? "trace overflow" : MISMATCH);
	}
}
