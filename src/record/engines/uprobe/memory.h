/* The memory of a traced thread. Writing works also where the program itself may only read. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

static inline bool access_memory(pid_t tid, uint64_t address, void *bytes, size_t size, int mode)
{
	char path[32];
	bool whole;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/mem", tid);
	fd = open(path, mode | O_CLOEXEC);
	if (fd < 0)
		return false;
	whole = (mode == O_RDONLY ? pread(fd, bytes, size, address)
				  : pwrite(fd, bytes, size, address)) == (ssize_t)size;
	close(fd);
	return whole;
}

static inline bool read_memory(pid_t tid, uint64_t address, void *bytes, size_t size)
{
	return access_memory(tid, address, bytes, size, O_RDONLY);
}

static inline bool write_memory(pid_t tid, uint64_t address, const void *bytes, size_t size)
{
	return access_memory(tid, address, (void *)bytes, size, O_WRONLY);
}
