/* For an event log that the recorder writes itself. */
#pragma once

#include "decoder/log/writer.h"
#include "decoder/perfdata/writer.h"

/* The .save of a log writer whose .context is a struct perf_writer. */
static inline bool log_save_in_file(struct log_writer *log, const void *bytes, size_t size)
{
	perf_writer_note(log->context, NOTE_LOG, log->id, bytes, size);
	return true;
}
