/* What the public API gives the views. */
#include "tests/views/script.h"

#include <string.h>

static struct pttrace *open_trace(const char *path)
{
	struct pttrace_error error;
	struct pttrace *trace = pttrace_open(path, NULL, &error);

	if (!trace)
		give_up("%s", error.message);
	return trace;
}

/* The first event of the function with this name. */
static struct pttrace_event event_of(struct pttrace *trace, const char *name)
{
	struct pttrace_error error;
	struct pttrace_batch batch;

	assert_int_equal(pttrace_rewind(trace, &error), 0);
	while (pttrace_next(trace, &batch, &error) > 0)
		for (size_t i = 0; i < batch.count; i++)
			if (batch.events[i].kind != PTTRACE_OFF_CPU &&
			    !strcmp(pttrace_function(trace, batch.events[i].function).name, name))
				return batch.events[i];
	give_up("%s has no event", name);
}

static const struct pttrace_function_details *details_of(struct pttrace *trace, const char *name)
{
	const struct pttrace_function_details *details =
		pttrace_function_details(trace, event_of(trace, name).function);

	require(details);
	return details;
}

static void record_all_kinds(void)
{
	struct script *script = script_new("kinds.data");

	script_enter(script, "main", 0);
	script_marker(script, PTTRACE_MARKER_TEXT, "hello", 0);
	script_module(script, "[kernel]");
	script_call(script, "vfs_read", 1000);
	script_module(script, "[built-in]");
	script_call(script, "len", 10);
	script_section(script, "lock wait", "do_syscall_64;drv_ioctl", 5000);
	script_gap(script, "overflow", 100);
	script_end(script);
}

static void functions_have_kinds_and_sections_have_stacks(void **state)
{
	struct pttrace *trace;

	(void)state;
	record_all_kinds();
	trace = open_trace("kinds.data");
	assert_int_equal(details_of(trace, "main")->kind, PTTRACE_FUNCTION_NATIVE);
	assert_int_equal(details_of(trace, "hello")->kind, PTTRACE_FUNCTION_LABEL);
	assert_int_equal(details_of(trace, "vfs_read")->kind, PTTRACE_FUNCTION_KERNEL);
	assert_int_equal(details_of(trace, "len")->kind, PTTRACE_FUNCTION_PYTHON);
	assert_int_equal(details_of(trace, "lock wait")->kind, PTTRACE_FUNCTION_SECTION);
	assert_string_equal(details_of(trace, "lock wait")->kernel_stack,
			    "do_syscall_64;drv_ioctl");
	assert_null(pttrace_function(trace, event_of(trace, "lock wait").function).file);
	assert_int_equal(event_of(trace, "overflow").gap_reason, PTTRACE_GAP_LOST);
	assert_null(pttrace_function_details(trace, UINT32_MAX));
	assert_string_equal(pttrace_locate(trace, event_of(trace, "main").site, true).function, "");
	pttrace_close(trace);
}

static void details_agree_with_binutils(void **state)
{
	static const char source[] = "namespace app { int work(int n) { return n; } }\n"
				     "int main() { return app::work(0); }\n";
	const struct pttrace_function_details *work;
	struct pttrace *trace;

	(void)state;
	if (run("command -v qemu-x86_64").status)
		skip_because("qemu-user is not installed");
	write_file("prog.cpp", source, strlen(source));
	run_ok("g++ -Wl,--build-id prog.cpp -o prog");
	run_ok(PTTRACE " record --engine emulate -- ./prog");
	trace = open_trace("pttrace.data");
	work = details_of(trace, "app::work");
	assert_contains(run_ok("nm prog"), text("%016lx T %s\n", work->address, work->symbol));
	assert_contains(run_ok("readelf -n prog"), text("Build ID: %s\n", work->build_id));
	assert_string_equal(run_ok("realpath prog"), text("%s\n", work->module_path));
	pttrace_close(trace);
}

static void the_views_run_on_the_shared_library(void **state)
{
	(void)state;
	record_all_kinds();
	assert_string_equal(run_ok(BUILD_DIR "/tests/on_shared_library kinds.data"),
			    run_ok(PTTRACE " tree kinds.data && " PTTRACE " slowest kinds.data"));
	assert_contains(run_ok("nm -D " BUILD_DIR "/tests/on_shared_library"), "U pttrace_next\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(functions_have_kinds_and_sections_have_stacks),
		cmocka_unit_test(details_agree_with_binutils),
		cmocka_unit_test(the_views_run_on_the_shared_library),
	};

	return run_in_scratch(tests);
}
