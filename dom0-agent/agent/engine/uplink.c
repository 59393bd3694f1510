#include "agent/engine/uplink.h"

#include <alcove/network.h>
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "agent/engine/tap.h"
#include "agent/host/cgroup.h"
#include "agent/host/host.h"
#include "agent/zone/control.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "protocol/resolver.h"

/* What a call has made, or -1 for what was there already or is not needed. */
struct novelties {
	int tap;
	int claim; /* see claim_resolver() */
	bool has_resolver;
};

static bool has_dockers_resolver(void)
{
	struct error ignored;
	scoped_memory char *sockets =
		file_read_text(AT_FDCWD, "/proc/thread-self/net/udp", MIB, &ignored);
	scoped_memory char *local = memory_printf(": %08X:", htonl(ALCOVE_NET_RESOLVER));

	return sockets && strstr(sockets, local);
}

/*
 * A relay's name keeps it from getting a twin, and lets alcove-oci see it die. Docker asks name
 * servers from the zone's own address, and only its ports tell their answers apart.
 */
static int claim_resolver(int *claim, struct error *error)
{
	struct sockaddr_un name = {AF_UNIX, RESOLVER_CLAIM_NAME};
	scoped_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	scoped_memory char *ports =
		memory_printf("%d %d", ALCOVE_NET_RESOLVER_FIRST_PORT, UINT16_MAX);

	if (fd < 0 || bind(fd, (struct sockaddr *)&name, sizeof(name)) || listen(fd, 1))
		return errno == EADDRINUSE ? 0 : error_from_errno(error, "cannot make a socket");
	*claim = take_fd(&fd);
	return file_write_text(AT_FDCWD, "/proc/sys/net/ipv4/ip_local_port_range", ports, error);
}

static int join(struct mnl_socket *kernel, const char *zone_id, struct novelties *new,
		struct spec *spec, struct error *error)
{
	struct interfaces interfaces;

	if (interfaces_read(kernel, zone_id, &interfaces, spec, error))
		return -1;
	if (!interfaces.count)
		return 0;
	new->has_resolver = has_dockers_resolver();
	if ((!interfaces.tap_index &&
	     (new->tap = tap_open(kernel, zone_id, &interfaces, error)) < 0) ||
	    (new->has_resolver &&claim_resolver(&new->claim, error)))
		return -1;
	return tap_join(kernel, &interfaces, new->has_resolver, error);
}

static bool is_same_file(int one, int other)
{
	struct stat first, second;

	return !fstat(one, &first) && !fstat(other, &second) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

static int join_within(int network_namespace, const char *zone_id, struct novelties *new,
		       struct spec *spec, struct error *error)
{
	scoped_fd int own = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);

	/* The zone would get all of dom0's frames, and dom0 none. */
	if (is_same_file(own, network_namespace))
		return error_set(error, ENOTSUP, "a zone cannot take over the host's network");
	if (own < 0 || setns(network_namespace, CLONE_NEWNET))
		return error_from_errno(error, "cannot enter its namespace");

	struct mnl_socket *kernel = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	int result = kernel ? join(kernel, zone_id, new, spec, error)
			    : error_from_errno(error, "cannot open a netlink socket");

	if (kernel)
		mnl_socket_close(kernel);
	/* Whatever this thread started from here on would be in the wrong network. */
	if (setns(own, CLONE_NEWNET))
		abort();
	return result;
}

/* Without a wait, in which a later call could overtake this one. */
static int give_to_vmm(const struct zone *zone, enum vmm_verb verb, int fd, struct error *error)
{
	scoped_fd int answer =
		control_send(zone, &(struct vmm_request){.verb = verb}, fd, NULL, error);

	return answer < 0 ? -1 : 0;
}

static void reap_relay(const struct zone_task *task)
{
	siginfo_t ending = {0};

	waitid(P_PIDFD, (id_t)task->fd, &ending, WEXITED);
	if (ending.si_status && zone_run_goes_on(task->zone, task->serial))
		warnx("zone %s has lost its relay to Docker's resolver", task->zone->name);
}

static int start_relay(struct zone *zone, int network_namespace, int claim, struct error *error)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return error_from_errno(error, "cannot make a socket pair");

	scoped_fd int relays = pair[0], vmms = pair[1], pidfd = -1;
	scoped_fd int cgroup = cgroup_open(zone->cgroup, error);
	scoped_memory char *path = memory_printf("%s/" RESOLVER_PROGRAM, host.helpers);
	scoped_memory char *uid = memory_printf("%u", host_uid(HOST_UID_RESOLVER, zone->run.slot));
	int fds[] = {-1,
		     -1,
		     -1,
		     [RESOLVER_FD_LINK] = relays,
		     [RESOLVER_FD_NAMESPACE] = network_namespace,
		     [RESOLVER_FD_CLAIM] = claim};
	struct spawn spawn = {.path = path,
			      .arguments = (char *[]){RESOLVER_PROGRAM, uid, NULL},
			      .fds = fds,
			      .fd_count = ARRAY_LENGTH(fds),
			      .cgroup_fd = cgroup,
			      .is_daemon = true};

	if (cgroup < 0 || spawn_start(&spawn, &pidfd, error) < 0 ||
	    zone_defer(zone, &pidfd, reap_relay, 0, error))
		return -1;
	return give_to_vmm(zone, VMM_RESOLVER, vmms, error);
}

int uplink_follow(struct zone *zone, int network_namespace, struct spec *spec, struct error *error)
{
	struct novelties new = {.tap = -1, .claim = -1};
	bool has_failed =
		join_within(network_namespace, zone->id, &new, spec, error) ||
		(new.tap >= 0 && give_to_vmm(zone, VMM_NETWORK, new.tap, error)) ||
		(new.claim >= 0 && start_relay(zone, network_namespace, new.claim, error));

	scope_close(&new.tap);
	scope_close(&new.claim);
	if (new.has_resolver)
		spec_add(spec, ALCOVE_SPEC_RESOLVER, "");
	return has_failed ? error_wrap(error, "the container's network") : 0;
}
