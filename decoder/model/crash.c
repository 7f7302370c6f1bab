#include "decoder/model/crash.h"

#include "decoder/model/recording.h"
#include "support/signals.h"

#include <inttypes.h>
#include <signal.h>

bool crash_has_address(const struct crash *crash)
{
	return (crash->signal == SIGSEGV || crash->signal == SIGBUS) && crash->code > 0 &&
	       crash->code != SI_KERNEL;
}

bool crash_left_code(const struct crash *crash)
{
	return crash->signal == SIGSEGV && crash_has_address(crash) && crash->has_ip &&
	       crash->ip == crash->address;
}

const place_t *crash_description(struct places *places, const struct crash *crash)
{
	struct signal_name name = signal_name(crash->signal);

	if (crash_left_code(crash) && !crash->ip)
		return place_printf(places, "%s: call through a null pointer", name.text);
	if (crash_left_code(crash))
		return place_printf(places, "%s: jump to 0x%" PRIx64 ", where there is no code",
				    name.text, crash->ip);
	if (crash_has_address(crash))
		return place_printf(places, "%s at address 0x%" PRIx64, name.text, crash->address);
	return place_printf(places, "%s%s", name.text,
			    crash->in_any_thread ? " in this or another thread" : "");
}

const place_t *crash_site(const struct recording *recording, struct places *places,
			  const struct crash *crash)
{
	struct space_view view = spaces_view(recording->spaces, crash->pid,
					     recording->timed ? crash->time : TIME_UNKNOWN);
	const struct mapping *mapping = crash->has_ip ? space_find(&view, crash->ip) : NULL;
	uint64_t address;

	if (!mapping || !module_address(mapping->module,
					crash->ip - mapping->start + mapping->offset, &address))
		return NULL;
	/* A site is the place after its instruction, and is looked up one byte back. */
	return place_at(places, mapping->module, address + 1);
}
