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

#define UPLINK "eth0"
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

/* Links, addresses and neighbours all have the interface in the same place. Routes have none. */
static void name_interface(struct nlmsghdr *request, uint32_t index)
{
	struct rtattr *attribute = (struct rtattr *)((char *)request + request->nlmsg_len);

	if (request->nlmsg_type != RTM_NEWROUTE) {
		((struct ifaddrmsg *)NLMSG_DATA(request))->ifa_index = index;
		return;
	}
	*attribute = (struct rtattr){.rta_len = RTA_LENGTH(sizeof(index)), .rta_type = RTA_OIF};
	memcpy(RTA_DATA(attribute), &index, sizeof(index));
	request->nlmsg_len += attribute->rta_len;
}

static int send_request(int kernel, const char *digits, uint32_t index, struct error *error)
{
	size_t length = strlen(digits) / 2;
	scoped_memory struct nlmsghdr *request = memory_zeroed(length + RTA_SPACE(sizeof(index)));
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} answer;

	hex_decode(digits, request, length);
	name_interface(request, index);
	if (send(kernel, request, request->nlmsg_len, 0) < 0 ||
	    recv(kernel, &answer, sizeof(answer), 0) < 0)
		return error_from_errno(error, "cannot configure the network");
	errno = -answer.body.error;
	if (errno && errno != EEXIST)
		return error_from_errno(error, "cannot copy the network (netlink message %u)",
					request->nlmsg_type);
	return 0;
}

int network_take_over(const struct spec *spec, struct error *error)
{
	scoped_fd int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	uint32_t index = if_nametoindex(UPLINK);
	size_t position = 0;

	(void)system_set_sysctl("net.ipv6.conf." UPLINK ".disable_ipv6=0", error);
	(void)system_set_sysctl(ARP_TRIES "3", error);
	(void)system_set_sysctl(ARP_RETRIES "0", error);
	/* The engine has made sure of the addresses, and a wait would delay the first bind. */
	(void)system_set_sysctl("net.ipv6.conf." UPLINK ".accept_dad=0", error);
	if (configure(SIOCSIFADDR,
		      &(struct ifreq){.ifr_name = UPLINK, .ifr_addr = ipv4(INADDR_ANY)}))
		return error_from_errno(error, "cannot clear the address of " UPLINK);
	for (const char *digits; (digits = spec_next_of(spec, &position, ALCOVE_SPEC_NETLINK));)
		if (send_request(kernel, digits, index, error) < 0)
			return -1;
	return 0;
}
