/* What all threads share while they decode one recording's PT trace. */
#pragma once

#include "decoder/model/recording.h"
#include "decoder/pt/graph.h"

#include <intel-pt.h>
#include <pthread.h>

typedef VEC(struct module *) module_list;

struct decoding {
	const struct recording *recording;
	struct places *places;
	struct graph *graph;
	struct pt_config config; /* with the errata, but with no buffer */
	uint8_t short_tnts[256]; /* tnt_bits() of each byte that is a TNT packet, otherwise 0 */

	pthread_mutex_t lock;
	module_list missing; /* modules whose code was needed */
};

/* Returns NULL if memory ran out. */
struct decoding *decoding_new(const struct recording *recording, struct places *places);
void decoding_free(struct decoding *decoding);

/* A TNT payload in the order of use: the oldest result lowest, and a 1 after the last. */
uint64_t tnt_bits(uint64_t payload, unsigned count);

/* Where a run-time address leads. */
struct target {
	link_t link;           /* LINK_NOWHERE if there is no code */
	const place_t *place;  /* without code, the name of JIT code, or NULL */
	const place_t *reason; /* why there is no code; NULL for the kernel, which is skipped */
};

/* False if memory ran out. */
bool decoding_find(struct decoding *decoding, const struct space_view *view, uint64_t address,
		   enum x86_mode mode, struct target *target);

/* The run-time address that a direct branch out of its module goes to; 0 where not known. */
uint64_t cross_module_target(const struct cross_module_branch *branch,
			     const struct space_view *view);

/* A libipt packet decoder at the start of these bytes; NULL if memory ran out. */
struct pt_packet_decoder *decoding_packets(const struct decoding *decoding, const uint8_t *begin,
					   const uint8_t *end);
