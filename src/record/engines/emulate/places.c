#include "src/record/engines/emulate/places.h"

#include "src/record/session/targets.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define FILTER_TEXT_MAX 60000 /* it must fit one record */

static int add_places(struct shared_settings *settings, const target_list *targets, bool is_trigger,
		      struct pttrace_error *error)
{
	if (targets->count > PLACES_MAX - settings->place_count)
		return error_set(error, PTTRACE_EINVAL,
				 "%s matches %zu stretches of code, but the emulator takes %d; "
				 "name fewer functions",
				 is_trigger ? "--trigger" : "--only", targets->count, PLACES_MAX);
	for (size_t i = 0; i < targets->count; i++) {
		const struct target *target = &targets->items[i];
		struct stat status;

		if (stat(target->path, &status))
			return error_os(error, errno, "cannot read %s", target->path);
		settings->places[settings->place_count++] =
			(struct code_place){ status.st_dev, status.st_ino, target->offset,
					     is_trigger ? 1 : target->size, is_trigger };
	}
	return 0;
}

static int describe_filter(struct recorder *recorder, const target_list *only, const char **filter,
			   struct pttrace_error *error)
{
	*filter = targets_filter(only, &recorder->arena);
	if (!*filter)
		return error_nomem(error);
	if (strlen(*filter) > FILTER_TEXT_MAX)
		return error_set(
			error, PTTRACE_EINVAL,
			"--only matches more than a recording can list; name fewer functions");
	return 0;
}

int places_choose(struct recorder *recorder, struct shared_settings *settings, const char **filter,
		  struct pttrace_error *error)
{
	target_list only = { 0 }, triggers = { 0 };
	bool failed =
		(recorder->options->only && targets_of_only(recorder, &only, error)) ||
		(recorder->options->trigger && targets_of_trigger(recorder, &triggers, error)) ||
		add_places(settings, &only, false, error) ||
		add_places(settings, &triggers, true, error);

	if (!failed && only.count)
		failed = describe_filter(recorder, &only, filter, error);
	vec_free(&only);
	vec_free(&triggers);
	return failed ? -1 : 0;
}
