#include "oci/network_watch.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/scope.h"
#include "oci/agent.h"
#include "protocol/resolver.h"

/* An engine sets an interface up in several steps. */
#define SETTLE_MS 20
#define RETRY_MS 1000

static int changes = -1;
/* A connection that nobody accepts, and that ends when the relay to Docker's resolver does. */
static int relay = -1;

int network_watch_open(struct error *error)
{
	struct sockaddr_nl wanted = {.nl_family = AF_NETLINK,
				     .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR |
						  RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_IFADDR |
						  RTMGRP_IPV6_ROUTE};

	changes = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
	if (changes < 0 || bind(changes, (struct sockaddr *)&wanted, sizeof(wanted)))
		return error_from_errno(error, "cannot watch the network namespace");
	return 0;
}

/* What it was does not matter, and neither does a lost one. */
static bool take_change(int timeout_ms)
{
	if (poll(&(struct pollfd){.fd = changes, .events = POLLIN}, 1, timeout_ms) <= 0)
		return false;
	(void)recv(changes, NULL, 0, 0);
	return true;
}

/* False while the agent is down or the zone is paused. The agent logs other failures. */
static bool tell_agent(const cJSON *target)
{
	scoped_fd int network_namespace = ioctl(changes, SIOCGSKNS);
	struct error error;

	if (!agent_call("container.network", target, network_namespace, NULL, &error))
		return true;
	if (error.code == ENOTSUP)
		dprintf(STDERR_FILENO, "alcove-oci: a change was not followed: %s\n",
			error.message);
	return error.code != ECONNREFUSED && error.code != EBUSY;
}

/* False if there has been a relay, and is none now. */
static bool watch_relay(void)
{
	static bool has_had_one;
	struct sockaddr_un name = {AF_UNIX, RESOLVER_CLAIM_NAME};

	if (relay >= 0)
		return true;
	relay = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (!connect(relay, (struct sockaddr *)&name, sizeof(name)))
		return has_had_one = true;
	close(take_fd(&relay));
	return !has_had_one;
}

/* With a pause after a relay's death: a zone that can crash it must not keep the agent busy. */
static void await_cause(int timeout_ms)
{
	struct pollfd causes[] = {{.fd = relay}, {.fd = changes, .events = POLLIN}};

	if (poll(causes, 2, timeout_ms) > 0 && causes[0].revents) {
		close(take_fd(&relay));
		take_change(RETRY_MS);
	}
}

void *network_watch_run(void *target)
{
	for (bool is_settled = true;; is_settled = tell_agent(target) && watch_relay()) {
		await_cause(is_settled ? -1 : RETRY_MS);
		while (take_change(SETTLE_MS))
			continue;
	}
	return NULL;
}
