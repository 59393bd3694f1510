#include "gateway/broker/confine.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/jail.h"
#include "protocol/gateway.h"

/* No Unix socket that could dial: in dom0's network namespace it would reach abstract ones. */
static const struct jail_rule jail_rules[] = {
	{.call = SYS_socket, .mask = UINT32_MAX, .value = AF_INET},
	{.call = SYS_socket, .mask = UINT32_MAX, .value = AF_INET6},
	{.call = SYS_socketpair,
	 .argument = 1,
	 .mask = UINT32_MAX,
	 .value = SOCK_STREAM | SOCK_NONBLOCK},
	{.call = SYS_ioctl, .argument = 1, .mask = UINT32_MAX, .value = FIONREAD},
	{.call = SYS_accept4},
	{.call = SYS_connect},
	{.call = SYS_shutdown},
	{.call = SYS_getsockname},
	{.call = SYS_getsockopt},
	{.call = SYS_setsockopt},
	{.call = SYS_fcntl},
	{.call = SYS_close},
	{.call = SYS_epoll_ctl},
	{.call = SYS_epoll_wait},
	{.call = SYS_recvfrom},
	{.call = SYS_recvmsg},
	{.call = SYS_sendto},
	{.call = SYS_sendmsg},
	{.call = SYS_writev},
	{.call = SYS_splice},
	{.call = SYS_pread64},
	{.call = SYS_pwrite64},
	/* For OpenSSL: its clock where there is no vDSO, and qsort(). */
	{.call = SYS_gettimeofday},
	{.call = SYS_sysinfo},
	/* For hosts and resolv.conf, the only files that there are, and the relay's pipe. */
	{.call = SYS_openat},
	{.call = SYS_newfstatat},
	{.call = SYS_fstat},
	{.call = SYS_lseek},
	{.call = SYS_read},
};

int confine_broker(uid_t uid, struct error *error)
{
	struct jail jail = {.uid = uid,
			    .rules = jail_rules,
			    .rule_count = ARRAY_LENGTH(jail_rules),
			    .keeps_network = true,
			    .etc_folder = GATEWAY_ETC_FOLDER};

	return jail_enter(&jail, error);
}
