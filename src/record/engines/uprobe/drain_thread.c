#include "src/record/engines/uprobe/drain_thread.h"

#include "support/now.h"

#include <time.h>

#define PERIOD 4000000 /* nanoseconds */
#define SECOND 1000000000

static void *drain_periodically(void *context)
{
	struct drain_thread *drain_thread = context;
	struct pttrace_error ignored; /* the recorder's next drain meets it too */

	pthread_mutex_lock(&drain_thread->lock);
	while (drain_thread->recorder) {
		uint64_t next = monotonic_now() + PERIOD;

		recorder_drain(drain_thread->recorder, &ignored);
		pthread_cond_clockwait(&drain_thread->ended, &drain_thread->lock, CLOCK_MONOTONIC,
				       &(struct timespec){ next / SECOND, next % SECOND });
	}
	pthread_mutex_unlock(&drain_thread->lock);
	return NULL;
}

int drain_thread_start(struct drain_thread *drain_thread, struct recorder *recorder,
		       struct pttrace_error *error)
{
	int errnum;

	*drain_thread = (struct drain_thread){ recorder, .lock = PTHREAD_MUTEX_INITIALIZER,
					       .ended = PTHREAD_COND_INITIALIZER };
	pthread_mutex_lock(&drain_thread->lock);
	errnum = pthread_create(&drain_thread->thread, NULL, drain_periodically, drain_thread);
	if (!errnum)
		return 0;
	drain_thread->recorder = NULL;
	return error_os(error, errnum, "cannot start a thread");
}

void drain_thread_stop(struct drain_thread *drain_thread)
{
	if (!drain_thread->recorder)
		return;
	drain_thread->recorder = NULL;
	pthread_cond_signal(&drain_thread->ended);
	pthread_mutex_unlock(&drain_thread->lock);
	pthread_join(drain_thread->thread, NULL);
}

void drain_thread_resume(struct drain_thread *drain_thread)
{
	if (drain_thread->recorder)
		pthread_mutex_unlock(&drain_thread->lock);
}

void drain_thread_pause(struct drain_thread *drain_thread)
{
	if (drain_thread->recorder)
		pthread_mutex_lock(&drain_thread->lock);
}
