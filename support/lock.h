#pragma once

#include <pthread.h>

/* For a lock that workers take often and hold for a microsecond or so. To sleep on it and be woken
 * takes much longer than that, above all in a virtual machine, so this tries for a while first. */
static inline void lock_briefly(pthread_mutex_t *mutex)
{
	for (int tries = 0; tries < 200; tries++) {
		if (!pthread_mutex_trylock(mutex))
			return;
		for (int i = 0; i < 4; i++)
			__builtin_ia32_pause();
	}
	pthread_mutex_lock(mutex);
}
