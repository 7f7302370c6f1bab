/* The recorder's end of the shared memory, and of the socket that hands it to new emulators. */
#pragma once

#include "src/record/engines/emulate/shared.h"
#include "support/error.h"

struct memory {
	int files[HANDED_COUNT], socket; /* -1 where not open */
	struct shared_header *header;
	struct shared_settings settings;

	/* The recorder's sign of life, as the kernel wants it. */
	struct robust_list_head life_list, *usual_list;
	struct robust_list life_entry;
};

/* The caller has set the descriptors to -1, and chosen the settings that come from options. */
int memory_open(struct memory *memory, const char *plugin, struct pttrace_error *error);
void memory_close(struct memory *memory);

/* Answers the requests that wait on the socket. */
void memory_serve(struct memory *memory);

/* From now on, no emulator waits for the recorder, and new programs run natively. */
void memory_abandon(struct memory *memory);
