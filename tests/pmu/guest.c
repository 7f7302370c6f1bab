#include "tests/pmu/guest.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#define MODEL "/sys/module/pt_model"

/* The limits on locked memory are systemd's and Docker's. */
const char as_root[] = "";
const char as_user[] = "prlimit --memlock=8388608 setpriv --reuid 1000 --regid 1000 --clear-groups";
const char without_ipc_lock[] = "prlimit --memlock=65536 setpriv --bounding-set -ipc_lock";

static const char *runner;

int enter_guest(void **state)
{
	if (enter_scratch(state))
		return -1;
	if (access(MODEL, F_OK))
		give_up("this test runs under scripts/guest, with GUEST_PT and GUEST_CPUS=4");
	/* The guest's /tmp is an overlayfs, on which address filters work differently. */
	if (mount("tmpfs", ".", "tmpfs", 0, "mode=777") || chdir(text("%s", getenv("HOME"))))
		return -1;
	run_ok("cp " PTTRACE " " BUILD_DIR "/pttrace-self-test " BUILD_DIR "/fixtures/pmu/* .");
	return 0;
}

int leave_guest(void **state)
{
	return umount2(".", MNT_DETACH) || leave_scratch(state);
}

int become(void **state)
{
	runner = *state;
	run_ok("rm -rf .debug " DATA "* perf.data* said go ready");
	return 0;
}

struct outcome run_script(const char *script)
{
	write_file("script", script, strlen(script));
	return run("%s sh script", runner);
}

static const char *messages_of(struct outcome outcome)
{
	if (outcome.status)
		give_up("status %d from: %s\n%s", outcome.status, read_file("script", NULL),
			outcome.err);
	return outcome.err;
}

const char *record(const char *arguments)
{
	return messages_of(run_script(
		text("export RECORDER=$$; exec ./pttrace record --engine pt %s", arguments)));
}

struct outcome run_attached(const char *options, const char *program)
{
	return run_script(text("rm -f go ready said; mkfifo go ready said\n"
			       "%s <>go >ready & pid=$!\n"
			       "read line <ready\n"
			       "./pttrace record --engine pt -p $pid %s 2>said & recorder=$!\n"
			       "while read line; do\n"
			       "  echo \"$line\" >&2\n"
			       "  case $line in *Ctrl-C*) echo >go; esac\n"
			       "done <said\n"
			       "kill $pid 2>&-; wait $recorder",
			       program, options));
}

const char *attach(const char *options, const char *program)
{
	return messages_of(run_attached(options, program));
}

bool has_capability(const char *name)
{
	return *run_ok("cat /sys/bus/event_source/devices/intel_pt/caps/%s", name) != '0';
}
