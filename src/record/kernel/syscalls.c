#include "src/record/kernel/syscalls.h"

#include "support/vec.h"

#include <string.h>
#include <sys/syscall.h>

static const char *const names[] = {
#include "syscall_names.inc"
};

const char *syscall_name(uint64_t number)
{
	return number < COUNT_OF(names) ? names[number] : NULL;
}

int syscall_number(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (names[i] && strcmp(names[i], name) == 0)
			return (int)i;
	return -1;
}

const char *syscall_handler(int number)
{
	switch (number) {
	case SYS_stat:
		return "newstat";
	case SYS_fstat:
		return "newfstat";
	case SYS_lstat:
		return "newlstat";
	case SYS_uname:
		return "newuname";
	case SYS_sendfile:
		return "sendfile64";
	case SYS_umount2:
		return "umount";
	default:
		return syscall_name(number);
	}
}
