/* Arguments and results. They stay in the file, where logs hold them as values/capture.h says;
 * branches and events carry only their place. */
#pragma once

#include "decoder/model/branch.h"
#include "decoder/model/recording.h"

#define VALUES_OFFSET_BITS 40

/* The payload of a NOTE_SIGNATURE. False if memory ran out. */
bool recording_add_signature(struct recording *recording, uint32_t number, const void *payload,
			     size_t size);

/* The @value of a BRANCH_VALUES, for those that lie at @file_offset and begin with @tag. */
static inline int64_t values_reference(uint64_t file_offset, uint32_t tag)
{
	return (int64_t)((uint64_t)tag << VALUES_OFFSET_BITS |
			 (file_offset & ((UINT64_C(1) << VALUES_OFFSET_BITS) - 1)));
}

/* Gives @event those values, if they are for that end of a call of @function. */
void values_attach(const struct recording *recording, uint64_t reference,
		   const struct function *function, struct pttrace_event *event);

/* See pttrace_values(). */
size_t values_text(const struct recording *recording, const struct pttrace_event *event, char *text,
		   size_t capacity);
