/* A recording keeps its code, whatever becomes of the files and wherever the code came from. */
#include "src/record/files/memory.h"
#include "tests/symbolize/common.h"

#include <dlfcn.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#define WORK "main;work 1\nmain;work;leaf 2\n"

static void build_tiny(const char *function, int step)
{
	run_ok("echo 'volatile int s; __attribute__((noinline)) void %s(void) { s += %d; }"
	       "int main(void) { %s(); return !++s; }' | gcc -O2 -xc - -o prog",
	       function, step, function);
}

static void a_rebuild_that_only_renames(void **state)
{
	const char *id;

	(void)state;
	build_tiny("alpha", 1);
	id = build_id_of("prog");
	run_ok(PTTRACE " record -o old.data -- ./prog");
	run_ok("objcopy --redefine-sym alpha=omega prog");
	assert_string_equal(build_id_of("prog"), id);
	assert_string_equal(call_paths("old.data"), "main 1\nmain;alpha 1\n");
	run_ok(PTTRACE " record -o new.data -- ./prog && " PTTRACE " archive -o old.tar old.data");
	run_ok("mv prog renamed");
	assert_string_equal(call_paths("new.data"), "main 1\nmain;omega 1\n");
	assert_string_equal(call_paths("old.data"), "main 1\nmain;alpha 1\n");

	run_ok("rm -r .debug && cp renamed prog");
	assert_string_equal(call_paths("old.tar"), "main 1\nmain;alpha 1\n");
	assert_string_equal(call_paths("new.data"), "main 1\nmain;omega 1\n");
	assert_lacks(call_paths("old.data"), "omega");
}

static void the_cache_shares_no_file(void **state)
{
	const char *cached;

	(void)state;
	build_tiny("one", 1);
	run_ok(PTTRACE " record -- ./prog");
	assert_string_equal(run_ok("find .debug -samefile " LIBC " -o -samefile prog"), "");

	/* As the first release left it, once cp had overwritten the program. */
	cached = text(".debug/.build-id/%.2s/%s", build_id_of("prog"), build_id_of("prog") + 2);
	run_ok("rm %s/* && cp /bin/ls %s/elf && " PTTRACE " record -- ./prog", cached, cached);
	run_ok("cmp prog %s/elf && rm %s/* && ln prog %s/elf", cached, cached, cached);
	run_ok(PTTRACE " record -- ./prog && cp /bin/ls prog");
	assert_string_equal(call_paths(""), "main 1\nmain;one 1\n");
}

static void without_a_cache_the_recording_has_the_code(void **state)
{
	static const char *const settings[] = { "HOME=/dev/null/home", "env -u HOME",
						"PERF_BUILDID_DIR=/dev/null" };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(settings); i++) {
		build_tiny("one", 1);
		run_ok("rm -rf .debug && %s " PTTRACE " record -- ./prog", settings[i]);
		build_tiny("two", 2);
		assert_string_equal(call_paths(""), "main 1\nmain;one 1\n");
		run_ok(PTTRACE " archive -o packed");
		assert_string_equal(call_paths("packed"), "main 1\nmain;one 1\n");
	}
	assert_contains(
		run("PERF_BUILDID_DIR=/dev/null " PTTRACE " record --max-size 1M -- ./prog").err,
		"a rebuild would spoil this recording");
}

static void build_loader(void)
{
	run_ok("gcc -O1 -D_GNU_SOURCE " SOURCES "/loader.c -o prog && "
	       "gcc -O1 -shared -fPIC -DPLUGIN " SOURCES "/loader.c -o plugin.so");
}

static void check_loading(const char *engine, const char *how)
{
	print_message("  %s\n", how);
	run_ok("rm -rf .debug && mkdir -p jail && cp plugin.so jail");
	run_ok(PTTRACE " record --engine %s -- ./prog %s && rm -r jail", engine, how);
	assert_contains(call_paths(""), WORK);
}

static void code_from_anywhere(void **state)
{
	const char *engine;

	(void)state;
	build_loader();
	for_each_engine(engine)
	{
		check_loading(engine, "deleted");
		check_loading(engine, "memfd");
		check_loading(engine, "huge");
		check_loading(engine, "huge-library");
		if (!geteuid())
			check_loading(engine, "chroot");
	}
}

/* The recorder gets the CPU only while the program waits for it. */
static void a_library_is_saved_before_the_program_can_delete_it(void **state)
{
	(void)state;
	if (geteuid())
		skip_because("probes need root");
	build_loader();
	for (int i = 0; i < 3; i++) {
		run_ok("rm -rf .debug && taskset -c %d " PTTRACE " record --engine ftrace -- "
		       "sh -c 'chrt --idle -a -p 0 $PPID && exec ./prog deleted'",
		       sched_getcpu());
		assert_contains(call_paths(""), WORK);
	}
}

/* Only root may open a deleted file through /proc. */
static void code_from_anywhere_as_a_user(void **state)
{
	static const char *const ways[] = { "deleted", "memfd", "huge-library" };
	const char *as_user = geteuid() ? "" : "setpriv --reuid 54321 --regid 54321 --clear-groups";

	(void)state;
	run_ok("mkdir -m 777 user && cp " PTTRACE " user && gcc -O1 -D_GNU_SOURCE " SOURCES
	       "/loader.c -o user/prog && "
	       "gcc -O1 -shared -fPIC -DPLUGIN " SOURCES "/loader.c -o user/plugin.so");
	for (size_t i = 0; i < COUNT_OF(ways); i++) {
		run_ok("cd user && HOME=/nowhere %s ./pttrace record -- ./prog %s", as_user,
		       ways[i]);
		assert_contains(call_paths("user/pttrace.data"), WORK);
	}
}

static void a_file_is_rebuilt_from_memory(void **state)
{
	static const char *const linkers[] = { "bfd", "gold", "lld" };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(linkers); i++) {
		const char *path = absolute(".");
		struct module *module;
		void *library;
		int fd;

		path = text("%s/%s.so", path, linkers[i]);
		run_ok("gcc -O1 -shared -fPIC -DPLUGIN -fuse-ld=%s " SOURCES "/loader.c -o %s",
		       linkers[i], path);
		library = dlopen(path, RTLD_NOW);
		require(library);
		fd = memory_rebuild_file(
			getpid(), &(struct perf_mapping){ (uintptr_t)dlsym(library, "work") });
		require(fd >= 0);
		module = load(text("/proc/self/fd/%d", fd));
		assert_string_equal(build_id_text(&module_file(module)->build_id).hex,
				    build_id_of(path));
		assert_string_equal(name_of(function_at(module, address_of(path, "work"))), "work");
		assert_int_equal(function_at(module, address_of(path, "leaf") + 1)->entry,
				 address_of(path, "leaf"));
		close(fd);
		dlclose(library);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		symbolizer_test(a_rebuild_that_only_renames),
		symbolizer_test(the_cache_shares_no_file),
		symbolizer_test(without_a_cache_the_recording_has_the_code),
		symbolizer_test(code_from_anywhere),
		symbolizer_test(a_library_is_saved_before_the_program_can_delete_it),
		symbolizer_test(code_from_anywhere_as_a_user),
		symbolizer_test(a_file_is_rebuilt_from_memory),
	};

	return run_in_scratch(tests);
}
