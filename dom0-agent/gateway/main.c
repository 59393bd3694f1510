/* alcove-gateway: becomes the broker, with the stack as its child. protocol/gateway.h has the
 * contract.
 */
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "gateway/broker/broker.h"
#include "gateway/stack/stack.h"

static int serve(struct error *error)
{
	int pair[2];
	uid_t stack_uid;

	(void)signal(SIGPIPE, SIG_IGN);
	/* The stack never has the settings in its memory: they hold the proxy's password. */
	if (pread(GATEWAY_FD_SETTINGS, &stack_uid, sizeof(stack_uid),
		  offsetof(struct gateway_settings, stack_uid)) != sizeof(stack_uid))
		return error_set(error, EINVAL, "only alcove-agent can start this program");
	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) < 0)
		return error_from_errno(error, "cannot make a socket pair");

	pid_t child = fork();

	if (child < 0)
		return error_from_errno(error, "cannot start the stack");
	if (child == 0) {
		int wire = dup2(pair[1], GATEWAY_FD_SETTINGS);

		closefrom(GATEWAY_FD_CONTROL);
		return stack_run(GATEWAY_FD_LINK, wire, stack_uid, error);
	}
	close(pair[1]);
	close(GATEWAY_FD_LINK);
	return broker_run(pair[0], error);
}

int main(void)
{
	struct error error;

	serve(&error);
	errx(EXIT_FAILURE, "%s", error.message);
}
