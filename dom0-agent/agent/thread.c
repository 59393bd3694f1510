#include "agent/thread.h"

#include <errno.h>
#include <pthread.h>

#include "base/units.h"

/* Enough for cJSON's deepest recursion. */
#define STACK_BYTES (512 * KIB)

int thread_start(void *(*work)(void *argument), void *argument, struct error *error)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

	int failure = pthread_create(&thread, &attributes, work, argument);

	pthread_attr_destroy(&attributes);
	errno = failure;
	return failure ? error_from_errno(error, "cannot start a thread") : 0;
}
