#include "gateway/orders.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "base/fd_passing.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "base/watch.h"
#include "gateway/asking/questions.h"
#include "gateway/asking/waiting.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"
#include "gateway/broker/datagrams.h"
#include "gateway/broker/streams.h"
#include "gateway/peers/door.h"

/* When the open connections were last held against the rules. */
static int64_t reviewed_ms;

static void review(void)
{
	reviewed_ms = timestamp_now();
	streams_review();
	datagrams_review();
	waiting_review();
}

static int64_t until_next_expiry_ms(void)
{
	const struct gateway_rules *rules = &broker.settings.rules;
	const struct gateway_grants *grants = &broker.settings.grants;
	int64_t next_ms = INT64_MAX;

	for (uint32_t i = 0; i < rules->count; i++)
		if (rules->each[i].expires_ms > reviewed_ms)
			next_ms = MIN(next_ms, rules->each[i].expires_ms);
	for (uint32_t i = 0; i < grants->count; i++)
		if (grants->each[i].expires_ms > reviewed_ms)
			next_ms = MIN(next_ms, grants->each[i].expires_ms);
	return next_ms == INT64_MAX ? INT_MAX : next_ms - timestamp_now();
}

static void park(int agent)
{
	if (streams_are_in_use() || waiting_has_any())
		return;
	fcntl(agent, F_SETFL, 0);
	for (uint32_t i = 0; i < broker.settings.published_count; i++)
		fd_passing_send(agent, "", 1, &(int){GATEWAY_FD_FIRST_PUBLISHED + (int)i}, 1);
	send(agent, "", 1, MSG_NOSIGNAL);
	(void)TEMP_FAILURE_RETRY(recv(agent, &(char){0}, 1, 0));
}

/* Half of a change must not hold. The next gateway starts with all of it. */
static void confirm(int agent, bool is_whole)
{
	if (!is_whole)
		_exit(EXIT_FAILURE);
	review();
	send(agent, "", 1, MSG_NOSIGNAL);
}

static void hear_agent(void *owner, uint32_t events)
{
	char bytes[MESSAGE_MAX_BYTES];
	struct gateway_request request;
	int fds[3];
	int client = (int)(intptr_t)owner;
	ssize_t length = fd_passing_receive(client, bytes, sizeof(bytes), fds, ARRAY_LENGTH(fds));
	scoped_fd int file = fds[0], listener = fds[1], datagrams = fds[2];

	(void)events;
	if (length < 0 && errno == EAGAIN)
		return;
	if (!message_take(&request, sizeof(request), GATEWAY_REQUEST_FIRST_BYTES, bytes, length) ||
	    request.version != GATEWAY_PROTOCOL_VERSION)
		request.verb = GATEWAY_HANG_UP;
	if (request.verb == GATEWAY_AWAIT_DENIALS || request.verb == GATEWAY_AWAIT_QUESTIONS) {
		watch_clear(client);
		budget_set_alarm(take_fd(&client), &request);
	} else if (request.verb == GATEWAY_PARK) {
		park(client);
	} else if (request.verb == GATEWAY_REPLACE_AUTHORITY) {
		confirm(client, broker_read_authority(file, 0));
	} else if (request.verb == GATEWAY_REPLACE_ROSTER) {
		confirm(client, door_take_roster(file, take_fd(&listener), take_fd(&datagrams)));
	}
	watch_close(&client);
}

/* The agent also connects and says nothing, to hear when the gateway ends. */
static void accept_agent(void *unused, uint32_t events)
{
	intptr_t client = accept4(GATEWAY_FD_CONTROL, NULL, NULL, SOCK_NONBLOCK);

	(void)unused;
	(void)events;
	if (client >= 0)
		watch_set((int)client, EPOLLIN, hear_agent, (void *)client);
}

void orders_open(void)
{
	scoped_fd int roster = broker.settings.has_door ? GATEWAY_FD_ROSTER : -1;

	if (roster >= 0 &&
	    !door_take_roster(roster, GATEWAY_FD_DOOR_LISTENER, GATEWAY_FD_DOOR_DATAGRAMS))
		_exit(EXIT_FAILURE);
	questions_forget_all();
	watch_set(GATEWAY_FD_CONTROL, EPOLLIN, accept_agent, NULL);
}

int orders_tick(void)
{
	if (until_next_expiry_ms() <= 0)
		review();
	return (int)MIN(until_next_expiry_ms(), INT_MAX);
}
