#include "agent/engine/interfaces.h"

#include <alcove/network.h>
#include <errno.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

struct copy {
	const char *zone_id;
	struct interfaces *interfaces;
	struct spec *spec;
	bool wants_gateways; /* such routes come second, since the others lead to their gateways */
	const char *obstacle;
};

static const struct interface *find(const struct copy *copy, uint32_t index)
{
	for (size_t i = 0; i < copy->interfaces->count; i++)
		if (copy->interfaces->each[i].index == index)
			return &copy->interfaces->each[i];
	return NULL;
}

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

static int add_request(const struct copy *copy, const char *name, const struct nlmsghdr *request)
{
	char prefix[IFNAMSIZ + 1];

	(void)snprintf(prefix, sizeof(prefix), "%s ", name);
	spec_add_bytes(copy->spec, ALCOVE_SPEC_NETLINK, prefix, request, request->nlmsg_len);
	return MNL_CB_OK;
}

static const char *link_text(const struct nlmsghdr *message, uint16_t type)
{
	const struct nlattr *found = rtnetlink_find(message, sizeof(struct ifinfomsg), type);

	return found ? mnl_attr_get_str(found) : "";
}

static void keep(struct interfaces *interfaces, const struct interface *interface)
{
	size_t place = strcmp(interface->name, ALCOVE_NET_DEVICE) ? interfaces->count : 0;

	memmove(&interfaces->each[place + 1], &interfaces->each[place],
		(interfaces->count++ - place) * sizeof(*interface));
	interfaces->each[place] = *interface;
}

static int take_link(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	const struct nlattr *mtu = rtnetlink_find(message, sizeof(*link), IFLA_MTU);
	const struct nlattr *mac = rtnetlink_find(message, sizeof(*link), IFLA_ADDRESS);
	struct interface interface = {.index = (uint32_t)link->ifi_index};
	struct copy *copy = context;

	(void)snprintf(interface.name, IFNAMSIZ, "%s", link_text(message, IFLA_IFNAME));
	if (!strcmp(interface.name, INTERFACES_TAP_NAME)) {
		copy->interfaces->tap_index = interface.index;
		if (strcmp(link_text(message, IFLA_IFALIAS), copy->zone_id) != 0)
			copy->obstacle = "the namespace is another zone's";
	} else if (!(link->ifi_flags & IFF_UP) || (link->ifi_flags & IFF_LOOPBACK)) {
		return MNL_CB_OK;
	} else if (link->ifi_type != ARPHRD_ETHER || !mtu || !mac) {
		copy->obstacle = "only Ethernet interfaces can be copied";
	} else if (copy->interfaces->count == INTERFACES_MAX) {
		copy->obstacle = "a zone can have 16 interfaces at most";
	} else {
		interface.mtu = mnl_attr_get_u32(mtu);
		memcpy(interface.mac, mnl_attr_get_payload(mac), ETH_ALEN);
		for (size_t i = 0; i < copy->interfaces->count; i++)
			if (!memcmp(copy->interfaces->each[i].mac, interface.mac, ETH_ALEN))
				copy->obstacle = "two interfaces have the same MAC address";
		keep(copy->interfaces, &interface);
	}
	return MNL_CB_OK;
}

static void add_link(const struct copy *copy, const struct interface *interface)
{
	const struct interface *first = copy->interfaces->each;
	struct ifinfomsg up = {.ifi_flags = IFF_UP, .ifi_change = IFF_UP};
	struct rtnetlink_buffer buffer;
	struct nlmsghdr *request = rtnetlink_begin(
		&buffer, RTM_NEWLINK, interface == first ? 0 : NLM_F_CREATE | NLM_F_EXCL, &up,
		sizeof(up));

	mnl_attr_put(request, IFLA_ADDRESS, ETH_ALEN, interface->mac);
	mnl_attr_put_u32(request, IFLA_MTU, MIN(interface->mtu, first->mtu));
	if (interface != first) {
		mnl_attr_put_strz(request, IFLA_IFNAME, interface->name);

		struct nlattr *information = mnl_attr_nest_start(request, IFLA_LINKINFO);

		mnl_attr_put_strz(request, IFLA_INFO_KIND, "macvlan");
		mnl_attr_nest_end(request, information);
	}
	add_request(copy, interface->name, request);
}

static int take_address(const struct nlmsghdr *message, void *context)
{
	const struct ifaddrmsg *address = mnl_nlmsg_get_payload(message);
	const struct interface *interface = find(context, address->ifa_index);
	struct rtnetlink_buffer buffer;

	/* The zone makes the same link-local address itself. */
	if (!interface || (address->ifa_family == AF_INET6 && address->ifa_scope == RT_SCOPE_LINK))
		return MNL_CB_OK;

	struct ifaddrmsg lasting = {address->ifa_family, address->ifa_prefixlen,
				    .ifa_scope = address->ifa_scope};
	struct nlmsghdr *request =
		rtnetlink_begin(&buffer, RTM_NEWADDR, NLM_F_CREATE, &lasting, sizeof(lasting));

	copy_attributes(request, message, sizeof(*address),
			(uint16_t[]){IFA_ADDRESS, IFA_LOCAL, IFA_BROADCAST, 0});
	/* Some plug-ins remove the route that an address brings. If it is there, it is copied. */
	mnl_attr_put_u32(request, IFA_FLAGS, IFA_F_NOPREFIXROUTE | IFA_F_NODAD);
	return add_request(context, interface->name, request);
}

