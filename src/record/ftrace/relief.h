/* Setting up probes can take seconds, while other threads of the program run on. A second thread
 * drains the rings meanwhile. Only one of the two runs the recorder's code at any time. */
#pragma once

#include "src/record/engine.h"

#include <pthread.h>

/* All zeros until it is started; the other calls then do nothing. */
struct relief {
	struct recorder *recorder;
	pthread_t thread;
	pthread_mutex_t turn;
	pthread_cond_t ended;
};

int relief_start(struct relief *relief, struct recorder *recorder, struct pttrace_error *error);
void relief_stop(struct relief *relief);

/* Around slow work that touches neither the recorder nor anything that a hit does. */
void relief_begin(struct relief *relief);
void relief_end(struct relief *relief);
