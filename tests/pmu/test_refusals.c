/* What the pt engine says on a machine where it cannot run. */
#include "support/vec.h"
#include "tests/lib/harness.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define MOCKED BUILD_DIR "/pttrace-mocked"

#define TEXT_OF(number) #number
#define FAILING(call, cause) "MOCK_CPU=broadwell MOCK_" #call "_ERRNO=" TEXT_OF(cause)

static const struct failure {
	const char *settings, *cause, *remedy;
	bool is_absence; /* so that auto goes on to the next engine */
} failures[] = {
	{ "MOCK_CPU=amd", "AMD processors have no Intel PT", "another engine", true },
	{ "MOCK_CPU=guest", "this virtual machine has no Intel PT", "bare-metal", true },
	{ "MOCK_CPU=haswell", "this processor has no Intel PT", "Broadwell or later", true },
	{ "MOCK_CPU=driverless", "the kernel offers no /sys", "is mounted", true },
	{ "MOCK_CPU=broadwell", "not a stable TSC", "tsc=reliable", true },
	{ FAILING(OPEN, EACCES) " MOCK_PARANOID=3", "perf_event_paranoid is 3",
	  "sysctl kernel.perf_event_paranoid=2` (at this level CAP_PERFMON is not enough)", true },
	{ FAILING(AUX, EPERM), "limit on locked memory", "perf_event_mlock_kb", true },
	{ FAILING(OPEN, EACCES), "a security module forbids Intel PT", "SELinux", true },
	{ FAILING(OPEN, EPERM), "forbids Intel PT; in Docker", "seccomp=unconfined", true },
	{ FAILING(OPEN, ENOSYS), "has no perf events", "CONFIG_PERF_EVENTS", true },
	{ FAILING(OPEN, ENOENT), "no PMU of type 11", "/sys", true },
	{ FAILING(OPEN, EBUSY), "Intel PT is in use", "LBR or BTS" },
	{ FAILING(OPEN, ESRCH), "ended before it could be traced", "" },
	{ FAILING(OPEN, ENODEV), "is offline", "try again" },
	{ FAILING(OPEN, EINVAL), "rejects the settings for Intel PT (config 0x400)", "report" },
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
			run("%s " MOCKED " record --engine pt -o failed -- touch started",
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
		struct outcome outcome = run("%s " MOCKED " record -- true", failure->settings);

		assert_int_equal(outcome.status, failure->is_absence ? 0 : 125);
		assert_int_equal(count_of(outcome.err, " engine (pt: "), failure->is_absence);
		assert_int_equal(count_of(outcome.err, "\n"), 1);
	}
}

static void doctor_gives_the_cause_and_the_remedy(void **state)
{
	const char *out = run(FAILING(OPEN, EACCES) " MOCK_PARANOID=3 " MOCKED " doctor").out;

	(void)state;
	assert_contains(
		out,
		"pt       no: kernel.perf_event_paranoid is 3, which forbids Intel PT\n"
		"         remedy: use sudo, or run `sudo sysctl kernel.perf_event_paranoid=2`");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_failure_has_its_own_message),
		cmocka_unit_test(auto_moves_on_only_from_an_absent_engine),
		cmocka_unit_test(doctor_gives_the_cause_and_the_remedy),
	};

	return run_in_scratch(tests);
}
