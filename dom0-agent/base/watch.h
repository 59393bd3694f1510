/* A process's one epoll set. Callbacks must put up with events that turn out to be stale. */
#ifndef ALCOVE_BASE_WATCH_H
#define ALCOVE_BASE_WATCH_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#define WATCH_BATCH 16

typedef void watch_callback(void *owner, uint32_t events);

struct watch_batch {
	struct epoll_event events[WATCH_BATCH];
	int count;
};

/* Returns 0, or -1 with errno. */
int watch_setup(void);

/* Starts or changes the watch on fd, which also re-arms an edge. Aborts if the kernel refuses. */
void watch_set(int fd, uint32_t events, watch_callback *callback, void *owner);

/* Ends the watch on fd, if it has one. */
void watch_clear(int fd);

/* Ends any watch, closes *fd unless it is -1, and sets it to -1. */
void watch_close(int *fd);

/* Outside the set: waits for one descriptor, for ever with -1. False if the time ran out. */
bool watch_await(int fd, uint32_t events, int timeout_ms);

/* Apart, because only the wait may run outside a lock that guards the other calls. */
void watch_wait(struct watch_batch *batch, int timeout_ms);
void watch_dispatch(const struct watch_batch *batch);

#endif
