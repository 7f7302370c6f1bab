/* pttrace doctor: which engines work here, and how to get the others. */
#include "src/cli/doctor.h"

#include "src/cli/cli.h"
#include "src/record/engines/list.h"
#include "src/record/host/machine.h"
#include "src/record/host/proc.h"
#include "src/record/host/units.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
	OPTION_SELF_TEST = 0x7300
};

static void print_setting(const char *name)
{
	char value[32];

	if (proc_read(value, sizeof(value), "/proc/sys/kernel/%s", name))
		printf(", %s %s", name, value);
}

static void print_machine(void)
{
	struct machine machine = machine_identify();
	struct rlimit locked = { 0 };
	struct utsname system;
	char size[SIZE_TEXT];

	uname(&system);
	getrlimit(RLIMIT_MEMLOCK, &locked);
	printf("pttrace %s on Linux %s, %s%s\n", pttrace_version(), system.release, machine.cpuid,
	       machine.is_guest ? ", in a virtual machine" : "");
	printf("user %u, locked memory %s", geteuid(),
	       locked.rlim_max == RLIM_INFINITY ? "unlimited" : size_text(size, locked.rlim_max));
	print_setting("perf_event_paranoid");
	print_setting("perf_event_mlock_kb");
	printf("\n\n");
}

/* The engine takes any interpreter, so its own probe does not look for one. */
static int probe_python(struct pttrace_error *error)
{
	if (!system("python3 -c 'import sys; sys.exit(sys.hexversion < 0x3090000)' 2>/dev/null"))
		return 0;
	return error_set(
		error, PTTRACE_EUNAVAILABLE,
		"there is no python3 of version 3.9 or later in PATH; install one, or name another interpreter as the program");
}

static bool print_verdict(const struct engine *engine)
{
	struct pttrace_error error;
	int cause;

	if (!engine_probe(engine, &error) &&
	    !(engine->abilities & ENGINE_PYTHON_CALLS && probe_python(&error))) {
		printf("%-8s works\n", engine->name);
		return true;
	}
	cause = engine_cause_length(error.message);
	printf("%-8s no: %.*s\n", engine->name, cause, error.message);
	if (error.message[cause])
		printf("%-8s remedy: %s\n", "", error.message + cause + strlen("; "));
	return false;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	(void)arg;
	if (key != OPTION_SELF_TEST)
		return ARGP_ERR_UNKNOWN;
	*(bool *)state->input = true;
	return 0;
}

int doctor_command(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "self-test", OPTION_SELF_TEST, NULL, 0,
		  "Trace a built-in program with each engine that works, and check the trees" },
		{ 0 },
	};
	static const struct argp argp = {
		options, parse_option, NULL,
		"Say which engines work here and, for each that does not, the cause and the remedy. The exit status is 1 if none can trace a native program, or a self-test fails.\v"
		"Examples:\n"
		"  pttrace doctor               what works for this user\n"
		"  pttrace doctor --self-test   confirm it with real recordings"
	};
	const char *automatic = NULL;
	bool self_test = false;
	int failures = 0;

	argp_parse(&argp, argc, argv, 0, NULL, &self_test);
	print_machine();
	for (const struct engine *const *engine = record_engines; *engine; engine++) {
		if (!(*engine)->probe || !print_verdict(*engine))
			continue;
		if (!automatic && (*engine)->abilities & ENGINE_NATIVE_CALLS)
			automatic = (*engine)->name;
		if (self_test)
			failures += doctor_self_test(*engine);
	}
	for (const struct engine *const *addon = record_addons; *addon; addon++)
		print_verdict(*addon);
	if (automatic)
		printf("\n`pttrace -- PROG` uses the %s engine.\n", automatic);
	else
		printf("\nNo engine can trace a native program.\n");
	return failures || !automatic ? STATUS_FAILURE : 0;
}
