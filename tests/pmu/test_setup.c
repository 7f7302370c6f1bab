/* How the pt engine sets the simulated PMU up, and what it says when it cannot. */
#include "tests/pmu/calls.h"

#include "support/vec.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <unistd.h>

#define SIMULATED_PT_TYPE 11

/* The last one that was opened, which is the one that recorded. */
static struct perf_event_attr opened(uint32_t type, bool for_sideband)
{
	size_t size;
	const struct perf_event_attr *attrs = (const void *)read_file("sim.attrs", &size);

	for (size_t i = size / sizeof(*attrs); i--;)
		if (attrs[i].type == type && attrs[i].mmap == for_sideband)
			return attrs[i];
	give_up("no event of type %u was opened", type);
}

static uint64_t config_for(const char *settings, const char *options)
{
	struct outcome outcome = simulate(settings, options);

	assert_int_equal(outcome.status, 0);
	return opened(SIMULATED_PT_TYPE, false).config;
}

/* perf 4.14's attributes for `perf record -e intel_pt// -e cycles -- echo` on a Skylake, as
 * `perf evlist -v` shows them for src/quipper/testdata/perf.data.intel_pt-4.14 of
 * github.com/google/perf_data_converter. Comet Lake has the same PT capabilities. */
#define SKYLAKE_COMMON                                                                             \
	.size = 112, .sample_period = 1, .read_format = PERF_FORMAT_ID, .disabled = 1,             \
	.inherit = 1, .enable_on_exec = 1, .sample_id_all = 1,                                     \
	.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |     \
		       PERF_SAMPLE_IDENTIFIER

static const struct perf_event_attr skylake_pt = { SKYLAKE_COMMON, .type = 6, .config = 0x300e601,
						   .exclude_guest = 1 };

static const struct perf_event_attr skylake_sideband = {
	SKYLAKE_COMMON, .type = 1,  .config = 9, .exclude_kernel = 1, .exclude_hv = 1,
	.mmap = 1,      .mmap2 = 1, .comm = 1,   .comm_exec = 1,      .task = 1,
};

static void attributes_equal_perfs_on_real_hardware(void **state)
{
	struct perf_event_attr pt = skylake_pt, sideband = skylake_sideband, ours;

	(void)state;
	config_for("SIM_CPU=cometlake", "--timing coarse -m 4M");

	pt.type = SIMULATED_PT_TYPE;           /* given out at boot */
	pt.size = sizeof(pt);                  /* the structure has grown */
	pt.exclude_kernel = pt.exclude_hv = 1; /* as for intel_pt//u; that run traced the kernel */
	pt.aux_watermark = 1 << 20;            /* a quarter of the ring, as later perfs set */
	ours = opened(SIMULATED_PT_TYPE, false);
	assert_memory_equal(&ours, &pt, sizeof(pt));

	sideband.size = sizeof(sideband);
	sideband.context_switch =
		1;             /* perf had a third, system-wide event, which needs privilege */
	sideband.build_id = 1; /* new in Linux 5.12 */
	ours = opened(PERF_TYPE_SOFTWARE, true);
	assert_memory_equal(&ours, &sideband, sizeof(sideband));
}

static void timing_follows_the_processor_and_the_ring(void **state)
{
	const uint64_t coarse = 0x300e601, cycles = 1 << 1, threshold = 5 << 19,
		       noretcomp = 1 << 11;

	(void)state;
	assert_int_equal(config_for("SIM_CPU=tigerlake", ""), coarse | cycles | threshold);
	assert_int_equal(config_for("SIM_CPU=tigerlake", "-m 1M"), coarse);
	assert_int_equal(config_for("SIM_CPU=tigerlake", "-m 1M --timing fine"),
			 coarse | cycles | noretcomp);
	assert_int_equal(config_for("SIM_CPU=broadwell", ""), 0x2401);
	assert_contains(simulate("SIM_CPU=broadwell", "--timing fine").err, "no cycle packets");
}

