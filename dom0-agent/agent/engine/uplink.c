#include "agent/engine/uplink.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_ether.h>
#include <linux/if_tun.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/tc_act/tc_mirred.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "agent/engine/interface_copy.h"
#include "base/scope.h"

#define TAP_NAME "alcove0"
#define INGRESS_HANDLE TC_H_MAKE(TC_H_INGRESS, 0)
#define FILTER_PRIORITY (1U << 16)

static int redirect(struct mnl_socket *kernel, uint32_t from, uint32_t to)
{
	struct tcmsg queue = {
		.tcm_ifindex = (int)from, .tcm_handle = INGRESS_HANDLE, .tcm_parent = TC_H_INGRESS};
	struct tcmsg filter = {.tcm_ifindex = (int)from,
			       .tcm_parent = INGRESS_HANDLE,
			       .tcm_info = FILTER_PRIORITY | htons(ETH_P_ALL)};
	struct tc_mirred action = {
		.action = TC_ACT_STOLEN, .eaction = TCA_EGRESS_REDIR, .ifindex = to};
	struct rtnetlink_buffer buffer;

	/* An earlier zone in this namespace left its own. */
	rtnetlink_call(kernel, rtnetlink_begin(&buffer, RTM_DELQDISC, 0, &queue, sizeof(queue)));

	struct nlmsghdr *request =
		rtnetlink_begin(&buffer, RTM_NEWQDISC, NLM_F_CREATE, &queue, sizeof(queue));

	mnl_attr_put_strz(request, TCA_KIND, "ingress");
	if (rtnetlink_call(kernel, request))
		return -1;
	request = rtnetlink_begin(&buffer, RTM_NEWTFILTER, NLM_F_CREATE, &filter, sizeof(filter));
	mnl_attr_put_strz(request, TCA_KIND, "matchall");

	struct nlattr *options = mnl_attr_nest_start(request, TCA_OPTIONS);
	struct nlattr *actions = mnl_attr_nest_start(request, TCA_MATCHALL_ACT);
	struct nlattr *first = mnl_attr_nest_start(request, 1);

	mnl_attr_put_strz(request, TCA_ACT_KIND, "mirred");

	struct nlattr *parameters = mnl_attr_nest_start(request, TCA_ACT_OPTIONS);

	mnl_attr_put(request, TCA_MIRRED_PARMS, sizeof(action), &action);
	mnl_attr_nest_end(request, parameters);
	mnl_attr_nest_end(request, first);
	mnl_attr_nest_end(request, actions);
	mnl_attr_nest_end(request, options);
	return rtnetlink_call(kernel, request);
}

static int lay_tap(struct mnl_socket *kernel, const struct interface *interface,
		   struct error *error)
{
	scoped_fd int tap = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
	struct ifreq wanted = {.ifr_name = TAP_NAME, .ifr_flags = IFF_TAP | IFF_NO_PI};
	struct rtnetlink_buffer buffer;

	if (tap < 0 || ioctl(tap, TUNSETIFF, &wanted))
		return error_from_errno(error, "cannot make a tap with /dev/net/tun");

	uint32_t index = if_nametoindex(TAP_NAME);
	struct ifinfomsg up = {.ifi_index = (int)index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
	struct nlmsghdr *request = rtnetlink_begin(&buffer, RTM_NEWLINK, 0, &up, sizeof(up));

	mnl_attr_put_u32(request, IFLA_MTU, interface->mtu);
	if (rtnetlink_call(kernel, request) || redirect(kernel, index, interface->index) ||
	    redirect(kernel, interface->index, index))
		return error_from_errno(
			error, "cannot redirect it, with sch_ingress, cls_matchall and act_mirred");
	return take_fd(&tap);
}

static int take_over_here(int *tap, struct spec *spec, struct error *error)
{
	struct mnl_socket *kernel = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	struct interface interface;

	if (!kernel)
		return error_from_errno(error, "cannot open a netlink socket");

	bool has_failed = interface_copy(kernel, &interface, spec, error) ||
			  (interface.index && (*tap = lay_tap(kernel, &interface, error)) < 0);

	mnl_socket_close(kernel);
	return has_failed ? -1 : 0;
}

int uplink_take_over(int network_namespace, int *tap, struct spec *spec, struct error *error)
{
	scoped_fd int own = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);

	*tap = -1;
	if (own < 0 || setns(network_namespace, CLONE_NEWNET))
		return error_from_errno(error, "cannot enter the container's network namespace");

	int result = take_over_here(tap, spec, error);

	/* Whatever this thread started from here on would be in the wrong network. */
	if (setns(own, CLONE_NEWNET))
		abort();
	return result ? error_wrap(error, "the container's network") : 0;
}
