/* Filling in a struct pttrace_error. Each macro gives -1, so a caller can return it. */
#pragma once

#include <pttrace/pttrace.h>

/* A nonzero @errnum adds ": " and its text. */
void error_format(struct pttrace_error *error, enum pttrace_error_code code, int errnum,
		  const char *format, ...) __attribute__((format(printf, 4, 5)));

/* A function, so that the macros' result can be ignored without a warning. */
static inline int error_result(void)
{
	return -1;
}

#define error_set(error, code, ...) (error_format(error, code, 0, __VA_ARGS__), error_result())
#define error_os(error, errnum, ...)                                                               \
	(error_format(error, PTTRACE_EIO, errnum, __VA_ARGS__), error_result())
#define error_nomem(error) error_set(error, PTTRACE_ENOMEM, "out of memory")
