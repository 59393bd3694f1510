#include "init/network.h"

#include <alcove/network.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/route.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/system.h"
#include "policy/prefix.h"

#define UPLINK ALCOVE_NET_DEVICE
#define ARP_TRIES "net.ipv4.neigh." UPLINK ".mcast_solicit="
#define ARP_RETRIES "net.ipv4.neigh." UPLINK ".mcast_resolicit="

static struct sockaddr ipv4(uint32_t value)
{
	struct in6_addr address = address_from_ipv4(value);

	return endpoint_make(&address, 0).any;
}

static int configure(unsigned long request, void *argument)
{
	scoped_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	return fd < 0 ? -1 : ioctl(fd, request, argument);
}

static int raise_uplink(struct error *error)
{
	struct rtentry route = {
		.rt_dst = ipv4(INADDR_ANY),
		.rt_genmask = ipv4(INADDR_ANY),
		.rt_gateway = ipv4(ALCOVE_NET_GATEWAY),
		.rt_flags = RTF_UP | RTF_GATEWAY,
	};

	/* It would look for routers. A kernel without IPv6 has no such setting. */
	(void)system_set_sysctl("net.ipv6.conf." UPLINK ".disable_ipv6=1", error);
	/* Linux gives up after three seconds, in which a crowded dom0 may not start a gateway. */
	(void)system_set_sysctl(ARP_TRIES "120", error);
	(void)system_set_sysctl(ARP_RETRIES "120", error);
	if (configure(SIOCSIFADDR,
		      &(struct ifreq){.ifr_name = UPLINK, .ifr_addr = ipv4(ALCOVE_NET_ZONE)}) ||
	    configure(SIOCSIFNETMASK,
		      &(struct ifreq){.ifr_name = UPLINK, .ifr_netmask = ipv4(ALCOVE_NET_MASK)}) ||
	    configure(SIOCSIFFLAGS,
		      &(struct ifreq){.ifr_name = UPLINK, .ifr_flags = IFF_UP | IFF_BROADCAST}) ||
	    configure(SIOCADDRT, &route))
		return error_from_errno(error, "cannot bring up " UPLINK);
	return 0;
}

int network_prepare(struct error *error)
{
	if (configure(SIOCSIFFLAGS,
		      &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK}))
		return error_from_errno(error, "cannot bring up the loopback interface");
	return raise_uplink(error);
}

int network_disconnect(struct error *error)
{
	if (configure(SIOCSIFFLAGS, &(struct ifreq){.ifr_name = UPLINK}))
		return error_from_errno(error, "cannot take down " UPLINK);
	return 0;
}

static void add_number(struct nlmsghdr *request, uint16_t type, uint32_t number)
{
	struct rtattr *attribute = (struct rtattr *)((char *)request + request->nlmsg_len);

	*attribute = (struct rtattr){.rta_len = RTA_LENGTH(sizeof(number)), .rta_type = type};
	memcpy(RTA_DATA(attribute), &number, sizeof(number));
	request->nlmsg_len += attribute->rta_len;
}

/* Links, addresses and neighbours all have the interface in the same place. Routes have none. */
static void name_interface(struct nlmsghdr *request, uint32_t index)
{
	if (request->nlmsg_type == RTM_NEWROUTE || request->nlmsg_type == RTM_DELROUTE)
		add_number(request, RTA_OIF, index);
	else if (request->nlmsg_type == RTM_NEWLINK && (request->nlmsg_flags & NLM_F_CREATE))
		add_number(request, IFLA_LINK, if_nametoindex(UPLINK));
	else
		((struct ifaddrmsg *)NLMSG_DATA(request))->ifa_index = index;
}

static int send_request(int kernel, const char *field, bool undoes, struct error *error)
{
	const char *digits = strchr(field, ' ') + 1;
	scoped_memory char *name = memory_printf("%.*s", (int)(digits - 1 - field), field);
	size_t length = strlen(digits) / 2;
	uint32_t index = if_nametoindex(name);
	scoped_memory struct nlmsghdr *request = memory_zeroed(length + RTA_SPACE(sizeof(index)));
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} answer;

	hex_decode(digits, request, length);
	if (undoes && (!index || (request->nlmsg_type == RTM_NEWLINK && !strcmp(name, UPLINK))))
		return 0;
	if (undoes) {
		/* Each RTM_DEL* follows its RTM_NEW*. */
		request->nlmsg_type++;
		request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
	}
	name_interface(request, index);
	if (send(kernel, request, request->nlmsg_len, 0) < 0 ||
	    recv(kernel, &answer, sizeof(answer), 0) < 0)
		return error_from_errno(error, "cannot configure the network");
	errno = -answer.body.error;
	if (errno && errno != EEXIST)
		return error_from_errno(error,
					"cannot copy the settings of %s (netlink message %u)", name,
					request->nlmsg_type);
	return 0;
}

static int forget_gateway(struct error *error)
{
	(void)system_set_sysctl("net.ipv6.conf." UPLINK ".disable_ipv6=0", error);
	(void)system_set_sysctl(ARP_TRIES "3", error);
	(void)system_set_sysctl(ARP_RETRIES "0", error);
	/* The engine has made sure of the addresses, and a wait would delay the first bind. */
	(void)system_set_sysctl("net.ipv6.conf." UPLINK ".accept_dad=0", error);
	if (configure(SIOCSIFADDR,
		      &(struct ifreq){.ifr_name = UPLINK, .ifr_addr = ipv4(INADDR_ANY)}))
		return error_from_errno(error, "cannot clear the address of " UPLINK);
	return 0;
}

static bool has_request(const struct spec *spec, const char *wanted)
{
	size_t position = 0;

	for (const char *field; (field = spec_next_of(spec, &position, ALCOVE_SPEC_NETLINK));)
		if (!strcmp(field, wanted))
			return true;
	return false;
}

/* What the workload has set up itself stays. An address may have taken its routes along. */
static void undo_stale(int kernel, const struct spec *old, const struct spec *new)
{
	size_t position = 0;
	struct error ignored;

	for (const char *field; (field = spec_next_of(old, &position, ALCOVE_SPEC_NETLINK));)
		if (!has_request(new, field))
			(void)send_request(kernel, field, true, &ignored);
}

int network_take_over(const struct spec *spec, struct error *error)
{
	static struct spec last;
	static bool is_last_in_force;
	scoped_fd int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	scoped_spec struct spec wanted = {0};
	size_t position = 0;

	for (const char *field; (field = spec_next_of(spec, &position, ALCOVE_SPEC_NETLINK));)
		spec_add(&wanted, ALCOVE_SPEC_NETLINK, field);
	if (is_last_in_force && wanted.length == last.length &&
	    !memcmp(wanted.bytes, last.bytes, last.length))
		return 0;
	if (!last.length && forget_gateway(error))
		return -1;
	undo_stale(kernel, &last, &wanted);
	spec_free(&last);
	last = wanted;
	wanted = (struct spec){0};
	is_last_in_force = false;
	position = 0;
	for (const char *field; (field = spec_next_of(&last, &position, ALCOVE_SPEC_NETLINK));)
		if (send_request(kernel, field, false, error) < 0)
			return -1;
	is_last_in_force = true;
	return 0;
}
