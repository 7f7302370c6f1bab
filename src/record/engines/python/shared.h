/* What the hook in a Python process writes to its channel: a slot for each thread, which holds
 * the pages of an event log. A thread that ends leaves its slot to the next. */
#pragma once

#include "decoder/log/writer.h"
#include "decoder/model/crash.h"
#include "src/record/buffers/channel_client.h"

/* Its value is a struct channel_address. */
#define ADDRESS_VARIABLE "PTTRACE_PYTHON"

/* Is set with --python: events go to the native engine, and logs hold only names. */
#define STUBS_VARIABLE "PTTRACE_PYTHON_STUBS"

#define SLOT_PAGES 32
#define SLOT_STARTS 64

struct python_header {
	struct channel_header channel;
	_Atomic uint32_t unrecorded_threads; /* for which no slot could be mapped */
	struct crash crash; /* its signal is 0 unless one is about to kill the process */
};

struct thread_start {
	uint64_t time;
	int32_t pid, tid;
	char name[16];
};

/* Both arrays are rings, whose counts only grow. */
struct python_slot {
	/* Pages from @saved up to @filled are finished, and the next is being written. The recorder
	 * empties each page that it passes. */
	_Atomic uint32_t filled, saved;
	_Atomic uint32_t starts_written, starts_read;
	_Atomic int32_t tid;              /* of the thread that has the slot; 0 while none has */
	_Atomic uint32_t log_id_plus_one; /* once the recorder has seen the slot */
	struct thread_start starts[SLOT_STARTS];
	struct log_page pages[SLOT_PAGES];
};

static const struct channel_layout python_layout = {
	CHANNEL_PAGE,
	(sizeof(struct python_slot) + CHANNEL_PAGE - 1) / CHANNEL_PAGE *CHANNEL_PAGE,
};
