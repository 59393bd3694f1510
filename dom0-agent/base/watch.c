#include "base/watch.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

struct watch {
	watch_callback *callback;
	void *owner;
	uint32_t events;
};

static int epoll_fd = -1;
/* Indexed by descriptor, so that an event never points at an owner that has been freed. */
static struct watch *watches;
static size_t watch_count;

int watch_setup(void)
{
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	return epoll_fd < 0 ? -1 : 0;
}

static bool is_watched(int fd)
{
	return (size_t)fd < watch_count && watches[fd].callback;
}

static void make_room(int fd)
{
	size_t count = 2 * (size_t)fd + 1;

	if ((size_t)fd < watch_count)
		return;
	watches = memory_resize(watches, count * sizeof(*watches));
	memset(watches + watch_count, 0, (count - watch_count) * sizeof(*watches));
	watch_count = count;
}

void watch_set(int fd, uint32_t events, watch_callback *callback, void *owner)
{
	struct epoll_event event = {.events = events, .data.fd = fd};
	bool is_new = !is_watched(fd);

	make_room(fd);
	if ((is_new || events != watches[fd].events || (events & EPOLLET)) &&
	    epoll_ctl(epoll_fd, is_new ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, fd, &event) < 0) {
		perror("cannot watch a descriptor");
		abort();
	}
	watches[fd] = (struct watch){callback, owner, events};
}

void watch_clear(int fd)
{
	if (!is_watched(fd))
		return;
	epoll_ctl(epoll_fd, EPOLL_CTL_DEL, fd, NULL);
	watches[fd].callback = NULL;
}

void watch_close(int *fd)
{
	if (*fd < 0)
		return;
	watch_clear(*fd);
	close(*fd);
	*fd = -1;
}

bool watch_await(int fd, uint32_t events, int timeout_ms)
{
	return TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, (short)events, 0}, 1, timeout_ms)) > 0;
}

void watch_wait(struct watch_batch *batch, int timeout_ms)
{
	batch->count = epoll_wait(epoll_fd, batch->events, WATCH_BATCH, timeout_ms);
}

void watch_dispatch(const struct watch_batch *batch)
{
	for (int i = 0; i < batch->count; i++) {
		int fd = batch->events[i].data.fd;

		if (is_watched(fd))
			watches[fd].callback(watches[fd].owner, batch->events[i].events);
	}
}
