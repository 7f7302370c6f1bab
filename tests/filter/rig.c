#include "tests/filter/rig.h"

#include <dlfcn.h>
#include <string.h>

struct recording rig;

int rig_open(void **state)
{
	(void)state;
	rig = (struct recording){
		.path = "made-up.data",
		.symbolizer = symbolizer_new(&(struct symbolizer_options){ 0 }),
		.spaces = spaces_new(),
		.timed = true,
	};
	return rig.symbolizer && rig.spaces ? 0 : -1;
}

int rig_close(void **state)
{
	(void)state;
	spaces_free(rig.spaces);
	symbolizer_free(rig.symbolizer);
	return 0;
}

uint32_t named_function(const char *name)
{
	const struct function *function = symbolizer_named(rig.symbolizer, name, "app.py", NULL, 0);

	require(function);
	return function->id;
}

uint32_t libc_function(const void *address)
{
	Dl_info found;

	require(dladdr(address, &found));

	struct module *module = symbolizer_module(rig.symbolizer, found.dli_fname, NULL);

	require(module && module->flags & MODULE_SYSTEM && strstr(module->name, "libc.so"));
	return module_function_at(module, (const char *)address - (const char *)found.dli_fbase)
		.function->id;
}

struct filter *must_filter(const struct pttrace_options *options)
{
	struct pttrace_error error;
	struct filter *filter = filter_new(&rig, options, RIG_START_TIME, &error);

	if (!filter)
		give_up("%s", error.message);
	return filter;
}

void feed(struct filter *filter, const struct pttrace_thread *thread,
	  const struct pttrace_event *in, size_t count, events *out)
{
	struct pttrace_batch batch = { thread, in, count };
	struct pttrace_error error;

	require(filter_apply(filter, &batch, &error) == 0);
	for (size_t i = 0; i < batch.count; i++)
		require(vec_push(out, batch.events[i]));
}
