#include "agent/host/threads.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "base/memory.h"
#include "base/units.h"

/* Enough for cJSON's deepest recursion. */
#define STACK_BYTES (512 * KIB)

struct watch {
	int fd;
	void *(*work)(void *argument);
	void *argument;
};

static int epoll_fd;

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

static void *watch_for_ever(void *unused)
{
	struct epoll_event event;
	struct error ignored;

	for (;;) {
		if (epoll_wait(epoll_fd, &event, 1, -1) != 1)
			continue;

		struct watch *watch = event.data.ptr;

		epoll_ctl(epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
		if (thread_start(watch->work, watch->argument, &ignored))
			watch->work(watch->argument);
		free(watch);
	}
	return unused;
}

int threads_prepare(struct error *error)
{
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_fd < 0)
		return error_from_errno(error, "cannot watch processes");
	return thread_start(watch_for_ever, NULL, error);
}

int thread_start_when_readable(int fd, void *(*work)(void *argument), void *argument,
			       struct error *error)
{
	struct watch *watch = memory_zeroed(sizeof(*watch));
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = watch};

	*watch = (struct watch){fd, work, argument};
	if (!epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return 0; /* NOLINT(clang-analyzer-unix.Malloc): epoll has it now. */
	error_from_errno(error, "cannot watch the zone's VMM");
	free(watch);
	return -1;
}