static bool is_link_local(const struct nlmsghdr *message, const struct rtmsg *route)
{
	const struct nlattr *destination = rtnetlink_find(message, sizeof(*route), RTA_DST);

	return route->rtm_family == AF_INET6 && route->rtm_protocol == RTPROT_KERNEL &&
	       destination && IN6_IS_ADDR_LINKLOCAL(mnl_attr_get_payload(destination));
}

static int take_route(const struct nlmsghdr *message, void *context)
{
	struct rtmsg route = *(const struct rtmsg *)mnl_nlmsg_get_payload(message);
	const struct nlattr *device = rtnetlink_find(message, sizeof(route), RTA_OIF);
	const struct interface *interface = device ? find(context, mnl_attr_get_u32(device)) : NULL;
	bool has_gateway = rtnetlink_find(message, sizeof(route), RTA_GATEWAY) ||
			   rtnetlink_find(message, sizeof(route), RTA_VIA);
	struct copy *copy = context;
	struct rtnetlink_buffer buffer;

	if (route.rtm_table == RT_TABLE_LOCAL || has_gateway != copy->wants_gateways ||
	    is_link_local(message, &route))
		return MNL_CB_OK;
	if (route.rtm_table != RT_TABLE_MAIN || route.rtm_type != RTN_UNICAST || !device)
		copy->obstacle = "only plain routes of the main table can be copied";
	if (!interface)
		return MNL_CB_OK;
	route.rtm_flags &= RTNH_F_ONLINK;

	struct nlmsghdr *request =
		rtnetlink_begin(&buffer, RTM_NEWROUTE, NLM_F_CREATE, &route, sizeof(route));

	copy_attributes(request, message, sizeof(route),
			(uint16_t[]){RTA_DST, RTA_GATEWAY, RTA_VIA, RTA_PREFSRC, RTA_PRIORITY,
				     RTA_METRICS, 0});
	return add_request(copy, interface->name, request);
}

static int take_neighbour(const struct nlmsghdr *message, void *context)
{
	const struct ndmsg *neighbour = mnl_nlmsg_get_payload(message);
	const struct interface *interface = find(context, (uint32_t)neighbour->ndm_ifindex);
	struct rtnetlink_buffer buffer;

	if (!interface || !(neighbour->ndm_state & NUD_PERMANENT))
		return MNL_CB_OK;

	struct nlmsghdr *request = rtnetlink_begin(
		&buffer, RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_REPLACE, neighbour, sizeof(*neighbour));

	copy_attributes(request, message, sizeof(*neighbour), (uint16_t[]){NDA_DST, NDA_LLADDR, 0});
	return add_request(context, interface->name, request);
}

static int describe(struct mnl_socket *kernel, struct copy *copy)
{
	struct interfaces *interfaces = copy->interfaces;
	struct ifinfomsg down = {.ifi_change = IFF_UP};
	struct rtnetlink_buffer buffer;

	if (!interfaces->count) {
		if (interfaces->tap_index)
			add_request(copy, ALCOVE_NET_DEVICE,
				    rtnetlink_begin(&buffer, RTM_NEWLINK, 0, &down, sizeof(down)));
		return 0;
	}
	memcpy(interfaces->each[0].name, ALCOVE_NET_DEVICE, sizeof(ALCOVE_NET_DEVICE));
	for (size_t i = 0; i < interfaces->count; i++)
		add_link(copy, &interfaces->each[i]);
	if (rtnetlink_dump(kernel, RTM_GETADDR, take_address, copy) ||
	    rtnetlink_dump(kernel, RTM_GETROUTE, take_route, copy))
		return -1;
	copy->wants_gateways = true;
	if (rtnetlink_dump(kernel, RTM_GETROUTE, take_route, copy))
		return -1;
	return rtnetlink_dump(kernel, RTM_GETNEIGH, take_neighbour, copy);
}

int interfaces_read(struct mnl_socket *kernel, const char *zone_id, struct interfaces *interfaces,
		    struct spec *spec, struct error *error)
{
	struct copy copy = {.zone_id = zone_id, .interfaces = interfaces, .spec = spec};

	*interfaces = (struct interfaces){0};
	if (rtnetlink_dump(kernel, RTM_GETLINK, take_link, &copy) || describe(kernel, &copy))
		return error_from_errno(error, "cannot read it");
	return copy.obstacle ? error_set(error, ENOTSUP, "%s", copy.obstacle) : 0;
}
