/* A program must see and do the same in the emulator as it does alone. */
#include "tests/emulate/common.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The recorder's own messages, and the shell's about a signal, are left out. */
static const char *program_errors(const char *errors)
{
	write_file("errors", errors, strlen(errors));
	return run("grep -vE '^(pttrace: |Segmentation fault|Aborted|Killed)' errors").out;
}

/* @before is a command that sets the scene and runs the rest. Returns the traced run. */
static struct outcome expect_same_after(const char *before, const char *command)
{
	struct outcome alone = run("%s %s; exit", before, command);
	struct outcome traced =
		run("%s " PTTRACE " record --engine emulate -- %s", before, command);

	assert_string_equal(traced.out, alone.out);
	assert_string_equal(program_errors(traced.err), program_errors(alone.err));
	assert_int_equal(traced.status, alone.status);
	return traced;
}

static struct outcome expect_same(const char *command)
{
	return expect_same_after("", command);
}

static void expect_mirrored(const char *before, const char *command)
{
	assert_int_equal(expect_same_after(before, command).status, 42);
	assert_int_equal(calls_of("was_traced"), 1);
	assert_int_equal(fact("gaps"), 0);
}

static void write_script(const char *path, const char *line)
{
	write_file(path, line, strlen(line));
	require(!chmod(path, 0755));
}

static void keeps_arguments_and_descriptors(void **state)
{
	(void)state;
	expect_mirrored("", "./mirror '' 'a b' -plugin x,y 7</dev/null");
	expect_mirrored("cp mirror 'a,very long=name' &&", "'./a,very long=name'");
	expect_mirrored("", "./starter closed ./mirror 7</dev/null");
	expect_mirrored("", "./starter thread ./mirror");
	assert_string_equal(run_ok("echo typed | " RECORD "-- cat"), "typed\n");
}

static void keeps_the_environment(void **state)
{
	const char *hostile = "env Z=1 QEMU_STRACE=1 QEMU_CPU=none QEMU_SET_ENV=A=1,B=2 A=2";

	(void)state;
	expect_mirrored(hostile, "./mirror");
	expect_mirrored(hostile, "./starter plain ./mirror");
	expect_mirrored("", "./starter odd ./mirror");
	expect_mirrored("", "./starter empty ./mirror");
}

static void preloads_into_the_program_alone(void **state)
{
	(void)state;
	run_ok("echo 'int puts(const char *); __attribute__((constructor)) void hello(void) "
	       "{ puts(\"preloaded\"); }' | gcc -shared -fPIC -x c - -o hello.so");
	expect_mirrored("", "env LD_PRELOAD=./hello.so ./mirror");
	assert_int_equal(calls_of("hello"), 1);
}

static void keeps_the_state_of_signals(void **state)
{
	const char *inherited = "env --ignore-signal=PIPE,INT --block-signal=TERM";

	(void)state;
	expect_mirrored(inherited, "./mirror");
	expect_mirrored(inherited, "./starter signals ./starter plain ./mirror");
}

static void runs_scripts_as_the_kernel_does(void **state)
{
	(void)state;
	write_script("bare", "#!./mirror");
	write_script("spaced", "#! \t./mirror  one  argument \t\nignored\n");
	write_script("nested", "#!./spaced -x\n");
	write_script("long", text("#!./mirror %0300d\n", 7));
	write_script("unmarked", "exec ./mirror from sh\n");
	expect_mirrored("", "./bare last");
	expect_mirrored("", "./spaced");
	expect_mirrored("", "./starter odd ./nested");
	expect_mirrored("", "./long");
	expect_mirrored("", "./unmarked");
}

static void runs_a_descriptor(void **state)
{
	(void)state;
	assert_int_equal(run(RECORD "-- ./starter descriptor ./mirror").status, 42);
	assert_int_equal(calls_of("was_traced"), 1);
}

static void fails_an_exec_as_the_kernel_does(void **state)
{
	(void)state;
	write_script("text", "no program\n");
	write_script("orphan", "#!./missing\n");
	write_script("circular", "#!./circular\n");
	run_ok("cp mirror forbidden && chmod a-x forbidden && "
	       "gcc -D_GNU_SOURCE -Wl,-I/missing " FIXTURES "/emulate/mirror.c -o loaderless");
	assert_contains(expect_same("sh -c 'for name in missing text orphan circular forbidden "
				    "loaderless .; do ./starter plain ./$name; done'")
				.err,
			"Exec format error");
	expect_mirrored("", "./starter addresses ./mirror");
	assert_int_equal(run(RECORD "-- ./orphan").status, 127);
}

static void keeps_the_status_and_says_nothing(void **state)
{
	(void)state;
	assert_int_equal(expect_same("sh -c 'exit 201'").status, 201);
	assert_int_equal(expect_same_after("ulimit -c 0;", "sh -c 'kill -SEGV $$'").status, 139);
	assert_int_equal(expect_same("sh -c 'kill -KILL $$'").status, 137);
}

static void leaves_other_machines_to_the_kernel(void **state)
{
	struct outcome refused;

	(void)state;
	run_ok("as --32 " FIXTURES
	       "/emulate/exit32.s -o exit32.o && ld -m elf_i386 exit32.o -o exit32");
	refused = run(RECORD "-- ./exit32");
	assert_int_equal(refused.status, 125);
	assert_contains(refused.err, "not an x86-64 program");
	if (expect_same("./starter plain ./exit32").status == 32)
		assert_contains(run(PTTRACE " info 2>&1").out, "./exit32 ran untraced");
}

static void follows_a_change_of_user(void **state)
{
	struct outcome raised;

	(void)state;
	if (geteuid())
		skip_because("only root can change its user");
	expect_mirrored("", "./starter closed ./starter nobody ./mirror");
	run_ok("cp mirror privileged && chmod u+s privileged");
	raised = expect_same("./starter nobody ./privileged");
	if (strstr(raised.out, "user 0"))
		assert_contains(raised.err, "./privileged ran untraced: it gains privileges");
}

static void needs_no_privileges(void **state)
{
	(void)state;
	run_ok("mkdir -m 777 own && cp " PTTRACE " " BUILD_DIR "/pttrace-qemu.so own && cd own && "
	       "HOME=$PWD %s ./pttrace --engine emulate -- sh -c '../load threads 3' >tree.txt",
	       geteuid() ? "" : "../starter nobody");
	assert_int_equal(count_of(read_file("own/tree.txt", NULL), " unit();"), 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keeps_arguments_and_descriptors),
		cmocka_unit_test(keeps_the_environment),
		cmocka_unit_test(preloads_into_the_program_alone),
		cmocka_unit_test(keeps_the_state_of_signals),
		cmocka_unit_test(runs_scripts_as_the_kernel_does),
		cmocka_unit_test(runs_a_descriptor),
		cmocka_unit_test(fails_an_exec_as_the_kernel_does),
		cmocka_unit_test(keeps_the_status_and_says_nothing),
		cmocka_unit_test(leaves_other_machines_to_the_kernel),
		cmocka_unit_test(follows_a_change_of_user),
		cmocka_unit_test(needs_no_privileges),
	};

	return run_with_programs(tests);
}
