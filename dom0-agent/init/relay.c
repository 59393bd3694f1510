#include "init/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/watch.h"

#define CHUNK_BYTES 65536
/* A terminal holds more than FIONREAD admits, but less than this. */
#define TERMINAL_BACKLOG_BYTES (256 << 10)

static void pump(void *owner, uint32_t events);

void relay_start(struct relay *relay, int from, int to)
{
	*relay = (struct relay){.is_running = true, .from = from, .to = to};
	fcntl(from, F_SETFL, O_NONBLOCK);
	fcntl(to, F_SETFL, O_NONBLOCK);
	watch_set(from, EPOLLIN, pump, relay);
}

void relay_stop(struct relay *relay)
{
	if (!relay->is_running)
		return;
	watch_close(&relay->from);
	watch_close(&relay->to);
	byte_queue_clear(&relay->unwritten);
	relay->is_running = false;
}

/* Returns how much was written, or -1 if the far end is gone. */
static ssize_t write_some(const struct relay *relay, const char *bytes, size_t length)
{
	ssize_t written = write(relay->to, bytes, length);

	return written < 0 && (errno == EAGAIN || errno == ENOMEM) ? 0 : written;
}

/* Each step returns false when the relay has finished. */
static bool write_backlog(struct relay *relay)
{
	struct byte_queue *queue = &relay->unwritten;
	ssize_t written = write_some(relay, byte_queue_front(queue), queue->length);

	if (written < 0)
		return false;
	byte_queue_drop(queue, (size_t)written);
	if (!queue->length) {
		watch_clear(relay->to);
		watch_set(relay->from, EPOLLIN, pump, relay);
	}
	return true;
}

static bool copy_chunk(struct relay *relay)
{
	static char chunk[CHUNK_BYTES];
	ssize_t got = read(relay->from, chunk,
			   relay->is_draining ? MIN(relay->budget, sizeof(chunk)) : sizeof(chunk));

	if (got <= 0)
		return got < 0 && errno == EAGAIN && !relay->is_draining;
	ssize_t written = write_some(relay, chunk, (size_t)got);

	relay->budget -= (size_t)got;
	if (written >= 0 && written < got) {
		byte_queue_append(&relay->unwritten, chunk + written, (size_t)(got - written));
		watch_clear(relay->from);
		watch_set(relay->to, EPOLLOUT, pump, relay);
	}
	return written >= 0;
}

static void pump(void *owner, uint32_t events)
{
	struct relay *relay = owner;
	bool goes_on;

	(void)events;
	do
		goes_on = relay->unwritten.length ? write_backlog(relay) : copy_chunk(relay);
	while (goes_on && relay->is_draining && !relay->unwritten.length);
	if (!goes_on)
		relay_stop(relay);
}

void relay_drain(struct relay *relay)
{
	int waiting = TERMINAL_BACKLOG_BYTES;

	if (!relay->is_running)
		return;
	if (!isatty(relay->from))
		ioctl(relay->from, FIONREAD, &waiting);
	relay->is_draining = true;
	relay->budget = (size_t)waiting;
	pump(relay, 0);
}
