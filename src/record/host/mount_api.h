/* The kernel's mount calls that work on descriptors. glibc wraps them only from 2.36 on.
 * Each returns -1 with errno set on failure. */
#pragma once

/* These return the descriptor of a mount that no process can see. */
int mount_new(const char *type);
int mount_clone(const char *path);

int mount_attach(int mount, const char *path);
