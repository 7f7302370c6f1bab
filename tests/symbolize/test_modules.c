/* Where a module's code and debug files come from, and where they never do. */
#include "symbolize/elf/build_id.h"
#include "tests/symbolize/common.h"

#include <string.h>
#include <sys/auxv.h>

#define MISMATCH "its build-id differs from the recorded one"

static struct module *find(const char *path, const struct build_id *id, const char *symfs)
{
	struct module *module;

	restart((struct symbolizer_options){ .symfs = symfs });
	module = symbolizer_module(symbolizer, path, id);
	require(module);
	return module;
}

static const char *problem(const char *path, const struct build_id *id, const char *symfs)
{
	const char *reason = module_problem(find(path, id, symfs));

	return reason ? reason : "none";
}

/* Builds ./prog, and keeps a copy as ./whole. */
static struct build_id build(const char *options)
{
	run_ok("rm -rf .debug root && gcc -O2 -g %s " SHAPES " -o prog && cp prog whole", options);
	return parse_build_id(build_id_of("prog"));
}

static void put(const char *file, const char *path)
{
	run_ok("install -D %s %s", file, path);
}

static const char *cached(const char *root, const char *hex, const char *suffix)
{
	return text("%s/.build-id/%.2s/%s%s", root, hex, hex + 2, suffix);
}

static bool names_second(struct module *module)
{
	return strcmp(name_of(function_at(module, address_of("whole", "second"))), "second") == 0;
}

static void a_rebuilt_file_is_never_used(void **state)
{
	struct build_id id = build("");
	struct code code;

	(void)state;
	assert_string_equal(problem(absolute("prog"), &id, NULL), "none");
	run_ok("gcc -O1 " SHAPES " -o prog");
	assert_string_equal(problem(absolute("prog"), &id, NULL), MISMATCH);
	assert_false(
		module_code(find(absolute("prog"), &id, NULL), address_of("prog", "main"), &code));
	put("prog", cached(".debug", build_id_of("whole"), "/elf"));
	assert_string_equal(problem("/gone", &id, NULL), MISMATCH);
	run_ok("gcc -O2 -Wl,--build-id=none " SHAPES " -o prog");
	assert_string_equal(problem(absolute("prog"), &id, NULL), MISMATCH);
}

static void perfs_own_cache_is_read(void **state)
{
	struct build_id id = build("");

	(void)state;
	need_program("perf");
	run_ok("perf buildid-cache -a prog && rm prog");
	assert_true(names_second(find(absolute("prog"), &id, NULL)));
	run_ok("mv .debug elsewhere");
	assert_string_equal(problem(absolute("prog"), &id, NULL), "no such file");
	setenv("PERF_BUILDID_DIR", absolute("elsewhere"), 1);
	assert_string_equal(problem(absolute("prog"), &id, NULL), "none");
	unsetenv("PERF_BUILDID_DIR");
}

static void short_ids_may_be_padded(void **state)
{
	struct build_id id = build("-Wl,--build-id=md5"), padded = id;
	struct module *module;

	(void)state;
	assert_int_equal(id.size, 16);
	padded.size = BUILD_ID_MAX;
	module = find(absolute("prog"), &padded, NULL);
	assert_null(module_problem(module));
	assert_ptr_equal(symbolizer_module(symbolizer, absolute("prog"), &id), module);
	put("prog", cached(".debug", build_id_of("prog"), "/elf"));
	assert_string_equal(problem("/gone", &padded, NULL), "none");
	padded.bytes[BUILD_ID_MAX - 1] = 1;
	assert_string_equal(problem(absolute("prog"), &padded, NULL), MISMATCH);
}

static void a_checksum_can_stand_for_a_build_id(void **state)
{
	struct build_id id;

	(void)state;
	build("-Wl,--build-id=none");
	id = elf_file_identity(module_file(load("prog")));
	assert_string_equal(problem(absolute("prog"), &id, NULL), "none");
	run_ok("sed -i s/second/sekond/ prog");
	assert_string_equal(problem(absolute("prog"), &id, NULL), MISMATCH);
}

static void symfs_replaces_the_root(void **state)
{
	(void)state;
	build("");
	put("prog", "root/opt/app");
	assert_true(names_second(find("/opt/app", NULL, "root")));
	assert_string_equal(problem(absolute("prog"), NULL, "root"), "no such file");
}

static void deleted_files_need_a_build_id(void **state)
{
	struct build_id id = build("");
	const char *path = text("%s (deleted)", absolute("prog"));

	(void)state;
	assert_string_equal(problem(path, NULL, NULL), "the file was deleted");
	assert_string_equal(problem(path, &id, NULL), "none");
	assert_string_equal(find(path, &id, NULL)->name, "prog");
}

static void only_sound_regular_files_are_read(void **state)
{
	(void)state;
	build("");
	run_ok("mkfifo fifo && head -c 5000 prog >short && objcopy --only-keep-debug prog only");
	assert_string_equal(problem("fifo", NULL, NULL), "not a regular file");
	assert_string_equal(problem(".", NULL, NULL), "not a regular file");
	assert_string_equal(problem("/dev/null", NULL, NULL), "not a regular file");
	assert_string_equal(problem("/proc/self/status", NULL, NULL), "the file is empty");
	assert_string_equal(problem("short", NULL, NULL), "the file is cut short");
	assert_string_equal(problem("only", NULL, NULL), "it holds only debug information");
}

