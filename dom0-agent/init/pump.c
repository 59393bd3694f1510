#include "init/pump.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/watch.h"

#define CHUNK_BYTES 65536
/* A terminal holds more than FIONREAD admits, but less than this. */
#define TERMINAL_BACKLOG_BYTES (256 << 10)

static void move_bytes(void *owner, uint32_t events);

void pump_start(struct pump *pump, int from, int to)
{
	*pump = (struct pump){.is_running = true, .from = from, .to = to};
	fcntl(from, F_SETFL, O_NONBLOCK);
	fcntl(to, F_SETFL, O_NONBLOCK);
	watch_set(from, EPOLLIN, move_bytes, pump);
}

void pump_stop(struct pump *pump)
{
	if (!pump->is_running)
		return;
	watch_close(&pump->from);
	watch_close(&pump->to);
	byte_queue_clear(&pump->unwritten);
	pump->is_running = false;
}

/* Returns how much was written, or -1 if the far end is gone. */
static ssize_t write_some(const struct pump *pump, const char *bytes, size_t length)
{
	ssize_t written = write(pump->to, bytes, length);

	return written < 0 && (errno == EAGAIN || errno == ENOMEM) ? 0 : written;
}

/* Each step returns false when the pump has finished. */
static bool write_backlog(struct pump *pump)
{
	struct byte_queue *queue = &pump->unwritten;
	ssize_t written = write_some(pump, byte_queue_front(queue), queue->length);

	if (written < 0)
		return false;
	byte_queue_drop(queue, (size_t)written);
	if (!queue->length) {
		watch_clear(pump->to);
		watch_set(pump->from, EPOLLIN, move_bytes, pump);
	}
	return true;
}

static bool copy_chunk(struct pump *pump)
{
	static char chunk[CHUNK_BYTES];
	ssize_t got = read(pump->from, chunk,
			   pump->is_draining ? MIN(pump->budget, sizeof(chunk)) : sizeof(chunk));

	if (got <= 0)
		return got < 0 && errno == EAGAIN && !pump->is_draining;
	ssize_t written = write_some(pump, chunk, (size_t)got);

	pump->budget -= (size_t)got;
	if (written >= 0 && written < got) {
		byte_queue_append(&pump->unwritten, chunk + written, (size_t)(got - written));
		watch_clear(pump->from);
		watch_set(pump->to, EPOLLOUT, move_bytes, pump);
	}
	return written >= 0;
}

static void move_bytes(void *owner, uint32_t events)
{
	struct pump *pump = owner;
	bool goes_on;

	(void)events;
	do
		goes_on = pump->unwritten.length ? write_backlog(pump) : copy_chunk(pump);
	while (goes_on && pump->is_draining && !pump->unwritten.length);
	if (!goes_on)
		pump_stop(pump);
}

void pump_drain(struct pump *pump)
{
	int waiting = TERMINAL_BACKLOG_BYTES;

	if (!pump->is_running)
		return;
	if (!isatty(pump->from))
		ioctl(pump->from, FIONREAD, &waiting);
	pump->is_draining = true;
	pump->budget = (size_t)waiting;
	move_bytes(pump, 0);
}
