#include "src/record/engines/emulate/plugin/plugin.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* rt_sigprocmask() reads the mask before it refuses the request, and no sandbox forbids it. */
bool guest_has_byte(const void *address)
{
	uintptr_t page = (uintptr_t)address / PAGE * PAGE;

	return page && syscall(SYS_rt_sigprocmask, -1, page, NULL, 8) < 0 && errno == EINVAL;
}

bool guest_has_string(const char *string)
{
	while (guest_has_byte(string)) {
		size_t left = PAGE - (uintptr_t)string % PAGE;

		if (strnlen(string, left) < left)
			return true;
		string += left;
	}
	return false;
}

/* Linux takes NULL for an empty list. */
bool guest_has_strings(char *const *strings)
{
	for (; strings; strings++) {
		if (!guest_has_byte(strings) || !guest_has_byte((const char *)(strings + 1) - 1))
			return false;
		if (!*strings)
			break;
		if (!guest_has_string(*strings))
			return false;
	}
	return true;
}
