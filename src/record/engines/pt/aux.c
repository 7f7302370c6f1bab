#include "src/record/engines/pt/aux.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

bool aux_find_packet(const struct ring *ring, const struct perf_aux_record *record, uint64_t limit,
		     enum pt_packet_type type, struct pt_packet *packet)
{
	uint64_t size = MIN(MIN(record->size, limit), ring->aux_size);
	uint8_t *bytes = size ? malloc(size) : NULL;
	struct pt_packet_decoder *packets;
	struct iovec parts[2];
	bool found = false;

	if (!bytes)
		return false;
	ring_span(ring->aux, ring->aux_size, record->offset, record->offset + size, parts);
	memcpy(mempcpy(bytes, parts[0].iov_base, parts[0].iov_len), parts[1].iov_base,
	       parts[1].iov_len);
	packets = pt_pkt_alloc_decoder(
		&(struct pt_config){ sizeof(struct pt_config), bytes, bytes + size });
	if (packets && pt_pkt_sync_set(packets, 0) >= 0)
		while (!found && pt_pkt_next(packets, packet, sizeof(*packet)) > 0)
			found = packet->type == type;
	pt_pkt_free_decoder(packets);
	free(bytes);
	return found;
}
