#include "agent/reaper.h"

#include <stdlib.h>
#include <sys/epoll.h>

#include "agent/thread.h"
#include "base/memory.h"

struct watch {
	int pidfd;
	void *(*work)(void *argument);
	void *argument;
};

static int epoll_fd;

static void *watch_for_ever(void *unused)
{
	struct epoll_event event;
	struct error ignored;

	for (;;) {
		if (epoll_wait(epoll_fd, &event, 1, -1) != 1)
			continue;

		struct watch *watch = event.data.ptr;

		epoll_ctl(epoll_fd, EPOLL_CTL_DEL, watch->pidfd, NULL);
		if (thread_start(watch->work, watch->argument, &ignored))
			watch->work(watch->argument);
		free(watch);
	}
	return unused;
}

int reaper_start(struct error *error)
{
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_fd < 0)
		return error_from_errno(error, "cannot watch processes");
	return thread_start(watch_for_ever, NULL, error);
}

int reaper_watch(int pidfd, void *(*work)(void *argument), void *argument, struct error *error)
{
	struct watch *watch = memory_zeroed(sizeof(*watch));
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = watch};

	*watch = (struct watch){pidfd, work, argument};
	if (!epoll_ctl(epoll_fd, EPOLL_CTL_ADD, pidfd, &event))
		return 0; /* NOLINT(clang-analyzer-unix.Malloc): epoll has it now. */
	error_from_errno(error, "cannot watch the zone's VMM");
	free(watch);
	return -1;
}
