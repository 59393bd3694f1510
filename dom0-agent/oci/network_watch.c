#include "oci/network_watch.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/scope.h"
#include "oci/agent.h"

/* An engine sets an interface up in several steps. */
#define SETTLE_MS 20
#define RETRY_MS 1000

static int changes = -1;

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

void *network_watch_run(void *target)
{
	for (bool is_told = true;; is_told = tell_agent(target)) {
		take_change(is_told ? -1 : RETRY_MS);
		while (take_change(SETTLE_MS))
			continue;
	}
	return NULL;
}
