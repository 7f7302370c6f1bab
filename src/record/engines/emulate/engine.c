/* The emulate engine: runs the program in QEMU, with a plugin that writes Intel PT packets. */
#include "decoder/perfdata/format.h"
#include "src/record/engines/emulate/emulator.h"
#include "src/record/engines/emulate/places.h"
#include "src/record/engines/emulate/program.h"
#include "src/record/engines/emulate/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
	/* A thread writes less than half of the usual ring between two ticks. */
	TICK_MS = 4,
	AUX_SIZE_USUAL = 2 << 20,
	AUX_SIZE_MIN = 2 * PAGE,

	/* For perf, which takes the event for the hardware's. */
	PMU_TYPE = 8,
	CONFIG_USUAL =
		PT_CONFIG_PASS_THROUGH | PT_CONFIG_TSC | PT_CONFIG_BRANCH | PT_CONFIG_PSB_16K,
	TIME_SHIFT = 16,
};

struct emulation {
	struct recorder *recorder;
	struct shared_settings settings;
	int files[HANDED_COUNT]; /* -1 where not open; each process has its own channel */
	struct emulated_threads threads;
	struct perf_pt pt;
};

static int emulate_probe(struct pttrace_error *error)
{
	char emulator[PATH_MAX];

	if (emulator_find(emulator, sizeof(emulator), error))
		return -1;
	if (access("/proc/self/fd", F_OK))
		return error_set(error, PTTRACE_EUNAVAILABLE, "/proc is not mounted; mount it");
	return emulator_check(emulator, error);
}

static int emulate_tick(void *self, struct pttrace_error *error)
{
	return threads_update(&((struct emulation *)self)->threads, error);
}

static int emulate_drain(void *self, struct pttrace_error *error)
{
	(void)error;
	channels_wake(((struct emulation *)self)->threads.channels);
	return 0;
}

static void emulate_close(void *self)
{
	struct emulation *emulation = self;

	channels_free(emulation->threads.channels);
	for (int i = 0; i < HANDED_COUNT; i++)
		close(emulation->files[i]);
	free(emulation);
}

static int open_plugin(struct emulation *emulation, struct pttrace_error *error)
{
	char *plugin = record_find_plugin(PLUGIN, error);
	int fd = plugin ? open(plugin, O_RDONLY | O_CLOEXEC) : -1;

	if (plugin && fd < 0)
		error_os(error, errno, "cannot open %s", plugin);
	free(plugin);
	emulation->files[HANDED_PLUGIN] = fd;
	return fd < 0 ? -1 : 0;
}

static int publish_settings(struct emulation *emulation, struct pttrace_error *error)
{
	struct shared_settings *settings = &emulation->settings;
	int fd = memfd_create("settings", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	emulation->files[HANDED_SETTINGS] = fd;
	settings->version = SHARED_VERSION;
	settings->address = emulation->threads.channels->address;
	if (fd < 0 || write(fd, settings, sizeof(*settings)) != sizeof(*settings) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL))
		return error_os(error, errno, "cannot write the emulator's settings");
	return 0;
}

static int prepare(struct emulation *emulation, struct pttrace_error *error)
{
	const struct record_options *options = emulation->recorder->options;
	struct shared_settings *settings = &emulation->settings;

	settings->cycles = options->timing != TIMING_COARSE;
	/* A snapshot's history is kept by the recorder, not in these rings. */
	settings->aux_size =
		options->ring_size && !options->snapshot ? options->ring_size : AUX_SIZE_USUAL;
	if (settings->aux_size < AUX_SIZE_MIN)
		settings->aux_size = AUX_SIZE_MIN;
	emulation->pt = (struct perf_pt){
		.attr.type = PMU_TYPE,
		.attr.config = CONFIG_USUAL | (settings->cycles ? PT_CONFIG_CYC : 0),
		.time_mult = 1 << TIME_SHIFT,
		.time_shift = TIME_SHIFT,
		.nominal_ratio = CLOCK_RATIO,
	};
	if (emulator_find(settings->emulator, sizeof(settings->emulator), error) ||
	    places_choose(emulation->recorder, settings, &emulation->pt.filter, error))
		return -1;
	if (open_plugin(emulation, error) || threads_open(&emulation->threads, emulation->recorder,
							  settings, emulation->files, error))
		return -1;
	return publish_settings(emulation, error);
}

static void *emulate_open(struct recorder *recorder, struct pttrace_error *error)
{
	struct emulation *emulation = malloc(sizeof(*emulation));

	if (!emulation) {
		error_nomem(error);
		return NULL;
	}
	*emulation = (struct emulation){
		.recorder = recorder,
		.files = { -1, -1, -1 },
	};
	if (prepare(emulation, error)) {
		emulate_close(emulation);
		return NULL;
	}
	recorder->tick_ms = TICK_MS;
	recorder->pt = &emulation->pt;
	perf_writer_fact(recorder->writer, "slowed", "the program ran in an emulator");
	perf_writer_fact(recorder->writer, FACT_TRACER_WORK, "emulation");
	return emulation;
}

static int emulate_exec(void *self, const struct command *command, struct pttrace_error *error)
{
	const struct shared_settings *settings = &((struct emulation *)self)->settings;
	struct handover handover = { .slot = -1 };
	struct program program;
	sigset_t blocked;

	if (!program_find(&program, command->path)) {
		if (!program.obstacle)
			return 0;
		return error_set(error, PTTRACE_EIO, "cannot emulate %s: %s; use another engine",
				 command->path, program.obstacle);
	}
	if (!channel_request(&settings->address, NULL, handover.files, HANDED_COUNT))
		return error_os(error, errno, "cannot get a trace buffer for %s", command->path);
	sigprocmask(SIG_SETMASK, NULL, &blocked);
	memcpy(&handover.signal_mask, &blocked, sizeof(handover.signal_mask));
	program_exec(&program, settings->emulator, &handover, command->argv, command->envp);
	return error_os(error, errno, "cannot run %s", settings->emulator);
}

static int emulate_stop(void *self, struct pttrace_error *error)
{
	return threads_finish(&((struct emulation *)self)->threads, error);
}

const struct engine emulate_engine = {
	.name = "emulate",
	.abilities = ENGINE_NATIVE_CALLS | ENGINE_PYTHON_STUBS | ENGINE_SNAPSHOT | ENGINE_TRIGGER |
		     ENGINE_ONLY,
	.probe = emulate_probe,
	.open = emulate_open,
	.exec = emulate_exec,
	.tick = emulate_tick,
	.drain = emulate_drain,
	.stop = emulate_stop,
	.close = emulate_close,
};
