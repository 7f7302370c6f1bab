/* The model of the CPU that made a trace. The parsers give false for text that names none. */
#pragma once

#include "decoder/model/recording.h"

/* As in perf's header: GenuineIntel,6,85,4 */
bool cpu_from_perf(struct pt_setup *pt, const char *text);

/* As for ptxed: FAMILY/MODEL[/STEPPING], or none */
bool cpu_from_option(struct pt_setup *pt, const char *text);

/* Adds the fact that names the recording's CPU; false if memory ran out. */
bool cpu_describe(struct recording *recording);
