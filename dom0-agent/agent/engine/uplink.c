#include "agent/engine/uplink.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <linux/if_ether.h>
#include <linux/if_tun.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/tc_act/tc_mirred.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sched.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/scope.h"

#define RTNETLINK_BUFFER_BYTES 8192
#define MAX_ANSWER_BYTES 32768
#define TAP_NAME "alcove0"
#define INGRESS_HANDLE TC_H_MAKE(TC_H_INGRESS, 0)
#define FILTER_PRIORITY (1U << 16)

struct rtnetlink_buffer {
	_Alignas(struct nlmsghdr) char bytes[RTNETLINK_BUFFER_BYTES];
};

struct interface {
	uint32_t index; /* 0 if the namespace has only loopback */
	uint32_t mtu;
};

/* Starts a request that asks for an answer, with a copy of the family's header. */
static struct nlmsghdr *rtnetlink_begin(struct rtnetlink_buffer *buffer, uint16_t type,
					uint16_t flags, const void *header, size_t header_bytes)
{
	memset(buffer, 0, sizeof(*buffer));

	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer->bytes);

	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	memcpy(mnl_nlmsg_put_extra_header(request, header_bytes), header, header_bytes);
	return request;
}

static int converse(struct mnl_socket *kernel, const struct nlmsghdr *request, mnl_cb_t take,
		    void *context)
{
	_Alignas(struct nlmsghdr) char answer[MAX_ANSWER_BYTES];
	int result = mnl_socket_sendto(kernel, request, request->nlmsg_len) < 0 ? MNL_CB_ERROR
										: MNL_CB_OK;

	while (result == MNL_CB_OK) {
		ssize_t length = mnl_socket_recvfrom(kernel, answer, sizeof(answer));

		result = length < 0 ? MNL_CB_ERROR
				    : mnl_cb_run(answer, (size_t)length, 0, 0, take, context);
	}
	return result == MNL_CB_ERROR ? -1 : 0;
}

static int rtnetlink_call(struct mnl_socket *kernel, const struct nlmsghdr *request)
{
	return converse(kernel, request, NULL, NULL);
}

static int rtnetlink_dump(struct mnl_socket *kernel, uint16_t type, mnl_cb_t take, void *context)
{
	struct rtnetlink_buffer buffer;
	struct rtgenmsg every_family = {AF_UNSPEC};

	return converse(
		kernel,
		rtnetlink_begin(&buffer, type, NLM_F_DUMP, &every_family, sizeof(every_family)),
		take, context);
}

static const struct nlattr *rtnetlink_find(const struct nlmsghdr *message, size_t header_bytes,
					   uint16_t type)
{
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, message, header_bytes)
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	return NULL;
}

struct copy {
	struct interface *interface;
	struct spec *spec;
	bool wants_gateways; /* such routes come second, since the others lead to their gateways */
	const char *obstacle;
};

/* The list ends with 0. */
static void copy_attributes(struct nlmsghdr *request, const struct nlmsghdr *message,
			    size_t header_bytes, const uint16_t *types)
{
	for (; *types; types++) {
		const struct nlattr *found = rtnetlink_find(message, header_bytes, *types);

		if (found)
			mnl_attr_put_check(request, RTNETLINK_BUFFER_BYTES, *types,
					   mnl_attr_get_payload_len(found),
					   mnl_attr_get_payload(found));
	}
}

static int add_request(const struct copy *copy, const struct nlmsghdr *request)
{
	spec_add_bytes(copy->spec, ALCOVE_SPEC_NETLINK, "", request, request->nlmsg_len);
	return MNL_CB_OK;
}

static int take_link(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	const struct nlattr *mtu = rtnetlink_find(message, sizeof(*link), IFLA_MTU);
	struct ifinfomsg up = {.ifi_flags = IFF_UP, .ifi_change = IFF_UP};
	struct copy *copy = context;
	struct rtnetlink_buffer buffer;

	if (!(link->ifi_flags & IFF_UP) || (link->ifi_flags & IFF_LOOPBACK))
		return MNL_CB_OK;
	if (copy->interface->index || link->ifi_type != ARPHRD_ETHER || !mtu) {
		copy->obstacle =
			"a zone has one Ethernet interface, and the namespace has others, or is another zone's";
		return MNL_CB_OK;
	}
	*copy->interface = (struct interface){(uint32_t)link->ifi_index, mnl_attr_get_u32(mtu)};

	struct nlmsghdr *request = rtnetlink_begin(&buffer, RTM_NEWLINK, 0, &up, sizeof(up));

	copy_attributes(request, message, sizeof(*link), (uint16_t[]){IFLA_ADDRESS, IFLA_MTU, 0});
	return add_request(copy, request);
}

