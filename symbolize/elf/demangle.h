/* Symbol names as they are shown. */
#pragma once

#include <pttrace/pttrace.h>

/* False if demangle() would leave @symbol as it is, which is quick to tell. */
bool may_demangle(const char *symbol);

/* Returns a string to free, or NULL if memory ran out. A name that is not mangled, or cannot be
 * read, stays as it is. */
char *demangle(const char *symbol, enum pttrace_demangle style);

/* Drops template arguments, ABI tags, and the parameters of enclosing functions and lambdas from
 * a C++ name that is not mangled. @simple has room for @name. */
void simplify_cpp(char *simple, const char *name);
