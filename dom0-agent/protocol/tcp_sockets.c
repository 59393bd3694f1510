#include "protocol/tcp_sockets.h"

#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include "base/scope.h"

#define CONNECTED_STATES                                                                           \
	(1 << TCP_ESTABLISHED | 1 << TCP_CLOSE_WAIT | 1 << TCP_FIN_WAIT1 | 1 << TCP_CLOSING |      \
	 1 << TCP_LAST_ACK | 1 << TCP_FIN_WAIT2 | 1 << TCP_SYN_RECV)

static int ask_kernel(uint16_t type, uint16_t flags, struct inet_diag_req_v2 body,
		      tcp_sockets_visitor *visit, void *context)
{
	scoped_fd int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {{sizeof(request), type, NLM_F_REQUEST | flags, 0, 0}, body};
	_Alignas(struct nlmsghdr) char batch[8192];

	request.body.sdiag_protocol = IPPROTO_TCP;
	if (kernel < 0 || send(kernel, &request, sizeof(request), 0) < 0)
		return -1;
	for (ssize_t left; (left = TEMP_FAILURE_RETRY(recv(kernel, batch, sizeof(batch), 0))) > 0;)
		for (struct nlmsghdr *message = (struct nlmsghdr *)batch; NLMSG_OK(message, left);
		     message = NLMSG_NEXT(message, left)) {
			/* An error and the end of a list both begin with a code. */
			if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY || !visit)
				return (errno = -*(const int *)NLMSG_DATA(message)) ? -1 : 0;
			visit(NLMSG_DATA(message), context);
		}
	return -1;
}

int tcp_sockets_visit(tcp_sockets_visitor *visit, void *context)
{
	struct inet_diag_req_v2 request = {.sdiag_family = AF_INET,
					   .idiag_states = CONNECTED_STATES};

	if (ask_kernel(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, request, visit, context))
		return -1;
	request.sdiag_family = AF_INET6;
	return ask_kernel(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, request, visit, context);
}

int tcp_sockets_reset(const struct inet_diag_msg *socket)
{
	struct inet_diag_req_v2 request = {.sdiag_family = socket->idiag_family, .id = socket->id};

	return ask_kernel(SOCK_DESTROY, NLM_F_ACK, request, NULL, NULL) && errno != ENOENT ? -1 : 0;
}
