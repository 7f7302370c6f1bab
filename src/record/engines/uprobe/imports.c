#include "src/record/engines/uprobe/imports.h"

#include "support/glob.h"

#include <stddef.h>

bool import_never_returns(const char *name)
{
	static const char *const names[] = {
		"abort",
		"exit",
		"_exit",
		"_Exit",
		"quick_exit",
		"pthread_exit",
		"longjmp",
		"_longjmp",
		"siglongjmp",
		"__longjmp_chk",
		"__assert_fail",
		"__stack_chk_fail",
		"__cxa_throw",
		"__cxa_rethrow",
		"__libc_start_main",
		"_Unwind_Resume",
		"_ZSt9terminatev",
		"_ZSt[0-9][0-9]__throw_*",
		NULL,
	};

	return glob_matches_any(names, name);
}

bool import_ends_thread(const char *name)
{
	static const char *const names[] = {
		"pthread_exit",          "thrd_exit",      "pthread_testcancel",
		"__pthread_unwind_next", "_Unwind_Resume", NULL,
	};

	return glob_matches_any(names, name);
}

bool import_calls_back(const char *name, const char *library)
{
	static const char *const standard[] = { "*/libc.so*", "*/libm.so*", "*/ld-musl-*", NULL };
	static const char *const names[] = {
		"qsort*",     "bsearch",        "[lt]find", "[lt]search", "twalk*", "tde*",
		"*ftw*",      "scandir*",       "glob*",    "*_once",     "dl*",    "fork",
		"raise",      "*kill",          "sig*",     "*sigmask",   "pause",  "*context",
		"argp_parse", "__cxa_finalize", NULL,
	};

	return !glob_matches_any(standard, library) || glob_matches_any(names, name);
}
