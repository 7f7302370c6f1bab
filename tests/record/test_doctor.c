/* `doctor` says that an engine works only where it does. */
#include "tests/record/common.h"

static const char *verdict(const char *how, const char *engine)
{
	return run("%s doctor | grep -A 1 '^%s  ' | grep '^%s  \\|remedy'", how, engine, engine)
		.out;
}

/* Stand-ins for a QEMU that was built without plugins, and for one with plugin API 7. */
static void a_qemu_that_cannot_load_the_plugin_is_found_out(void **state)
{
	static const char *const messages[] = {
		"qemu: unknown option plugin",
		"Could not load plugin: plugin requires API version 1, but this QEMU supports only a minimum version of 7",
	};
	const char *pttrace = "PATH=$PWD/bin:$PATH " PTTRACE;

	(void)state;
	need_emulator();
	for (int i = 0; i < 2; i++) {
		struct outcome outcome;

		run_ok("mkdir -p bin; printf '#!/bin/sh\necho %s >&2; exit 1' >bin/qemu-x86_64; chmod +x bin/*",
		       messages[i]);
		assert_contains(verdict(pttrace, "emulate"), messages[i]);
		assert_contains(verdict(pttrace, "emulate"), "plugin API 1 to 6");
		outcome =
			run("%s record --engine emulate -- touch ran; status=$?; ls; exit $status",
			    pttrace);
		assert_int_equal(outcome.status, 125);
		assert_contains(outcome.err, "cannot load pttrace's plugin");
		assert_lacks(outcome.out, "ran");
	}
}

static void python_needs_an_interpreter(void **state)
{
	(void)state;
	assert_string_equal(verdict(PTTRACE, "python"), "python   works\n");
	assert_contains(verdict("PATH=/nowhere " PTTRACE, "python"), "no: there is no python3");
	assert_lacks(run_ok("PATH=/nowhere " PTTRACE " doctor --self-test"), "FAILED");
}

static void the_kernel_needs_privileges(void **state)
{
	(void)state;
	need_root();
	run_ok("cp " PTTRACE " .");
	assert_contains(
		verdict("setpriv --reuid 65534 --regid 65534 --clear-groups ./pttrace", "kernel"),
		"no: tracefs needs root");
}

static void a_weak_root_is_not_told_to_become_root(void **state)
{
	const char *weak =
		"unshare -m sh -c 'umount -q /sys/kernel/tracing; exec setpriv --bounding-set -sys_admin \"$@\"' - " PTTRACE;

	(void)state;
	need_root();
	if (run("unshare -m true").status)
		skip_because("mount namespaces are not permitted");
	assert_contains(verdict(weak, "kernel"), "lacks CAP_SYS_ADMIN");
	assert_contains(verdict(weak, "ftrace"), "lacks CAP_SYS_ADMIN");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_qemu_that_cannot_load_the_plugin_is_found_out),
		cmocka_unit_test(python_needs_an_interpreter),
		cmocka_unit_test(the_kernel_needs_privileges),
		cmocka_unit_test(a_weak_root_is_not_told_to_become_root),
	};

	return run_in_scratch(tests);
}
