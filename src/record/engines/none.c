/* The none engine records no calls, which leaves the markers and kernel events. */
#include "src/record/engine.h"

static void *none_open(struct recorder *recorder, struct pttrace_error *error)
{
	(void)error;
	return recorder;
}

/* Names and switches are a help to the add-ons' events, and no more. */
static int none_attach(void *self, struct pttrace_error *error)
{
	struct recorder *recorder = self;

	if (recorder->pid && recorder_follow(recorder, error) &&
	    error->code != PTTRACE_EUNAVAILABLE)
		return -1;
	return 0;
}

const struct engine none_engine = {
	.name = "none",
	.abilities = ENGINE_ATTACH | ENGINE_NO_TARGET,
	.open = none_open,
	.attach = none_attach,
};
