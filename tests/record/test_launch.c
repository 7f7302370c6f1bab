/* The program runs as it would alone, and the recording's file is safe. */
#include "support/vec.h"
#include "tests/record/common.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Runs the program natively, for any user. */
#define NATIVE PTTRACE " record --engine none"
#define NOBODY "65534"

static void assert_fails(struct outcome outcome, int status, const char *message)
{
	assert_contains(outcome.err, message);
	assert_int_equal(outcome.status, status);
}

static void the_status_is_the_programs(void **state)
{
	(void)state;
	assert_int_equal(run(NATIVE " -- sh -c 'exit 7'").status, 7);
	assert_int_equal(run(NATIVE " sh -c 'exit 8' -o").status, 8);
	assert_fails(run(NATIVE " -- sh -c 'kill -9 $$'"), 137, "sh was ended by signal 9");
	assert_int_equal(
		run("echo 'exit $1' >plain; chmod +x plain; " NATIVE " -- ./plain 9").status, 9);
	assert_int_equal(run(EMULATE " -- ./plain 9").status, 9);
	/* A parent that ignores SIGCHLD would have the kernel throw the status away. */
	assert_int_equal(run("env --ignore-signal=CHLD " NATIVE " -- false").status, 1);
}

static void a_program_that_cannot_start_spoils_nothing(void **state)
{
	(void)state;
	run_ok("echo earlier >pttrace.data; echo '#!/no/shell' >orphan; chmod +x orphan; touch data");
	for (int emulated = 0; emulated < 2; emulated++) {
		const char *record = emulated ? EMULATE : NATIVE;

		assert_fails(run("%s -- no-such-program", record), 127, "command not found");
		assert_fails(run("%s -- busy", record), 127, "try ./busy");
		assert_fails(run("%s -- ./orphan", record), 127, "its interpreter is missing");
		assert_fails(run("%s -- ./data", record), 126, "Permission denied");
		assert_fails(run("%s -- /tmp", record), 126, "Is a directory");
	}
	assert_string_equal(run_ok("cat pttrace.data*; ls -A | grep '^.pttrace' || true"),
			    "earlier\n");
}

static void wrong_options_start_nothing(void **state)
{
	static const char *const cases[][2] = {
		{ "--engine fast", "--engine" },
		{ "-m 512", "from 8K to 4G" },
		{ "--max-size 1K", "64K or more" },
		{ "--duration 5", "--duration" },
		{ "--sections locks,", "--sections" },
		{ "-p 1", "not both" },
		{ "-a", "-a needs" },
		{ "--user no-such-user", "there is no user" },
		{ "--engine none -S", "does not work with -S" },
		{ "--engine emulate --trigger absent", "nothing matches absent" },
		{ "-o no/folder/file", "No such file" },
		{ "-o .", "not a regular file" },
		{ "-o blocked", "cannot replace blocked.old" },
		{ "-o fifo", "not a regular file" },
		{ "-o -", "standard stream" },
		{ "-o /dev/stdout", "standard stream" },
	};

	(void)state;
	run_ok("mkfifo fifo; mkdir blocked.old");
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_fails(run(PTTRACE " record %s -- ./busy", cases[i][0]), 125, cases[i][1]);
	assert_fails(run(PTTRACE " --tid x -- ./busy"), 125, "thread");
	assert_fails(run(PTTRACE " --pid 3-1 -- ./busy"), 125, "process");
	assert_fails(run(PTTRACE " record"), 125, "nothing to record");
	assert_fails(run(PTTRACE " record -p 2147483647"), 125, "there is no process");
	assert_true(access("running", F_OK) && access("pttrace.data", F_OK));
}

static void without_the_hardware_pt_starts_nothing(void **state)
{
	(void)state;
	if (!access("/sys/bus/event_source/devices/intel_pt", F_OK))
		skip_because("this machine has Intel PT");
	assert_fails(run(PTTRACE " record --engine pt -- ./busy"), 125, "Intel PT");
	assert_true(access("running", F_OK) && access("pttrace.data", F_OK));
}

static void the_earlier_recording_is_kept(void **state)
{
	(void)state;
	run_ok("echo earlier >pttrace.data; umask 0; " NATIVE " -- true");
	assert_string_equal(run_ok("cat pttrace.data.old; stat -c %%a pttrace.data"),
			    "earlier\n600\n");
	run_ok(NATIVE " -o /dev/null -- true && test -c /dev/null");
}

