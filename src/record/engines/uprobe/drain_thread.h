/* Setting up probes can take seconds, while other threads of the program run on. A second thread
 * drains the rings meanwhile. Only one of the two runs the recorder's code at any time. */
#pragma once

#include "src/record/engine.h"

#include <pthread.h>

/* All zeros until it is started; the other calls then do nothing. */
struct drain_thread {
	struct recorder *recorder;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t ended;
};

int drain_thread_start(struct drain_thread *drain_thread, struct recorder *recorder,
		       struct pttrace_error *error);
void drain_thread_stop(struct drain_thread *drain_thread);

/* Lets it drain during slow work that touches neither the recorder nor what hits change. */
void drain_thread_resume(struct drain_thread *drain_thread);
void drain_thread_pause(struct drain_thread *drain_thread);
