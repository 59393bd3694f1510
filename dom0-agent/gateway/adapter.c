#include "gateway/adapter.h"

#include <err.h>
#include <sys/socket.h>

#include "base/array.h"
#include "base/scope.h"
#include "base/watch.h"
#include "protocol/gateway.h"
#include "stack/calls.h"
#include "stack/stack.h"

static struct stack stack;
static uint8_t frame[ALCOVE_NET_MAX_FRAME_BYTES];
static struct iovec part;

static struct buffers lend_frame(size_t length)
{
	part = (struct iovec){frame, length};
	return (struct buffers){&part, 1, length};
}

static bool borrow(struct cable *cable, size_t least, size_t most, struct buffers *room)
{
	(void)cable, (void)least;
	*room = lend_frame(most);
	return true;
}

/* Blocking here holds senders back when the zone is slow. That VMM never waits for us. */
static void give(struct cable *cable, size_t length, bool is_tcp)
{
	(void)cable;
	if (length && is_tcp)
		frame_finish_checksum(frame, length, FRAME_TCP_START, FRAME_TCP_CHECKSUM);
	if (length)
		send(GATEWAY_FD_LINK, frame, length, MSG_NOSIGNAL);
}

static void do_nothing(struct cable *cable)
{
	(void)cable;
}

static void hear_zone(void *unused, uint32_t events)
{
	ssize_t length = recv(GATEWAY_FD_LINK, frame, sizeof(frame), MSG_DONTWAIT);

	(void)unused, (void)events;
	if (!length) {
		stack_leave(&stack);
	} else if (length > 0) {
		struct buffers bytes = lend_frame((size_t)length);

		stack_take_frame(&stack, &bytes);
		stack_finish_turn(&stack);
	}
}

static _Noreturn void serve(int broker, uid_t uid)
{
	static const struct jail_rule rules[] = {STACK_CALLS};
	struct jail jail = {.uid = uid, .rules = rules, .rule_count = ARRAY_LENGTH(rules)};
	struct cable cable = {borrow, give, do_nothing, .resume = do_nothing};
	struct watch_batch batch;
	struct error error;

	closefrom(GATEWAY_FD_CONTROL);
	if (watch_setup() ? error_from_errno(&error, "cannot watch the zone")
			  : jail_enter(&jail, &error))
		errx(EXIT_FAILURE, "%s", error.message);
	stack_init(&stack, &cable);
	stack_connect(&stack, broker);
	stack_finish_turn(&stack);
	while (stack.broker.fd >= 0) {
		watch_set(GATEWAY_FD_LINK, stack_takes_frames(&stack) ? EPOLLIN : 0, hear_zone,
			  NULL);
		watch_wait(&batch, -1);
		watch_dispatch(&batch);
	}
	_exit(EXIT_SUCCESS);
}

int adapter_start(uid_t uid, struct error *error)
{
	int pair[2];
	pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) ? -1 : fork();

	if (child < 0)
		return error_from_errno(error, "cannot start the stack");
	if (!child)
		serve(dup2(pair[1], GATEWAY_FD_SETTINGS), uid);
	close(pair[1]);
	close(GATEWAY_FD_LINK);
	return pair[0];
}
