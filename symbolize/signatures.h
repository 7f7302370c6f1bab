/* What -A and -R record of a function, as two templates; see values/template.h. */
#pragma once

#include "symbolize/symbolizer.h"

/* All zeros, if nothing is known of the function. */
struct signature {
	char *arguments, *result; /* each may be empty */
};

/* Both take @by_hand if it is not NULL, which is a list such as arg1/s,retval. */

/* From the table of the C library's functions, or else from DWARF. The symbolizer must have been
 * made with .reads_locations. */
struct signature module_signature(struct module *module, uint64_t entry, const char *by_hand);

/* For a function that is known only by a @symbol of @library. */
struct signature symbol_signature(const struct module *library, const char *symbol,
				  const char *by_hand);

void signature_free(struct signature *signature);
