#include "tests/pt/packets.h"

#include "tests/lib/harness.h"

#include <string.h>

void put_bytes(struct trace *trace, const void *bytes, size_t size)
{
	require(vec_reserve(&trace->bytes, trace->bytes.count + size + 1));
	memcpy(trace->bytes.items + trace->bytes.count, bytes, size);
	trace->bytes.count += size;
}

void put_packet(struct trace *trace, struct pt_packet packet)
{
	uint8_t bytes[32];
	struct pt_config config = { sizeof(config), bytes, bytes + sizeof(bytes) };
	struct pt_encoder *encoder = pt_alloc_encoder(&config);
	int size = pt_enc_next(encoder, &packet);

	pt_free_encoder(encoder);
	require(size > 0);
	put_bytes(trace, bytes, (size_t)size);
	if (packet.type == ppt_psb || packet.type == ppt_ovf)
		trace->has_last_ip = false;
}

void put_ip(struct trace *trace, enum pt_packet_type type, uint64_t ip)
{
	uint64_t changed = trace->has_last_ip ? ip ^ trace->last_ip : UINT64_MAX;
	enum pt_ip_compression form = !ip                ? pt_ipc_suppressed
				      : !(changed >> 16) ? pt_ipc_update_16
				      : !(changed >> 32) ? pt_ipc_update_32
							 : pt_ipc_sext_48;

	put(trace, type, .payload.ip = { form, ip });
	if (ip) {
		trace->last_ip = ip;
		trace->has_last_ip = true;
	}
}

void put_tnt(struct trace *trace, const char *outcomes)
{
	struct pt_packet_tnt tnt = { (uint8_t)strlen(outcomes) };

	for (; *outcomes; outcomes++)
		tnt.payload = tnt.payload << 1 | (*outcomes == 'T');
	put(trace, tnt.bit_size <= 6 ? ppt_tnt_8 : ppt_tnt_64, .payload.tnt = tnt);
}

void put_mode(struct trace *trace, bool is_32_bit)
{
	put(trace, ppt_mode,
	    .payload.mode = { pt_mol_exec, .bits.exec = { .csl = !is_32_bit, .csd = is_32_bit } });
}

void put_sync(struct trace *trace, uint64_t ip)
{
	put(trace, ppt_psb);
	if (ip) {
		put_mode(trace, false);
		put_ip(trace, ppt_fup, ip);
	}
	put(trace, ppt_psbend);
}