static void a_refused_size_shrinks_and_is_told(void **state)
{
	struct outcome outcome = simulate("SIM_CPU=cometlake SIM_USER=1 SIM_MEMLOCK=64", "");

	(void)state;
	assert_int_equal(outcome.status, 0);
	assert_contains(outcome.err, "got 128 KiB of trace buffer for each CPU, not ");
	assert_contains(outcome.err, "ulimit -l");
	assert_int_equal(opened(SIMULATED_PT_TYPE, false).aux_watermark, 32 << 10);
	assert_string_equal(calls_by_pttrace().threads[WORKERS].tree, whole_tree(WORKERS));

	assert_contains(simulate("SIM_CPU=cometlake SIM_USER=1", "-m 64M").err, "got 4 MiB");
	/* Broadwell needs a snapshot's buffer in one piece. */
	assert_contains(simulate("SIM_CPU=broadwell", "-S16M").err, "got 4 MiB");
}

#define TEXT_OF(number) #number
#define FAILING(call, cause) "SIM_CPU=cometlake SIM_" #call "_ERRNO=" TEXT_OF(cause)

static const struct failure {
	const char *settings, *cause, *remedy;
	bool is_absence; /* so that auto goes on to the next engine */
} failures[] = {
	{ "SIM_CPU=amd", "AMD processors have no Intel PT", "another engine", true },
	{ "SIM_CPU=guest", "this virtual machine has no Intel PT", "bare-metal", true },
	{ "SIM_CPU=haswell", "this processor has no Intel PT", "Broadwell or later", true },
	{ "SIM_CPU=driverless", "the kernel offers no /sys", "is mounted", true },
	{ "SIM_CPU=cometlake SIM_UNSTABLE_TSC=1", "not a stable TSC", "tsc=reliable", true },
	{ "SIM_CPU=cometlake SIM_USER=1 SIM_PARANOID=3", "perf_event_paranoid is 3",
	  "sysctl kernel.perf_event_paranoid=2` (at this level CAP_PERFMON is not enough)", true },
	{ "SIM_CPU=cometlake SIM_USER=1 SIM_MEMLOCK=-1000", "limit on locked memory",
	  "perf_event_mlock_kb", true },
	{ FAILING(OPEN, EACCES), "a security module forbids Intel PT", "SELinux", true },
	{ FAILING(OPEN, EPERM), "forbids Intel PT; in Docker", "seccomp=unconfined", true },
	{ FAILING(OPEN, ENOSYS), "has no perf events", "CONFIG_PERF_EVENTS", true },
	{ FAILING(OPEN, ENOENT), "no PMU of type 11", "/sys", true },
	{ FAILING(OPEN, EBUSY), "Intel PT is in use", "LBR or BTS" },
	{ FAILING(OPEN, ESRCH), "ended before it could be traced", "" },
	{ FAILING(OPEN, ENODEV), "is offline", "try again" },
	{ FAILING(OPEN, EINVAL), "rejects the settings for Intel PT (config 0x300e601)", "report" },
	{ FAILING(OPEN, EMFILE), "too many open files", "ulimit -Hn" },
	{ FAILING(AUX, EOPNOTSUPP), "no AUX buffer", "newer kernel", true },
	{ FAILING(AUX, ENOMEM), "the kernel has no memory", "free some" },
	{ FAILING(AUX, EINVAL), "rejects a buffer of 8 KiB", "" },
};

static void each_failure_has_its_own_message(void **state)
{
	(void)state;
	for (const struct failure *failure = failures; failure < failures + COUNT_OF(failures);
	     failure++) {
		struct outcome outcome =
			run("%s " SIMULATED " record --engine pt -o failed -- touch started",
			    failure->settings);

		assert_int_equal(outcome.status, 125);
		assert_contains(outcome.err, failure->cause);
		assert_contains(outcome.err, failure->remedy);
		assert_true(access("started", F_OK) && access("failed", F_OK));
		for (const struct failure *other = failures; other < failure; other++)
			assert_lacks(outcome.err, other->cause);
	}
}

static void auto_moves_on_only_from_an_absent_engine(void **state)
{
	(void)state;
	for (const struct failure *failure = failures; failure < failures + COUNT_OF(failures);
	     failure++) {
		/* With -S, the next engine is the emulator, which opens no perf events. */
		struct outcome outcome =
			run("%s " SIMULATED " record -S -- ./work 0 0", failure->settings);

		assert_int_equal(outcome.status, failure->is_absence ? 0 : 125);
		assert_int_equal(count_of(outcome.err, "using the emulate engine (pt: "),
				 failure->is_absence);
		assert_int_equal(count_of(outcome.err, "\n"), 1);
	}
}