static int take_address(const struct nlmsghdr *message, void *context)
{
	const struct ifaddrmsg *address = mnl_nlmsg_get_payload(message);
	struct copy *copy = context;
	struct rtnetlink_buffer buffer;

	/* The zone makes the same link-local address itself. */
	if (address->ifa_index != copy->interface->index ||
	    (address->ifa_family == AF_INET6 && address->ifa_scope == RT_SCOPE_LINK))
		return MNL_CB_OK;

	struct nlmsghdr *request =
		rtnetlink_begin(&buffer, RTM_NEWADDR, NLM_F_CREATE, address, sizeof(*address));

	copy_attributes(request, message, sizeof(*address),
			(uint16_t[]){IFA_ADDRESS, IFA_LOCAL, IFA_BROADCAST, 0});
	/* Some plug-ins remove the route that an address brings. If it is there, it is copied. */
	mnl_attr_put_u32(request, IFA_FLAGS, IFA_F_NOPREFIXROUTE | IFA_F_NODAD);
	return add_request(copy, request);
}

static int take_route(const struct nlmsghdr *message, void *context)
{
	struct rtmsg route = *(const struct rtmsg *)mnl_nlmsg_get_payload(message);
	const struct nlattr *device = rtnetlink_find(message, sizeof(route), RTA_OIF);
	bool has_gateway = rtnetlink_find(message, sizeof(route), RTA_GATEWAY) ||
			   rtnetlink_find(message, sizeof(route), RTA_VIA);
	struct copy *copy = context;
	struct rtnetlink_buffer buffer;

	if (route.rtm_table == RT_TABLE_LOCAL || has_gateway != copy->wants_gateways)
		return MNL_CB_OK;
	if (route.rtm_table != RT_TABLE_MAIN || route.rtm_type != RTN_UNICAST || !device)
		copy->obstacle = "only plain routes of the main table can be copied";
	if (!device || mnl_attr_get_u32(device) != copy->interface->index)
		return MNL_CB_OK;
	route.rtm_flags &= RTNH_F_ONLINK;

	struct nlmsghdr *request =
		rtnetlink_begin(&buffer, RTM_NEWROUTE, NLM_F_CREATE, &route, sizeof(route));

	copy_attributes(request, message, sizeof(route),
			(uint16_t[]){RTA_DST, RTA_GATEWAY, RTA_VIA, RTA_PREFSRC, RTA_PRIORITY,
				     RTA_METRICS, 0});
	return add_request(copy, request);
}

static int take_neighbour(const struct nlmsghdr *message, void *context)
{
	const struct ndmsg *neighbour = mnl_nlmsg_get_payload(message);
	struct copy *copy = context;
	struct rtnetlink_buffer buffer;

	if ((uint32_t)neighbour->ndm_ifindex != copy->interface->index ||
	    !(neighbour->ndm_state & NUD_PERMANENT))
		return MNL_CB_OK;

	struct nlmsghdr *request = rtnetlink_begin(
		&buffer, RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_REPLACE, neighbour, sizeof(*neighbour));

	copy_attributes(request, message, sizeof(*neighbour), (uint16_t[]){NDA_DST, NDA_LLADDR, 0});
	return add_request(copy, request);
}

static int dump_settings(struct mnl_socket *kernel, struct copy *copy)
{
	if (rtnetlink_dump(kernel, RTM_GETADDR, take_address, copy) ||
	    rtnetlink_dump(kernel, RTM_GETROUTE, take_route, copy))
		return -1;
	copy->wants_gateways = true;
	if (rtnetlink_dump(kernel, RTM_GETROUTE, take_route, copy))
		return -1;
	return rtnetlink_dump(kernel, RTM_GETNEIGH, take_neighbour, copy);
}

static int interface_copy(struct mnl_socket *kernel, struct interface *interface, struct spec *spec,
			  struct error *error)
{
	struct copy copy = {.interface = interface, .spec = spec};

	*interface = (struct interface){0};
	if (rtnetlink_dump(kernel, RTM_GETLINK, take_link, &copy) ||
	    (interface->index && dump_settings(kernel, &copy)))
		return error_from_errno(error, "cannot read it");
	return copy.obstacle ? error_set(error, ENOTSUP, "%s", copy.obstacle) : 0;
}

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
