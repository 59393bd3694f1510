#include "gateway/broker/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "gateway/broker/budget.h"

#define READS_PER_TURN 8
/* From this size on, a read costs more in copying than a splice does in calls. */
#define BULK_BYTES (16 << 10)

/* What differs between the two directions. */
struct direction {
	enum relay_result (*clear)(struct relay_end *from, struct greeting *greeting);
	bool (*count)(size_t bytes);
	bool (*needs_reading)(const struct greeting *greeting);
};

static char chunk[RELAY_READ_BYTES];
/* A pipe for all streams, which each leaves empty. */
static int conduit[2];

int relay_setup(struct error *error)
{
	if (pipe2(conduit, O_NONBLOCK) < 0)
		return error_from_errno(error, "cannot make a pipe");
	return 0;
}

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

enum relay_result relay_discard(struct relay_end *from)
{
	for (int reads = 0; reads < READS_PER_TURN; reads++) {
		ssize_t length = recv(from->fd, chunk, sizeof(chunk), MSG_TRUNC | MSG_DONTWAIT);

		from->has_ended = !length;
		if (length <= 0)
			return !length || errno == EAGAIN ? RELAY_IDLE : RELAY_BROKEN;
	}
	return RELAY_BUSY;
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
	from->is_bulky = length >= BULK_BYTES;
	byte_queue_append(&from->pending, chunk, (size_t)length);
	return length;
}

/*
 * Passes bytes on without copying them, and keeps those that find no room as pending. Returns idle
 * if none came, since only recv() tells an end from an error, or gets past urgent data.
 */
static enum relay_result pass_unread(struct relay_end *from, int to, size_t allowance,
				     bool (*count)(size_t bytes))
{
	ssize_t length = splice(from->fd, NULL, conduit[1], NULL, allowance, SPLICE_F_NONBLOCK);

	if (length <= 0)
		return length < 0 && errno != EAGAIN ? RELAY_BROKEN : RELAY_IDLE;

	enum relay_result result = count((size_t)length) ? RELAY_BUSY : RELAY_OVER_LIMIT;
	ssize_t sent = 0;

	if (result == RELAY_BUSY)
		sent = splice(conduit[0], NULL, to, NULL, (size_t)length, SPLICE_F_NONBLOCK);
	if (sent < 0 && errno != EAGAIN)
		result = RELAY_BROKEN;
	if (sent < length) {
		ssize_t left = read(conduit[0], chunk, sizeof(chunk));

		/* Or another stream would be sent them. */
		if (left != length - MAX(sent, 0))
			abort();
		byte_queue_append(&from->pending, chunk, (size_t)left);
		from->cleared = (size_t)left;
	}
	from->is_bulky = length >= BULK_BYTES;
	return result;
}

static enum relay_result clear_outgoing(struct relay_end *zone, struct greeting *greeting)
{
	while (zone->cleared < zone->pending.length) {
		ssize_t passed =
			greeting_filter(greeting, byte_queue_front(&zone->pending) + zone->cleared,
					zone->pending.length - zone->cleared);

		if (passed == GREETING_TO_OPEN)
			return RELAY_TO_INTERCEPT;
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
			       const struct direction *direction)
{
	for (int reads = 0; reads < READS_PER_TURN; reads++) {
		enum relay_result result = direction->clear(from, greeting);

		if (result != RELAY_IDLE)
			return result;
		if (!flush(from, to))
			return RELAY_BROKEN;
		if (from->cleared || !from->is_readable || from->has_ended)
			return RELAY_IDLE;

		size_t allowance = budget_allowance(sizeof(chunk));

		if (!allowance)
			return RELAY_THROTTLED;
		if (from->is_bulky && !direction->needs_reading(greeting))
			result = pass_unread(from, to, allowance, direction->count);
		if (result >= RELAY_BROKEN)
			return result;
		if (result == RELAY_IDLE && relay_fill(from, allowance) < 0)
			return RELAY_BROKEN;
	}
	return RELAY_BUSY;
}

static bool is_filtering(const struct greeting *greeting)
{
	return greeting->phase != GREETING_OPEN;
}

enum relay_result relay_out(struct relay_end *zone, int remote_fd, struct greeting *greeting)
{
	static const struct direction out = {clear_outgoing, budget_count_out, is_filtering};

	return carry(zone, remote_fd, greeting, &out);
}

static bool count_in(size_t bytes)
{
	budget_count_in(bytes);
	return true;
}

static bool is_listening(const struct greeting *greeting)
{
	return greeting->phase == GREETING_UPGRADING;
}

enum relay_result relay_in(struct relay_end *remote, int zone_fd, struct greeting *greeting)
{
	static const struct direction in = {clear_incoming, count_in, is_listening};

	return carry(remote, zone_fd, greeting, &in);
}
