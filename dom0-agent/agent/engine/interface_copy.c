#include "agent/engine/interface_copy.h"

#include <errno.h>
#include <net/if.h>
#include <net/if_arp.h>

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

int interface_copy(struct mnl_socket *kernel, struct interface *interface, struct spec *spec,
		   struct error *error)
{
	struct copy copy = {.interface = interface, .spec = spec};

	*interface = (struct interface){0};
	if (rtnetlink_dump(kernel, RTM_GETLINK, take_link, &copy) ||
	    (interface->index && dump_settings(kernel, &copy)))
		return error_from_errno(error, "cannot read it");
	return copy.obstacle ? error_set(error, ENOTSUP, "%s", copy.obstacle) : 0;
}
