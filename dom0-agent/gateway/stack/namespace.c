#include "gateway/stack/namespace.h"

#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/file.h"
#include "base/jail.h"
#include "base/scope.h"
#include "policy/prefix.h"

#define LOOPBACK_INDEX 1
#define SETTINGS "/proc/sys/net/ipv4/"
#define STREAM (SOCK_STREAM | SOCK_NONBLOCK)

static const struct jail_rule rules[] = {
	{.call = SYS_socket, .mask = UINT32_MAX, .value = AF_INET},
	{.call = SYS_ioctl, .argument = 1, .mask = UINT32_MAX, .value = FIONREAD},
	{.call = SYS_bind},
	{.call = SYS_listen},
	{.call = SYS_accept},
	{.call = SYS_accept4},
	{.call = SYS_connect},
	{.call = SYS_shutdown},
	{.call = SYS_getsockname},
	{.call = SYS_getpeername},
	{.call = SYS_getsockopt},
	{.call = SYS_setsockopt},
	{.call = SYS_fcntl},
	{.call = SYS_close},
	{.call = SYS_poll},
	{.call = SYS_readv},
	{.call = SYS_recvfrom},
	{.call = SYS_recvmsg},
	{.call = SYS_sendto},
	{.call = SYS_sendmsg},
};

static const struct {
	const char *path, *value;
} settings[] = {
	{SETTINGS "ip_unprivileged_port_start", "0"},
	/* Or a zone that connects fast would use up the ports. */
	{SETTINGS "tcp_max_tw_buckets", "0"},
	/* A socket queues little until it is widened, and then twice what a zone's own does. */
	{SETTINGS "tcp_notsent_lowat", "1048576"},
	{SETTINGS "tcp_wmem", "4096 10485760 10485760"},
};

static struct listener {
	int fd;
	uint32_t address;
	uint16_t port;
} listener = {.fd = -1};

static int raise_loopback(void)
{
	scoped_fd int fd = socket(AF_INET, SOCK_DGRAM, 0);
	struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};

	return ioctl(fd, SIOCSIFFLAGS, &request);
}

/* "ip route add local default dev lo table local" */
static int make_all_addresses_local(void)
{
	scoped_fd int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	struct {
		struct nlmsghdr header;
		struct rtmsg route;
		struct rtattr attribute;
		uint32_t device;
	} request = {
		{sizeof(request), RTM_NEWROUTE, NLM_F_REQUEST | NLM_F_CREATE | NLM_F_ACK, 0, 0},
		{.rtm_family = AF_INET,
		 .rtm_table = RT_TABLE_LOCAL,
		 .rtm_scope = RT_SCOPE_HOST,
		 .rtm_type = RTN_LOCAL},
		{RTA_LENGTH(sizeof(uint32_t)), RTA_OIF},
		LOOPBACK_INDEX,
	};
	struct {
		struct nlmsghdr header;
		struct nlmsgerr result;
	} answer;

	if (send(fd, &request, sizeof(request), 0) < 0 || recv(fd, &answer, sizeof(answer), 0) < 0)
		return -1;
	errno = -answer.result.error;
	return errno ? -1 : 0;
}

int namespace_enter(uid_t uid, struct error *error)
{
	struct jail jail = {.uid = uid,
			    .rules = rules,
			    .rule_count = ARRAY_LENGTH(rules),
			    .keeps_network = true};

	if (unshare(CLONE_NEWNET) < 0 || raise_loopback() < 0 || make_all_addresses_local() < 0)
		return error_from_errno(error, "cannot make the stack's network namespace");
	for (size_t i = 0; i < ARRAY_LENGTH(settings); i++)
		if (file_write_text(AT_FDCWD, settings[i].path, settings[i].value, error))
			return -1;
	return jail_enter(&jail, error);
}

void namespace_stop_listening(void)
{
	scope_close(&listener.fd);
	listener.fd = -1;
}

int namespace_listen(uint32_t address, uint16_t port)
{
	if (listener.fd >= 0 && listener.address == address && listener.port == port)
		return listener.fd;
	namespace_stop_listening();

	struct in6_addr where = address_from_ipv4(address);
	union endpoint endpoint = endpoint_make(&where, port);
	scoped_fd int fd = socket(AF_INET, STREAM, 0);

	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
	    bind(fd, &endpoint.any, sizeof(endpoint)) || listen(fd, 1))
		return -1;
	listener = (struct listener){take_fd(&fd), address, port};
	return listener.fd;
}

int namespace_connect(uint32_t source, uint32_t address, uint16_t port)
{
	struct in6_addr from = address_from_ipv4(source), to = address_from_ipv4(address);
	union endpoint own = endpoint_make(&from, 0), peer = endpoint_make(&to, port);
	scoped_fd int fd = socket(AF_INET, STREAM, 0);

	/* The zone may dial this very address and port, which then needs a listener. */
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
	    setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int)) ||
	    bind(fd, &own.any, sizeof(own)) ||
	    (connect(fd, &peer.any, sizeof(peer)) && errno != EINPROGRESS))
		return -1;
	return take_fd(&fd);
}
