#include "gateway/broker/relay.h"

#include <errno.h>
#include <sys/socket.h>

#include "gateway/broker/budget.h"

#define READS_PER_TURN 8

static char chunk[RELAY_READ_BYTES];

/* Writes what has been cleared, as far as there is room, and then the end if it has come. */
static bool flush(struct relay_end *from, int to)
{
	if (from->cleared) {
		ssize_t sent =
			send(to, byte_queue_front(&from->pending), from->cleared, MSG_NOSIGNAL);

		if (sent < 0)
			return errno == EAGAIN;
		byte_queue_drop(&from->pending, (size_t)sent);
		from->cleared -= (size_t)sent;
	}
	if (from->has_ended && !from->cleared && !from->is_shut) {
		from->is_shut = true;
		shutdown(to, SHUT_WR);
	}
	return true;
}

ssize_t relay_fill(struct relay_end *from, size_t allowance)
{
	ssize_t length = recv(from->fd, chunk, allowance, 0);

	if (length < 0 && errno != EAGAIN)
		return -1;
	from->has_ended = length == 0;
	/* A short read has emptied it, and saves asking again. The end brings no second edge. */
	from->is_readable = length == (ssize_t)allowance || (length > 0 && from->has_hung_up);
	if (length <= 0)
		return 0;
	byte_queue_append(&from->pending, chunk, (size_t)length);
	return length;
}

static enum relay_result clear_outgoing(struct relay_end *zone, struct greeting *greeting)
{
	while (zone->cleared < zone->pending.length) {
		ssize_t passed =
			greeting_filter(greeting, byte_queue_front(&zone->pending) + zone->cleared,
					zone->pending.length - zone->cleared);

		if (passed == GREETING_TO_OPEN)
			return RELAY_TO_OPEN;
		if (passed < 0)
			return passed == GREETING_WRONG_NAME ? RELAY_WRONG_NAME : RELAY_MALFORMED;
		if (!passed)
			break;
		if (!budget_count_out((size_t)passed))
			return RELAY_OVER_LIMIT;
		zone->cleared += (size_t)passed;
	}
	return RELAY_IDLE;
}

static enum relay_result clear_incoming(struct relay_end *remote, struct greeting *greeting)
{
	size_t fresh = remote->pending.length - remote->cleared;

	if (fresh) {
		greeting_hear(greeting, byte_queue_front(&remote->pending) + remote->cleared,
			      fresh);
		budget_count_in(fresh);
		remote->cleared += fresh;
	}
	return RELAY_IDLE;
}

static enum relay_result carry(struct relay_end *from, int to, struct greeting *greeting,
			       enum relay_result (*clear)(struct relay_end *, struct greeting *))
{
	for (int reads = 0; reads < READS_PER_TURN; reads++) {
		enum relay_result result = clear(from, greeting);

		if (result != RELAY_IDLE)
			return result;
		if (!flush(from, to))
			return RELAY_BROKEN;
		if (from->cleared || !from->is_readable || from->has_ended)
			return RELAY_IDLE;

		size_t allowance = budget_allowance(sizeof(chunk));

		if (!allowance)
			return RELAY_THROTTLED;
		if (relay_fill(from, allowance) < 0)
			return RELAY_BROKEN;
	}
	return RELAY_BUSY;
}

enum relay_result relay_out(struct relay_end *zone, int remote_fd, struct greeting *greeting)
{
	return carry(zone, remote_fd, greeting, clear_outgoing);
}

enum relay_result relay_in(struct relay_end *remote, int zone_fd, struct greeting *greeting)
{
	return carry(remote, zone_fd, greeting, clear_incoming);
}
