/* Intel PT packets. Each function writes one at @out and returns its end; it may spoil up to 8
 * bytes after that. libipt's encoder would take longer than all the rest of a call's tracing. */
#pragma once

#include <stdint.h>
#include <string.h>

enum ip_packet {
	PACKET_TIP_PGD = 0x01,
	PACKET_TIP = 0x0d,
	PACKET_TIP_PGE = 0x11,
	PACKET_FUP = 0x1d,
};

/* Branch results gather behind a leading 1, the oldest first. */
enum {
	RESULTS_NONE = 1,
	RESULTS_FULL = 1 << 6,
};

/* As the last address, makes the next one go out whole. */
#define NO_LAST_IP (UINT64_C(1) << 63)

static inline uint8_t *packet_bytes(uint8_t *out, uint64_t bytes, unsigned size)
{
	memcpy(out, &bytes, sizeof(bytes));
	return out + size;
}

static inline uint8_t *packet_tnt(uint8_t *out, unsigned results)
{
	*out = results << 1;
	return out + (results != RESULTS_NONE);
}

static inline uint8_t *packet_ip(uint8_t *out, enum ip_packet kind, uint64_t ip, uint64_t last_ip)
{
	uint64_t changed = ip ^ last_ip;
	unsigned code = 1 + (changed > UINT16_MAX) + (changed > UINT32_MAX);

	if (ip >> 47) {
		*out = kind | 6 << 5;
		return packet_bytes(out + 1, ip, 8);
	}
	return packet_bytes(out, ip << 8 | code << 5 | kind, 1 + 2 * code);
}

static inline uint8_t *packet_pgd(uint8_t *out)
{
	return packet_bytes(out, PACKET_TIP_PGD, 1);
}

static inline uint8_t *packet_cyc(uint8_t *out, uint64_t cycles)
{
	unsigned more = cycles >= 1 << 5;

	if (__builtin_expect(cycles < 1 << 12, 1))
		return packet_bytes(out, cycles >> 5 << 9 | (cycles & 31) << 3 | more << 2 | 3,
				    1 + more);
	*out++ = cycles << 3 | 7;
	for (cycles >>= 5; cycles; cycles >>= 7)
		*out++ = cycles << 1 | (cycles >= 1 << 7);
	return out;
}

static inline uint8_t *packet_tsc(uint8_t *out, uint64_t tsc)
{
	return packet_bytes(out, tsc << 8 | 0x19, 8);
}

static inline uint8_t *packet_cbr(uint8_t *out, uint8_t ratio)
{
	return packet_bytes(out, ratio << 16 | 0x0302, 4);
}

static inline uint8_t *packet_mode_64(uint8_t *out)
{
	return packet_bytes(out, 0x0199, 2);
}

static inline uint8_t *packet_psb(uint8_t *out)
{
	return packet_bytes(packet_bytes(out, 0x8202820282028202, 8), 0x8202820282028202, 8);
}

static inline uint8_t *packet_psbend(uint8_t *out)
{
	return packet_bytes(out, 0x2302, 2);
}
