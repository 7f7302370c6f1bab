#include "src/record/engines/python/hint.h"

#include "src/record/host/proc.h"
#include "support/text.h"

#include <fnmatch.h>
#include <string.h>

bool is_python_program(const char *path)
{
	char start[256];

	if (fnmatch("python?([0-9]*([0-9.])*([dt]))", basename(path), FNM_EXTMATCH) == 0)
		return true;
	if (!proc_read(start, sizeof(start), "%s", path) || !starts_with(start, "#!"))
		return false;
	*strchrnul(start, '\n') = 0;
	return strstr(start, "python");
}
