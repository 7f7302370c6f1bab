#include "src/record/kernel/syscalls.h"

#include "src/record/host/proc.h"
#include "support/vec.h"

#include <elf.h>
#include <string.h>
#include <sys/syscall.h>

static const char *const names_64[] = {
#include "syscall_names_64.inc"
};

static const char *const names_32[] = {
#include "syscall_names_32.inc"
};

static const struct {
	const char *const *names;
	size_t count;
} tables[ABI_COUNT] = {
	[ABI_X86_64] = { names_64, COUNT_OF(names_64) },
	[ABI_I386] = { names_32, COUNT_OF(names_32) },
};

const char *syscall_name(enum syscall_abi abi, uint64_t number)
{
	return number < tables[abi].count ? tables[abi].names[number] : NULL;
}

int syscall_number(enum syscall_abi abi, const char *name)
{
	for (size_t i = 0; i < tables[abi].count; i++)
		if (tables[abi].names[i] && strcmp(tables[abi].names[i], name) == 0)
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
		return syscall_name(ABI_X86_64, number);
	}
}

enum syscall_abi syscall_abi_of(int32_t tid)
{
	Elf32_Ehdr header = { 0 };

	proc_read((char *)&header, sizeof(header), "/proc/%d/exe", tid);
	return header.e_machine == EM_386 ? ABI_I386 : ABI_X86_64;
}
