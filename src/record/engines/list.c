#include "src/record/engines/list.h"

#include "src/record/session/run.h"

extern const struct engine pt_engine, translate_engine, ftrace_engine, emulate_engine,
	python_engine, none_engine, kernel_engine, python_addon;

const struct engine *const record_engines[ENGINES_MAX + 1] = {
	&pt_engine,      &translate_engine, &ftrace_engine,
	&emulate_engine, &python_engine,    &none_engine,
};

const struct engine *const record_addons[] = { &kernel_engine, &python_addon, NULL };

int recorder_run(const struct record_options *options, struct record_result *result,
		 struct pttrace_error *error)
{
	return session_run(record_engines, record_addons, options, result, error);
}
