/* What /proc and /sys say of processes and of the machine. */
#pragma once

#include "decoder/perfdata/writer.h"
#include "support/error.h"
#include "support/vec.h"

typedef VEC(int32_t) id_list;

/* Each replaces the list's contents, and returns 0 or -1. */
int proc_threads(pid_t pid, id_list *tids, struct pttrace_error *error);
int proc_own_descriptors(id_list *fds, struct pttrace_error *error);
int proc_own_children(id_list *pids, struct pttrace_error *error);
/* @kind is "present", "online" or "isolated". */
int proc_cpus(const char *kind, id_list *cpus, struct pttrace_error *error);

/* Calls @visit for each executable mapping until it returns nonzero, and returns that, 0 or -1.
 * Anonymous memory has the path "//anon". */
typedef int mapping_callback(void *context, const struct perf_mapping *mapping,
			     struct pttrace_error *error);
int proc_mappings(pid_t pid, mapping_callback *visit, void *context, struct pttrace_error *error);

/* Reads a small file as a string, without its last newline. False with errno set on failure. */
bool proc_read(char *text, size_t size, const char *path_format, ...)
	__attribute__((format(printf, 3, 4)));

/* A decimal field of /proc/PID/status, such as PPid; -1 if there is none. */
long proc_status(pid_t pid, const char *key);

/* Whether this process has a capability such as CAP_IPC_LOCK, in its own user namespace. */
bool proc_has_capability(int capability);
