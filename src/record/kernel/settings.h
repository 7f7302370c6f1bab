/* Files of a tracefs instance, with errors that name them. Each returns 0, or -1 with errno set. */
#pragma once

#include "src/record/host/tracefs.h"

#include <tracefs.h>

/* Replaces what the file holds. */
int setting_write(struct tracefs_instance *instance, const char *file, const char *value,
		  struct pttrace_error *error);

/* Adds a number to a list. */
int setting_add_number(struct tracefs_instance *instance, const char *file, long number,
		       struct pttrace_error *error);

/* The file's first line, cut to fit; "" if it cannot be read. */
const char *setting_read(struct tracefs_instance *instance, const char *file, char *line,
			 size_t size);

bool settings_offer_graph(struct tracefs_instance *instance);
