#include "src/record/ftrace/relief.h"

#include "support/now.h"

#include <time.h>

#define PERIOD 4000000 /* nanoseconds */
#define SECOND 1000000000

static void *relieve(void *context)
{
	struct relief *relief = context;
	struct pttrace_error ignored; /* the recorder's next drain meets it too */

	pthread_mutex_lock(&relief->turn);
	while (relief->recorder) {
		uint64_t next = monotonic_now() + PERIOD;

		recorder_drain(relief->recorder, &ignored);
		pthread_cond_clockwait(&relief->ended, &relief->turn, CLOCK_MONOTONIC,
				       &(struct timespec){ next / SECOND, next % SECOND });
	}
	pthread_mutex_unlock(&relief->turn);
	return NULL;
}

int relief_start(struct relief *relief, struct recorder *recorder, struct pttrace_error *error)
{
	int errnum;

	*relief = (struct relief){ recorder, .turn = PTHREAD_MUTEX_INITIALIZER,
				   .ended = PTHREAD_COND_INITIALIZER };
	pthread_mutex_lock(&relief->turn);
	errnum = pthread_create(&relief->thread, NULL, relieve, relief);
	if (!errnum)
		return 0;
	relief->recorder = NULL;
	return error_os(error, errnum, "cannot start a thread");
}

void relief_stop(struct relief *relief)
{
	if (!relief->recorder)
		return;
	relief->recorder = NULL;
	pthread_cond_signal(&relief->ended);
	pthread_mutex_unlock(&relief->turn);
	pthread_join(relief->thread, NULL);
}

void relief_begin(struct relief *relief)
{
	if (relief->recorder)
		pthread_mutex_unlock(&relief->turn);
}

void relief_end(struct relief *relief)
{
	if (relief->recorder)
		pthread_mutex_lock(&relief->turn);
}
