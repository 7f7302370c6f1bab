/* Files without a name, for input that cannot be read where it lies. They vanish on any exit. */
#pragma once

#include <pttrace/pttrace.h>

/* Returns a descriptor, or -1. */
int spool_create(struct pttrace_error *error);

/* Returns 0 or -1. */
int spool_write(int spool, const void *bytes, size_t size, struct pttrace_error *error);

/* Opens @path, a folder's file "data", or standard input for "-", and spools it unless it is a
 * plain file. Returns a descriptor, or -1. Never waits for a FIFO's writer to appear. */
int open_seekable(const char *path, uint64_t *size, struct pttrace_error *error);