static void doctor_gives_the_cause_and_the_remedy(void **state)
{
	const char *out =
		run("SIM_CPU=cometlake SIM_USER=1 SIM_PARANOID=3 " SIMULATED " doctor").out;

	(void)state;
	assert_contains(
		out,
		"pt       no: kernel.perf_event_paranoid is 3, which forbids Intel PT\n"
		"         remedy: use sudo, or run `sudo sysctl kernel.perf_event_paranoid=2`");
	out = run("SIM_CPU=tigerlake " SIMULATED " doctor").out;
	assert_contains(out, "GenuineIntel,6,140,1");
	assert_contains(out, "pt       works\n");
	assert_contains(out, "uses the pt engine");
}

static void assert_refused(const char *settings, const char *options, const char *message)
{
	struct outcome outcome = simulate(settings, text("--engine pt %s", options));

	assert_int_equal(outcome.status, 125);
	assert_contains(outcome.err, message);
}

static void what_the_hardware_cannot_do_is_refused(void **state)
{
	(void)state;
	assert_refused("SIM_CPU=broadwell", "--only t_down", "no address filters");
	assert_refused("SIM_CPU=cometlake", "--only t_down --only /bin/sh --only /bin/ls",
		       "code in 3 files, but this processor has 2");
	assert_refused("SIM_CPU=cometlake", "--only nothing", "nothing matches nothing");
	assert_refused("SIM_CPU=cometlake", "--trigger 't_*'", "5 functions match");
	assert_refused("SIM_CPU=cometlake", "--skip t_down", "does not work with --skip");
}

static void doubtful_recordings_say_so(void **state)
{
	(void)state;
	assert_contains(simulate("SIM_CPU=broadwell SIM_KVM=1", "").err, "while KVM is in use");
	assert_contains(simulate("SIM_CPU=cometlake", "--trigger abort").err,
			"abort was never reached");
	assert_contains(run_ok(PTTRACE " info"), "abort was never reached");
}

static void assert_triggers(const char *arguments, const char *message)
{
	struct outcome outcome =
		run("SIM_CPU=cometlake SIM_FLOW=flow SIM_REAL_BREAKPOINTS=1 " SIMULATED
		    " record --trigger %s",
		    arguments);

	assert_contains(outcome.err, message);
	assert_int_equal(outcome.status, 0);
}

static void breakpoints_work_on_the_real_kernel(void **state)
{
	(void)state;
	if (run(" perf stat -e mem:0x1000:xu true").status || sysconf(_SC_NPROCESSORS_ONLN) != 2)
		skip_because(
			"it needs hardware breakpoints, and as many CPUs as the simulator has");
	run_ok("cc -pie -fpie -pthread -o moving " FIXTURES "/record/work.c");
	assert_triggers("t_down -- ./moving 1 1", "t_down was reached"); /* in a later thread */
	assert_triggers("t_down -- ./moving 0 1", "t_down was never reached");
	assert_triggers("getppid -- ./moving 1 1", "getppid was reached"); /* in a library */
	assert_triggers("t_down@moving -- env ./moving 1 1", "was reached");
	assert_triggers("t_down@moving -- true", "the trigger was never set");
	run_ok(BUILD_DIR
	       "/pttrace-self-test serve >serving & echo $! >server; until [ -s serving ]; do sleep 0.01; done");
	assert_triggers("test_leaf -p $(cat server); kill $(cat server)", "test_leaf was reached");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(attributes_equal_perfs_on_real_hardware),
		cmocka_unit_test(timing_follows_the_processor_and_the_ring),
		cmocka_unit_test(a_refused_size_shrinks_and_is_told),
		cmocka_unit_test(each_failure_has_its_own_message),
		cmocka_unit_test(auto_moves_on_only_from_an_absent_engine),
		cmocka_unit_test(doctor_gives_the_cause_and_the_remedy),
		cmocka_unit_test(what_the_hardware_cannot_do_is_refused),
		cmocka_unit_test(doubtful_recordings_say_so),
		cmocka_unit_test(breakpoints_work_on_the_real_kernel),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, prepare_flow, leave_scratch);
}
