/* Viewing a recording where its files are not: from an archive, and from a debuginfod server. */
#include "symbolize/jit.h"
#include "symbolize/needed.h"
#include "tests/symbolize/common.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define VIEW PTTRACE " tree --srcline --inline "
#define SERVE "python3 " SOURCES "/server.py served "

/* Builds in ./work, records ./work/prog, and returns its tree. */
static const char *record(const char *build)
{
	const char *tree;

	need_program("qemu-x86_64");
	run_ok("rm -rf work .debug *.zst && mkdir work && cd work && %s", build);
	run(PTTRACE " record --engine emulate -- work/prog");
	tree = run_ok(VIEW);
	assert_contains(tree, "twice_nested() {");
	assert_contains(tree, "shared.h:");
	return tree;
}

static void check_archive(const char *build)
{
	const char *tree = record(build);

	assert_lacks(run(PTTRACE " archive").err, "left out");
	run_ok("rm -r work .debug && mkdir -p empty");
	assert_lacks(run(VIEW "--symfs empty").out, "twice_nested");
	assert_string_equal(run_ok(VIEW "--symfs empty pttrace.data.tar.zst"), tree);
}

static void an_archive_needs_no_other_file(void **state)
{
	(void)state;
	check_archive("gcc -O2 -g " SHAPES " -o prog");
	run_ok("tar -xOf pttrace.data.tar.zst pttrace.data | cmp - pttrace.data");
	/* An archive can be packed again, and can go through pipes. */
	assert_contains(run_ok(PTTRACE " archive -o - - <pttrace.data.tar.zst | " VIEW "-"),
			"twice_nested");
}

static void debug_files_are_packed(void **state)
{
	(void)state;
	check_archive("gcc -O2 -g -Wl,--build-id=none " SHAPES
		      " -o prog && objcopy --only-keep-debug prog prog.debug && "
		      "objcopy -S --add-gnu-debuglink=prog.debug prog");
	check_archive("gcc -O2 -g -gsplit-dwarf " SHAPES " -o prog");
	check_archive("gcc -O2 -gdwarf-4 -gsplit-dwarf " SHAPES
		      " -o prog && dwp -e prog && rm *.dwo");
	need_program("dwz");
	check_archive("gcc -O2 -g " SHAPES
		      " -o prog && cp prog twin && dwz -m $PWD/shared.debug prog twin");
}

static void failures_lose_nothing(void **state)
{
	struct outcome outcome;

	(void)state;
	record("gcc -O2 -g " SHAPES " -o prog");
	run_ok("echo earlier >old.zst && chmod 600 pttrace.data");
	outcome = run("trap '' XFSZ; ulimit -f 100; " PTTRACE " archive -o old.zst");
	assert_int_equal(outcome.status, 1);
	assert_contains(outcome.err, "cannot write old.zst: File too large");
	assert_string_equal(run_ok("cat old.zst*"), "earlier\n");
	assert_int_equal(run(PTTRACE " archive a b").status, 2);

	outcome = run("rm -r work .debug; " PTTRACE " archive");
	assert_int_equal(outcome.status, 0);
	assert_contains(outcome.err, "work/prog: no such file");
	assert_string_equal(run_ok("stat -c %%a pttrace.data.tar.zst"), "600\n");
}

static int unpack_at_once(struct file_sink *sink, const char *name, const void *bytes, size_t size)
{
	(void)sink;
	assert_lacks(name, "/../");
	run_ok("rm -f member");
	write_file("member", bytes, size);
	return symbolizer_add_file(symbolizer, name, open("member", O_RDONLY)) ? 0 : -1;
}

/* As perf records them without build-ids, and with more members than descriptors. */
static void files_by_path(void **state)
{
	struct symbolizer *origin = symbolizer_new(&(struct symbolizer_options){ .symfs = "root" });
	struct file_sink sink = { unpack_at_once };
	uint64_t second;

	(void)state;
	run_ok("mkdir -p root/tmp && gcc -O2 " SHAPES
	       " -o root/prog && echo 10 10 hot >root/tmp/perf-7.map");
	second = address_of("root/prog", "second");
	restart((struct symbolizer_options){ 0 });
	for (int i = 0; i < 1500; i++)
		require(symbolizer_add_file(symbolizer, text("files/%d", i),
					    open("root/prog", O_RDONLY)));
	assert_true(strtoul(run_ok("ls /proc/%d/fd | wc -l", getpid()), NULL, 10) < 300);
	assert_int_equal(module_pack(symbolizer_module(origin, "/tmp/../prog", NULL), &sink), 0);
	assert_int_equal(jit_pack(origin, 7, &sink), 0);
	symbolizer_free(origin);
	run_ok("rm -r root");
	assert_string_equal(
		name_of(function_at(symbolizer_module(symbolizer, "/tmp/../prog", NULL), second)),
		"second");
	assert_string_equal(jit_name(jit_of(symbolizer, 7), 0x10), "hot");
}

static void a_server_gives_what_is_missing(void **state)
{
	const char *tree = record("gcc -O2 -g " SHAPES " -o prog"), *id = build_id_of("work/prog");
	struct outcome outcome;

	(void)state;
	need_program("python3");
	if (run("/sbin/ldconfig -p | grep libdebuginfod.so.1").status != 0)
		skip_because("libdebuginfod is not installed");
	assert_lacks(run(SERVE PTTRACE " tree").err, "GET");
	run_ok("mkdir -p served/buildid/%s && cd served/buildid/%s && objcopy --only-keep-debug ~/work/prog debuginfo && "
	       "strip ~/work/prog -o executable && rm -r ~/work ~/.debug",
	       id, id);
	assert_lacks(run(VIEW).out, "twice_nested");
	outcome = run(SERVE VIEW);
	assert_string_equal(outcome.out, tree);
	assert_contains(outcome.err, text("/buildid/%s/executable", id));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_archive_needs_no_other_file),
		cmocka_unit_test(debug_files_are_packed),
		cmocka_unit_test(failures_lose_nothing),
		symbolizer_test(files_by_path),
		cmocka_unit_test(a_server_gives_what_is_missing),
	};

	return run_in_scratch(tests);
}
