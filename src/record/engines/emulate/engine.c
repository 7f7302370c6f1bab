/* The emulate engine: runs the program in QEMU, with a plugin that writes Intel PT packets. */
#include "decoder/perfdata/format.h"
#include "src/record/engines/emulate/places.h"
#include "src/record/engines/emulate/program.h"
#include "src/record/engines/emulate/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define EMULATOR "qemu-x86_64"
#define PLUGIN "pttrace-qemu.so"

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
	struct memory memory;
	struct threads threads;
	struct perf_pt pt;
	bool stopped;
};

static bool is_dynamic(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct elf_headers headers;
	bool found = fd >= 0 && elf_headers_read(fd, &headers) && elf_segment(&headers, PT_INTERP);

	close(fd);
	return found;
}

/* The program may change its folder, so only the absolute parts of PATH count. */
static int find_emulator(char *path, size_t size, struct pttrace_error *error)
{
	const char *folders = getenv("PATH");
	char list[2 * PATH_MAX], *rest = list;

	snprintf(list, sizeof(list), "%s:/usr/bin", folders ? folders : "");
	while (rest) {
		const char *folder = strsep(&rest, ":");

		snprintf(path, size, "%s/" EMULATOR, folder);
		if (folder[0] != '/' || access(path, X_OK))
			continue;
		if (is_dynamic(path))
			return 0;
		return error_set(
			error, PTTRACE_EUNAVAILABLE,
			"%s cannot load plugins; put a dynamically linked build first in PATH",
			path);
	}
	return error_set(error, PTTRACE_EUNAVAILABLE,
			 EMULATOR " is not installed; install the package qemu-user");
}

static int emulate_probe(struct pttrace_error *error)
{
	char emulator[PATH_MAX], *plugin;

	if (find_emulator(emulator, sizeof(emulator), error))
		return -1;
	if (access("/proc/self/fd", F_OK))
		return error_set(error, PTTRACE_EUNAVAILABLE, "/proc is not mounted; mount it");
	plugin = record_find_plugin(PLUGIN, error);
	free(plugin);
	return plugin ? 0 : -1;
}

static int emulate_tick(void *self, struct pttrace_error *error)
{
	struct emulation *emulation = self;

	if (emulation->stopped)
		return 0;
	if (emulation->memory.header->triggered)
		recorder_trigger(emulation->recorder);
	return threads_update(&emulation->threads, error);
}

static int on_request(void *self, int fd, struct pttrace_error *error)
{
	struct emulation *emulation = self;

	(void)fd, (void)error;
	memory_serve(&emulation->memory);
	return 0;
}

static void emulate_close(void *self)
{
	struct emulation *emulation = self;

	memory_close(&emulation->memory);
	vec_free(&emulation->threads.rings);
	free(emulation);
}

static int prepare(struct emulation *emulation, struct pttrace_error *error)
{
	const struct record_options *options = emulation->recorder->options;
	struct shared_settings *settings = &emulation->memory.settings;
	char *plugin;
	int result;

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
	if (find_emulator(settings->emulator, sizeof(settings->emulator), error) ||
	    places_choose(emulation->recorder, settings, &emulation->pt.filter, error))
		return -1;
	plugin = record_find_plugin(PLUGIN, error);
	result = plugin ? memory_open(&emulation->memory, plugin, error) : -1;
	free(plugin);
	return result;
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
		.memory = { .files = { -1, -1, -1 }, .socket = -1 },
		.threads = { recorder, &emulation->memory },
	};
	if (prepare(emulation, error)) {
		emulate_close(emulation);
		return NULL;
	}
	recorder->pt = &emulation->pt;
	perf_writer_fact(recorder->writer, "slowed", "the program ran in an emulator");
	perf_writer_fact(recorder->writer, FACT_TRACER_WORK, "emulation");
	return emulation;
}

static int emulate_attach(void *self, struct pttrace_error *error)
{
	struct emulation *emulation = self;

	if (emulation->recorder->tick_ms > TICK_MS)
		emulation->recorder->tick_ms = TICK_MS;
	return recorder_watch(emulation->recorder, emulation->memory.socket, on_request, self,
			      error);
}

static int emulate_exec(void *self, const struct command *command, struct pttrace_error *error)
{
	const struct memory *memory = &((struct emulation *)self)->memory;
	struct handover handover = { .slot = -1 };
	struct program image;
	sigset_t blocked;

	if (!program_find(&image, command->path)) {
		if (!image.obstacle)
			return 0;
		return error_set(error, PTTRACE_EIO, "cannot emulate %s: %s; use another engine",
				 command->path, image.obstacle);
	}
	memcpy(handover.files, memory->files, sizeof(handover.files));
	sigprocmask(SIG_SETMASK, NULL, &blocked);
	memcpy(&handover.signal_mask, &blocked, sizeof(handover.signal_mask));
	program_exec(&image, memory->settings.emulator, &handover, command->argv, command->envp);
	return error_os(error, errno, "cannot run %s", memory->settings.emulator);
}

static int emulate_stop(void *self, struct pttrace_error *error)
{
	struct emulation *emulation = self;
	int result = threads_finish(&emulation->threads, error);

	emulation->stopped = true;
	if (emulation->memory.header->untraced_threads)
		recorder_say(emulation->recorder, MESSAGE_WARNING,
			     "%u threads ran untraced: there was no trace buffer for them",
			     emulation->memory.header->untraced_threads);
	memory_abandon(&emulation->memory);
	return result;
}

const struct engine emulate_engine = {
	.name = "emulate",
	.abilities = ENGINE_NATIVE_CALLS | ENGINE_SNAPSHOT | ENGINE_TRIGGER | ENGINE_ONLY,
	.probe = emulate_probe,
	.open = emulate_open,
	.attach = emulate_attach,
	.exec = emulate_exec,
	.tick = emulate_tick,
	.stop = emulate_stop,
	.close = emulate_close,
};