static void runs_at_once_each_keep_their_recording(void **state)
{
	(void)state;
	run_ok(AWAIT
	       "for i in 1 2 3; do " PTTRACE
	       " --engine emulate -- sh -c \"touch up$i; until [ -e stop ]; do sleep 0.05; done; exec ./own$i\" >tree$i 2>said$i & "
	       "echo \"void only$i(void) {} int main(void) { only$i(); }\" | cc -xc - -o own$i; done; "
	       "await '[ -e up1 -a -e up2 -a -e up3 ]'; touch stop; wait");
	for (int i = 1; i <= 3; i++)
		assert_string_equal(run_ok("grep -o 'only[0-9]' tree%d", i), text("only%d\n", i));
	assert_string_equal(run_ok("for file in pttrace.data*; do " PTTRACE
				   " report $file; done | grep -o 'only[0-9]' | sort"),
			    "only1\nonly2\nonly3\n");
	assert_int_equal(count_of(run_ok("cat said?"), "another run is using pttrace.data, so"), 2);
	run_ok("rm pttrace.data.[12]");
}

static void the_output_never_replaces_what_is_needed(void **state)
{
	(void)state;
	run_ok("cp busy copy; ln -s copy link; echo exit >script; touch taken; cp busy taken.old");
	assert_fails(run(NATIVE " -o copy -- ./link"), 125, "the program to record");
	assert_fails(run(NATIVE " -o copy -- env ./link"), 125, "a program or a library");
	assert_fails(run(NATIVE " -o script -- sh script"), 125, "one of the program's arguments");
	assert_fails(run(NATIVE " -o taken -- ./taken.old"), 125, "the program to record");
	run_ok("cmp busy copy && cmp busy taken.old && grep exit script");
	run_ok(NATIVE " -- true && " NATIVE " -- ls pttrace.data && cp pttrace.data before");
	assert_fails(run(PTTRACE " archive -o ./pttrace.data pttrace.data"), 2, "is the recording");
	run_ok("cmp before pttrace.data");
}

/* strace kills it at the moment when the file is about to get its name. */
static void a_killed_run_leaves_no_file(void **state)
{
	const char *kill =
		"strace -o /dev/null -e inject=linkat,renameat,renameat2:signal=KILL " PTTRACE;

	(void)state;
	run_ok(EMULATE " -- ./busy; mkdir empty");
	assert_int_equal(run("%s export -o empty/out.json", kill).status, 137);
	assert_int_equal(run("%s record --engine none -o empty/out -- true", kill).status, 137);
	assert_string_equal(run_ok("ls -A empty"), "");
}

static void the_program_inherits_what_pttrace_did(void **state)
{
	static const char set_up[] =
		"ulimit -Sn 100; ulimit -Sl 32; exec 7</dev/null; env --ignore-signal=HUP,CHLD --block-signal=USR1";
	static const char *const probes[] = {
		"ls /proc/self/fd",
		"env",
		"cat /proc/self/limits",
		"grep -E '^Sig(Blk|Ign)' /proc/self/status",
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(probes); i++)
		assert_string_equal(run_ok("%s " NATIVE " -- %s", set_up, probes[i]),
				    run_ok("%s %s", set_up, probes[i]));
}

/* Otherwise the recording would take a standard stream's number, and get the messages. */
static void closed_streams_stay_closed(void **state)
{
	(void)state;
	run_ok(PTTRACE
	       " record -S --trigger abort -- sh -c '! test -e /proc/self/fd/0' <&- >&- 2>&-");
	assert_contains(run_ok(PTTRACE " info"), "gaps: 0");
	assert_lacks(run_ok("strings pttrace.data"), "pttrace: ");
}

static void under_sudo_all_is_the_users(void **state)
{
	(void)state;
	need_root();
	assert_string_equal(run_ok("SUDO_UID=" NOBODY " SUDO_GID=" NOBODY " " NATIVE
				   " -- sh -c 'id -u; id -G; echo $USER'"),
			    NOBODY "\n" NOBODY "\nnobody\n");
	assert_string_equal(run_ok("stat -c '%%u %%g %%a' pttrace.data"),
			    NOBODY " " NOBODY " 600\n");
	assert_string_equal(run_ok("SUDO_UID=" NOBODY " " NATIVE " --user root -- id -u"), "0\n");
	assert_contains(run("SUDO_UID=" NOBODY " " NATIVE " -- true").err,
			"running true as nobody, who ran sudo; --user root");
	assert_string_equal(run_ok(NATIVE " --user 54321 -- id -G"), "54321\n");
}

