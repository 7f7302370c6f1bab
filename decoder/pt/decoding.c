#include "decoder/pt/decoding.h"

static void configure(struct pt_config *config, const struct pt_setup *setup)
{
	pt_config_init(config);
	config->cpu = (struct pt_cpu){ setup->is_intel ? pcv_intel : pcv_unknown, setup->family,
				       setup->model, setup->stepping };
	/* For a CPU newer than libipt, assume the one erratum of recent models that needs work. */
	if (pt_cpu_errata(&config->errata, &config->cpu) < 0)
		config->errata = (struct pt_errata){ .skz84 = 1 };
}

uint64_t tnt_bits(uint64_t payload, unsigned count)
{
	uint64_t bits = 1;

	for (; count; count--, payload >>= 1)
		bits = bits << 1 | (payload & 1);
	return bits;
}

struct decoding *decoding_new(const struct recording *recording, struct places *places)
{
	struct decoding *decoding = calloc(1, sizeof(*decoding));

	if (!decoding)
		return NULL;
	pthread_mutex_init(&decoding->lock, NULL);
	decoding->recording = recording;
	decoding->places = places;
	configure(&decoding->config, &recording->pt);
	for (unsigned byte = 4; byte < COUNT_OF(decoding->short_tnts); byte += 2)
		decoding->short_tnts[byte] = tnt_bits(byte >> 1, 30 - __builtin_clz(byte));
	decoding->graph = graph_new(places);
	if (decoding->graph)
		return decoding;
	decoding_free(decoding);
	return NULL;
}

void decoding_free(struct decoding *decoding)
{
	if (!decoding)
		return;
	graph_free(decoding->graph);
	vec_free(&decoding->missing);
	pthread_mutex_destroy(&decoding->lock);
	free(decoding);
}

static bool note_missing(struct decoding *decoding, struct module *module)
{
	module_list *missing = &decoding->missing;
	size_t i = 0;
	bool noted;

	pthread_mutex_lock(&decoding->lock);
	while (i < missing->count && missing->items[i] != module)
		i++;
	noted = i < missing->count || vec_push(missing, module);
	pthread_mutex_unlock(&decoding->lock);
	return noted;
}

static bool explain(struct decoding *decoding, uint64_t address, struct module *module,
		    struct target *target)
{
	struct places *places = decoding->places;

	if (!module) {
		target->reason = place_printf(places, UNMAPPED_GAP);
	} else if (module->flags & MODULE_ANONYMOUS) {
		const char *name =
			module_jit(module) ? jit_name(module_jit(module), address) : NULL;

		if (name)
			target->place =
				place_of(places, symbolizer_named(decoding->recording->symbolizer,
								  name, JIT_MODULE, NULL, 0));
		target->reason = place_printf(places, "JIT code");
	} else if (module_problem(module)) {
		target->reason = place_printf(places, "no code for %s", module->path);
		return target->reason && note_missing(decoding, module);
	} else {
		target->reason =
			place_printf(places, "no code at this address in %s", module->path);
	}
	return target->reason;
}

bool decoding_find(struct decoding *decoding, const struct space_view *view, uint64_t address,
		   enum x86_mode mode, struct target *target)
{
	struct module *module;
	uint64_t own;

	*target = (struct target){ .link = LINK_NOWHERE };
	if (!space_locate(view, address, &module, &own))
		return address >> 63 || explain(decoding, address, module, target);
	target->link = graph_at(decoding->graph, module, own, mode);
	target->place = place_at(decoding->places, module, own);
	return target->link && target->place;
}

uint64_t cross_module_target(const struct cross_module_branch *branch,
			     const struct space_view *view)
{
	const struct mapping *mapping;
	uint64_t offset;

	/* Generated code has the addresses of its process. */
	if (branch->module->flags & MODULE_ANONYMOUS)
		return branch->target;
	if (!module_offset(branch->module, branch->address, &offset))
		return 0;
	mapping = space_find_offset(view, branch->module, offset);
	if (!mapping)
		return 0;
	return mapping->start + (offset - mapping->offset) + (branch->target - branch->address);
}

struct pt_packet_decoder *decoding_packets(const struct decoding *decoding, const uint8_t *begin,
					   const uint8_t *end)
{
	struct pt_config config = decoding->config;

	config.begin = (uint8_t *)begin;
	config.end = (uint8_t *)end;
	return pt_pkt_alloc_decoder(&config);
}
