/* Reads the memory of a traced thread. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

static inline bool read_memory(pid_t tid, uint64_t address, void *bytes, size_t size)
{
	char path[32];
	bool whole;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/mem", tid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	whole = pread(fd, bytes, size, address) == (ssize_t)size;
	close(fd);
	return whole;
}
