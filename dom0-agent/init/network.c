#include "init/network.h"

#include <alcove/network.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include "init/system.h"
#include "lib/prefix.h"
#include "lib/scope.h"

#define UPLINK "eth0"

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
