/* The tarball works for an ordinary user, in a root folder that holds only glibc and ls. */
#include "tests/lib/harness.h"

static const char *in_bare_root(const char *arguments)
{
	return run_ok(
		"HOME=/home unshare --mount sh -c 'mount --rbind /proc root/proc && exec chroot --userspec=65534:65534 root "
		"/bin/env -C /home PATH=/bin /home/unpacked/bin/pttrace %s'",
		arguments);
}

static void the_tarball_needs_only_glibc(void **state)
{
	(void)state;
	if (run("unshare --mount true").status)
		skip_because("mount namespaces are not permitted");
	run_ok("mkdir -p root/bin root/proc root/home/unpacked && mkdir -m 1777 root/tmp && cp /bin/ls /usr/bin/env root/bin && "
	       "for library in $(ldd /bin/ls | grep -o '/[^ ]*'); do cp --parents $library root; done && "
	       "for name in libm.so.6 libpthread.so.0 libdl.so.2; do cp --parents $(dirname $(ldd /bin/ls | grep -o '/.*/libc.so'))/$name root; done && "
	       "tar -C root/home/unpacked --strip-components 1 -xf $(PTTRACE_BUILT=1 PTTRACE_BUILD=" BUILD_DIR
	       " " SOURCE_DIR "/scripts/dist .) && "
	       "chown -R 65534:65534 root/home");
	assert_contains(in_bare_root("--engine translate -- ls"), "opendir");
	in_bare_root("archive -o ls.tar.zst");
	assert_contains(in_bare_root("report --format json ls.tar.zst"), "readdir");
}

static void each_system_has_names_for_what_the_build_needs(void **state)
{
	static const char *const systems[] = { "fedora", "arch" };

	(void)state;
	for (int i = 0; i < 2; i++) {
		const char *names =
			run_ok(SOURCE_DIR "/scripts/packages --list %s run build", systems[i]);

		assert_contains(names, "\nbinutils");
		assert_lacks(names, "-dev\n");
	}
	assert_lacks(run_ok(SOURCE_DIR "/scripts/packages --list ubuntu test"), "linux-perf");
}

/* A newer glibc gives new versions to a few old functions by itself. */
static void the_program_needs_no_glibc_past_2_34(void **state)
{
	(void)state;
	assert_string_equal(
		run("nm -Du " PTTRACE " " BUILD_DIR
		    "/*.so | grep -E '@GLIBC_2\\.(3[5-9]|[4-9][0-9])' | grep -vE '__isoc23_|fmod'")
			.out,
		"");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_tarball_needs_only_glibc),
		cmocka_unit_test(each_system_has_names_for_what_the_build_needs),
		cmocka_unit_test(the_program_needs_no_glibc_past_2_34),
	};

	return run_in_scratch(tests);
}