static void flags_come_from_the_path(void **state)
{
	(void)state;
	assert_int_equal(find("/usr/lib/x86_64-linux-gnu/libm.so.6", NULL, NULL)->flags,
			 MODULE_SYSTEM);
	assert_int_equal(find("/usr/libexec/tool", NULL, NULL)->flags, 0);
	assert_int_equal(find("[vdso]", NULL, NULL)->flags, MODULE_SYSTEM);
	assert_int_equal(find("/lib64/ld-linux-x86-64.so.2", NULL, NULL)->flags,
			 MODULE_SYSTEM | MODULE_LOADER);
	assert_int_equal(find("//anon", NULL, NULL)->flags, MODULE_ANONYMOUS);
	assert_int_equal(find("/memfd:jit (deleted)", NULL, NULL)->flags, MODULE_ANONYMOUS);
}

static void the_vdso_is_this_kernels_or_a_cached_one(void **state)
{
	struct build_id other = build(""), own;
	struct module *module;

	(void)state;
	assert_non_null(module_problem(find("[vdso]", &other, NULL)));
	put("prog", cached(".debug", build_id_of("prog"), "/vdso"));
	assert_true(names_second(find("[vdso]", &other, NULL)));
	if (!getauxval(AT_SYSINFO_EHDR))
		skip_because("this kernel has no vdso");
	own = module_file(find("[vdso]", NULL, NULL))->build_id;
	module = find("[vdso]", &own, NULL);
	assert_string_equal(
		name_of(function_at(module, module_definition(module, "__vdso_time").address)),
		"time");
}

static void offsets_and_code(void **state)
{
	uint64_t address, offset, again;
	struct module *module;
	struct code code;

	(void)state;
	build("-no-pie");
	module = load("prog");
	address = address_of("prog", "second");
	require(module_offset(module, address, &offset) && module_address(module, offset, &again));
	assert_contains(run_ok("objdump -dF prog"), text("<second> (File Offset: %#lx):", offset));
	assert_int_equal(again, address);
	require(module_code(module, address, &code));
	assert_memory_equal(code.bytes + (address - code.start), read_file("prog", NULL) + offset,
			    32);
	assert_false(module_code(module, address_of("prog", "hook"), &code));

	module = symbolizer_raw_module(symbolizer, "prog", offset, 32);
	require(module_code(module, offset + 31, &code));
	assert_int_equal(code.end - code.start, 32);
	assert_memory_equal(code.bytes, read_file("prog", NULL) + offset, 32);
	assert_int_equal(function_at(module, offset)->flags, FUNCTION_UNBOUNDED);
	assert_non_null(module_problem(symbolizer_raw_module(symbolizer, "prog", 1 << 30, 1)));
}

static void the_interpreter(void **state)
{
	(void)state;
	build("");
	assert_string_equal(elf_file_interpreter(module_file(load("prog"))),
			    "/lib64/ld-linux-x86-64.so.2");
	build("-static");
	assert_null(elf_file_interpreter(module_file(load("prog"))));
}

static void debug_files_by_build_id(void **state)
{
	(void)state;
	build("");
	run_ok("strip prog && objcopy --only-keep-debug whole only");
	put("prog", "root/app");
	assert_false(names_second(find("/app", NULL, "root")));
	put("only", cached("root/usr/lib/debug", build_id_of("prog"), ".debug"));
	assert_true(names_second(find("/app", NULL, "root")));
	put("whole", cached(".debug", build_id_of("prog"), "/elf"));
	assert_true(names_second(load("prog")));
}

static void a_stale_debug_link_is_not_followed(void **state)
{
	static const char *const options[] = { "", "-Wl,--build-id=none" };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(options); i++) {
		build(options[i]);
		run_ok("objcopy --only-keep-debug whole prog.debug && objcopy -S --add-gnu-debuglink=prog.debug prog");
		assert_true(names_second(load("prog")));
		run_ok("gcc -O2 -g3 %s " SHAPES " -o prog.debug", options[i]);
		assert_false(names_second(load("prog")));
	}
}

/* The steps are those of gdb's manual, under MiniDebugInfo. */
static void symbols_embedded_in_a_stripped_file(void **state)
{
	(void)state;
	run_ok("gcc -O2 " SHAPES
	       " -o whole && objcopy --only-keep-debug whole mini && xz -f mini && "
	       "objcopy -S --add-section .gnu_debugdata=mini.xz whole prog && truncate -s -40 mini.xz && "
	       "objcopy -S --add-section .gnu_debugdata=mini.xz whole damaged");
	assert_true(names_second(load("prog")));
	assert_false(names_second(load("damaged")));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		symbolizer_test(a_rebuilt_file_is_never_used),
		symbolizer_test(perfs_own_cache_is_read),
		symbolizer_test(short_ids_may_be_padded),
		symbolizer_test(a_checksum_can_stand_for_a_build_id),
		symbolizer_test(symfs_replaces_the_root),
		symbolizer_test(deleted_files_need_a_build_id),
		symbolizer_test(only_sound_regular_files_are_read),
		symbolizer_test(flags_come_from_the_path),
		symbolizer_test(the_vdso_is_this_kernels_or_a_cached_one),
		symbolizer_test(offsets_and_code),
		symbolizer_test(the_interpreter),
		symbolizer_test(debug_files_by_build_id),
		symbolizer_test(symbols_embedded_in_a_stripped_file),
		symbolizer_test(a_stale_debug_link_is_not_followed),
	};

	unsetenv("PERF_BUILDID_DIR");
	return run_in_scratch(tests);
}
