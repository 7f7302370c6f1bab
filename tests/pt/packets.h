/* Builds an Intel PT trace, packet by packet, with libipt's encoder. */
#pragma once

#include "support/vec.h"

#include <intel-pt.h>

struct trace {
	VEC(uint8_t) bytes;
	uint64_t last_ip;
	bool has_last_ip;
};

void put_bytes(struct trace *trace, const void *bytes, size_t size);
void put_packet(struct trace *trace, struct pt_packet packet);

#define put(trace, ...) put_packet(trace, (struct pt_packet){ __VA_ARGS__ })

/* A TIP, TIP.PGE, TIP.PGD or FUP in its shortest form; without an address if @ip is 0. */
void put_ip(struct trace *trace, enum pt_packet_type type, uint64_t ip);

/* @outcomes is such as "TTN". */
void put_tnt(struct trace *trace, const char *outcomes);
void put_mode(struct trace *trace, bool is_32_bit);

/* A PSB+ in 64-bit code at @ip, or with tracing off if @ip is 0. */
void put_sync(struct trace *trace, uint64_t ip);