/* The user's home is ours only within a mount namespace. */
static void under_sudo_the_cache_is_the_users(void **state)
{
	(void)state;
	need_root();
	if (run("unshare -m true").status)
		skip_because("mount namespaces are not permitted");
	run_ok("mkdir home; chown 54321 home; echo \"tester:x:54321:54321::$PWD/home:/bin/sh\" >passwd");
	run_ok("unshare -m sh -c 'mount --bind passwd /etc/passwd && SUDO_UID=54321 " NATIVE
	       " -- ./busy'");
	assert_contains(run_ok("find home/.debug -name elf"), "/busy/");
	run_ok("HOME=$PWD/home " NATIVE " -- ls");
	assert_contains(run_ok("find home/.debug -name elf"), "/libc.so.6/");
	assert_string_equal(run_ok("find home ! -user 54321"), "");
}

static void planted_links_are_not_followed(void **state)
{
	(void)state;
	need_root();
	run_ok("mkdir -m 1777 shared; mkdir private; echo precious >private/file; ln -s ../private shared/folder; ln -s ../private/file shared/out; ln -s ../private/file shared/out.old; chown -h " NOBODY
	       " shared/*");
	assert_fails(run(NATIVE " -o shared/folder/file -- true"), 125, "another user's link");
	run_ok(NATIVE " -o shared/out -- true");
	run_ok("ln -s ../private shared/.debug; chown -h " NOBODY " shared/.debug");
	assert_contains(run("HOME=shared " NATIVE " -- true").err, "is another user's");
	assert_string_equal(run_ok("ls -A private; cat private/file"), "file\nprecious\n");
	run_ok("ln -s private mine; " NATIVE " -o mine/new -- true && test -f private/new");
}

static void signals_for_pttrace_reach_the_program(void **state)
{
	(void)state;
	assert_int_equal(run(AWAIT NATIVE
			     " -- ./busy until & await '[ -e running ]'; kill -TERM $!; wait $!")
				 .status,
			 143);
	assert_lacks(run_ok(PTTRACE " info 2>&1"), "cut short");
	/* The program gets its own signal to the group once, and the recorder survives it. */
	assert_string_equal(run_ok("setsid -w " NATIVE
				   " -- sh -c 'trap \"echo got\" USR1; kill -USR1 0; sleep 0.1'"),
			    "got\n");
}

static void short_lived_orphans_are_traced(void **state)
{
	(void)state;
	/* The orphan has next to nothing left to do once its parent has ended. */
	run_ok(EMULATE " -- sh -c './busy until & until [ -e running ]; do :; done; >stop'");
	assert_contains(run_ok(PTTRACE " report"), "late");
}

static void the_shells_own_children_are_not_waited_for(void **state)
{
	(void)state;
	assert_lacks(run(AWAIT "sh -c './busy until & exec " NATIVE
			       " -- true'; touch stop; await '[ -e done ]'")
			     .err,
		     "goes on untraced");
}

static void a_daemon_is_left_running(void **state)
{
	(void)state;
	assert_contains(run(EMULATE " -- sh -c './busy until & exit 0'").err, "goes on untraced");
	assert_true(access("done", F_OK));
	run_ok(AWAIT "touch stop; await '[ -e done ]'");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		tidy_test(the_status_is_the_programs),
		tidy_test(a_program_that_cannot_start_spoils_nothing),
		tidy_test(wrong_options_start_nothing),
		tidy_test(without_the_hardware_pt_starts_nothing),
		tidy_test(the_earlier_recording_is_kept),
		tidy_test(runs_at_once_each_keep_their_recording),
		tidy_test(the_output_never_replaces_what_is_needed),
		tidy_test(a_killed_run_leaves_no_file),
		tidy_test(the_program_inherits_what_pttrace_did),
		tidy_test(closed_streams_stay_closed),
		tidy_test(under_sudo_all_is_the_users),
		tidy_test(under_sudo_the_cache_is_the_users),
		tidy_test(planted_links_are_not_followed),
		tidy_test(signals_for_pttrace_reach_the_program),
		tidy_test(short_lived_orphans_are_traced),
		tidy_test(the_shells_own_children_are_not_waited_for),
		tidy_test(a_daemon_is_left_running),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, prepare_busy, leave_scratch);
}
