/* Cuts a job down to the code that --only chose, as exact address filters would have. The hardware
 * has few filters, and the recorder cannot always set them, so it may have traced more. */
#pragma once

#include "decoder/pt/job.h"

/* Returns false if memory ran out. */
bool keep_chosen_code(struct pt_job *job, const struct recording *recording);
