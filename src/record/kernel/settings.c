#include "src/record/kernel/settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int refused(const char *file, const char *value, struct pttrace_error *error)
{
	int errnum = errno;

	error_os(error, errnum, "cannot write '%s' to %s in tracefs", value, file);
	errno = errnum;
	return -1;
}

int setting_write(struct tracefs_instance *instance, const char *file, const char *value,
		  struct pttrace_error *error)
{
	return tracefs_instance_file_write(instance, file, value) < 0 ? refused(file, value, error)
								      : 0;
}

int setting_add_number(struct tracefs_instance *instance, const char *file, long number,
		       struct pttrace_error *error)
{
	char value[24];

	snprintf(value, sizeof(value), "%ld", number);
	return tracefs_instance_file_append(instance, file, value) < 0 ? refused(file, value, error)
								       : 0;
}

const char *setting_read(struct tracefs_instance *instance, const char *file, char *line,
			 size_t size)
{
	char *text = tracefs_instance_file_read(instance, file, NULL);

	snprintf(line, size, "%.*s", text ? (int)strcspn(text, "\n") : 0, text ? text : "");
	free(text);
	return line;
}

bool settings_offer_graph(struct tracefs_instance *instance)
{
	char line[512];

	return strstr(setting_read(instance, "available_tracers", line, sizeof(line)),
		      "function_graph");
}
