/* alcove-resolver: one zone's relay to Docker's name server. protocol/resolver.h has the contract.
 */
#include <alcove/network.h>
#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "base/jail.h"
#include "base/watch.h"
#include "gateway/broker/dns_message.h"
#include "gateway/resolver/lookups.h"
#include "protocol/resolver.h"

static const struct jail_rule rules[] = {
	{.call = SYS_socket, .mask = UINT32_MAX, .value = AF_INET},
	{.call = SYS_connect},
	{.call = SYS_close},
	{.call = SYS_epoll_ctl},
	{.call = SYS_epoll_wait},
	{.call = SYS_recvfrom},
	{.call = SYS_sendto},
	{.call = SYS_sendmsg},
};

int main(int count, char **arguments)
{
	struct jail jail = {.uid = count == 2 ? (uid_t)strtoul(arguments[1], NULL, 10) : 0,
			    .rules = rules,
			    .rule_count = ARRAY_LENGTH(rules),
			    .keeps_network = true};
	struct sockaddr_in server = {.sin_family = AF_INET,
				     .sin_port = htons(DNS_PORT),
				     .sin_addr = {htonl(ALCOVE_NET_RESOLVER)}};
	struct watch_batch batch;
	struct error error;

	if (!jail.uid || setns(RESOLVER_FD_NAMESPACE, CLONE_NEWNET))
		errx(EXIT_FAILURE, "only alcove-agent can start this program");
	close(RESOLVER_FD_NAMESPACE);
	if (watch_setup() ? error_from_errno(&error, "cannot watch the zone")
			  : jail_enter(&jail, &error))
		errx(EXIT_FAILURE, "%s", error.message);
	lookups_open(RESOLVER_FD_LINK, server);
	while (lookups_go_on()) {
		watch_wait(&batch, -1);
		watch_dispatch(&batch);
	}
	_exit(EXIT_SUCCESS);
}
