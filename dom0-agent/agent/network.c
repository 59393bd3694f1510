#include "agent/network.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "agent/audit.h"
#include "agent/cgroup.h"
#include "agent/egress.h"
#include "agent/grants.h"
#include "agent/host.h"
#include "agent/ledgers.h"
#include "agent/store.h"
#include "agent/tripwire.h"
#include "agent/vigil.h"
#include "lib/memory.h"
#include "lib/scope.h"
#include "lib/spawn.h"
#include "lib/vmm.h"

#define SOCKET_NAME "gateway.sock"
#define LINK_BUFFER_BYTES (512 << 10)
#define RESTART_PAUSE_MS 500
#define ANSWER_TIMEOUT_MS 10000

#define scoped_settings __attribute__((cleanup(forget_settings)))

static void complain(const struct zone *zone, const struct error *error)
{
	warnx("zone %s has no network: %s", zone->name, error->message);
}

int network_connect(const struct zone *zone)
{
	struct error ignored;
	scoped_fd int folder = store_open_folder(zone, &ignored);
	struct sockaddr_un address = spawn_socket_address(folder, SOCKET_NAME);
	scoped_fd int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return connect(fd, (struct sockaddr *)&address, sizeof(address)) ? -1 : take_fd(&fd);
}

static void begin_again(struct zone *zone)
{
	scoped_ports struct ports ports = {0};
	struct error error;

	if (ports_open(zone->config, &ports, &error))
		warnx("zone %s: %s", zone->name, error.message);
	network_begin(zone, &ports);
}

/* The descriptor is a child's pidfd, or a connection to an adopted gateway. */
static void *replace_gateway(void *argument)
{
	scoped_memory struct vigil *vigil = argument;
	scoped_zone struct zone *zone = vigil->zone;
	siginfo_t ending;

	waitid(P_PIDFD, (id_t)vigil->fd, &ending, WEXITED);
	close(vigil->fd);
	if (!vigil_lock_and_check(vigil))
		return NULL;
	/* A zone that can crash its gateway must not keep the agent busy. */
	pthread_mutex_unlock(&zone->lock);
	poll(NULL, 0, RESTART_PAUSE_MS);
	if (vigil_lock_and_check(vigil)) {
		warnx("the gateway of zone %s ended; starting another", zone->name);
		begin_again(zone);
	}
	return NULL;
}

static void forget_grants(struct gateway_grants *grants)
{
	explicit_bzero(grants->each, grants->count * sizeof(*grants->each));
}

static void forget_settings(struct gateway_settings **settings)
{
	forget_grants(&(*settings)->grants);
	free(*settings);
}

static int write_settings(const struct zone *zone, const struct ports *ports,
			  struct gateway_settings *settings, struct error *error)
{
	settings->broker_uid = host.settings.first_uid + ALCOVE_MAX_ZONES + (uid_t)zone->run.slot;
	settings->stack_uid = settings->broker_uid + ALCOVE_MAX_ZONES;
	settings->limits = egress_limits(zone->config);
	settings->site = host.settings.site;
	settings->published_count = ports->count;
	memcpy(settings->published, ports->each, sizeof(ports->each));
	settings->allows_own_keys =
		json_is_true(json_get(zone->config, "policy"), "allow_own_keys");
	if (egress_load(zone, &settings->rules, error) ||
	    grants_load(zone, &settings->grants, &settings->ca, error))
		return -1;
	return spawn_memory_file(settings, sizeof(*settings), error);
}

static int start_gateway(struct zone *zone, int link, const struct ports *ports,
			 struct error *error)
{
	scoped_settings struct gateway_settings *settings = memory_zeroed(sizeof(*settings));
	scoped_fd int folder = store_open_folder(zone, error);
	scoped_fd int cgroup = folder < 0 ? -1 : cgroup_open(zone->cgroup, error);
	scoped_fd int file = cgroup < 0 ? -1 : write_settings(zone, ports, settings, error);
	scoped_fd int ledger = file < 0 ? -1 : ledgers_open(zone, error);
	scoped_fd int control = ledger < 0 ? -1 : spawn_listen(folder, SOCKET_NAME, error);
	scoped_fd int spool = control < 0 ? -1 : audit_open_spool(zone, AUDIT_GATEWAY);
	int fds[GATEWAY_FD_FIRST_PUBLISHED + GATEWAY_MAX_PUBLISHED] = {
		[GATEWAY_FD_SETTINGS] = file,	[GATEWAY_FD_LINK] = link,
		[GATEWAY_FD_CONTROL] = control, [GATEWAY_FD_LEDGER] = ledger,
		[GATEWAY_FD_SPOOL] = spool,
	};
	struct spawn spawn = {host.helpers,
			      gateway_program(settings),
			      cgroup,
			      fds,
			      GATEWAY_FD_FIRST_PUBLISHED + (int)ports->count,
			      GATEWAY_FD_CONTROL};
	int pidfd;

	memcpy(&fds[GATEWAY_FD_FIRST_PUBLISHED], ports->fds, sizeof(ports->fds));
	if (control < 0 || spawn_helper(&spawn, &pidfd, error) < 0)
		return -1;
	tripwire_arm(zone);
	return vigil_keep(zone, pidfd, replace_gateway, error);
}

/* The frame stays where it is, for the gateway to read. */
static void *start_at_first_frame(void *argument)
{
	scoped_memory struct vigil *vigil = argument;
	scoped_zone struct zone *zone = vigil->zone;
	scoped_fd int link = vigil->fd;
	bool is_closed = poll(&(struct pollfd){.fd = link}, 1, 0);
	struct error error;

	if (vigil_lock_and_check(vigil) && !is_closed &&
	    start_gateway(zone, link, &(struct ports){0}, &error))
		complain(zone, &error);
	return NULL;
}

/* Gives the VMM a new link, and returns the gateway's end. */
static int lay_link(const struct zone *zone, struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return error_from_errno(error, "cannot make a socket pair");

	scoped_fd int ours = pair[0], theirs = pair[1];

	for (int i = 0; i < 2; i++)
		setsockopt(pair[i], SOL_SOCKET, SO_SNDBUFFORCE, &(int){LINK_BUFFER_BYTES},
			   sizeof(int));

	scoped_fd int answer =
		vmm_send(folder, &(struct vmm_request){.verb = VMM_NETWORK}, theirs, NULL, error);

	return answer < 0 ? -1 : take_fd(&ours);
}

void network_begin(struct zone *zone, const struct ports *ports)
{
	struct error error;

	if (!egress_has_gateway(zone->config))
		return;

	scoped_fd int link = lay_link(zone, &error);

	if (link < 0 && error.code == ESRCH)
		return;
	if (link < 0 ||
	    (ports->count ? start_gateway(zone, link, ports, &error)
			  : vigil_keep(zone, take_fd(&link), start_at_first_frame, &error)))
		complain(zone, &error);
}

static int send_authority(const struct zone *zone, int gateway, struct error *error)
{
	scoped_memory struct gateway_authority *authority = memory_zeroed(sizeof(*authority));
	bool has_failed = egress_load(zone, &authority->rules, error) ||
			  grants_load(zone, &authority->grants, NULL, error) ||
			  gateway_send_authority(gateway, authority, error);

	forget_grants(&authority->grants);
	return has_failed ? -1 : 0;
}

/* The last agent may have died between storing a change and sending it. */
void network_adopt(struct zone *zone)
{
	scoped_fd int updater = network_connect(zone);
	scoped_fd int watcher = network_connect(zone);
	struct error error;

	if (watcher < 0) {
		begin_again(zone);
		return;
	}
	if (vigil_keep(zone, take_fd(&watcher), replace_gateway, &error) ||
	    send_authority(zone, updater, &error))
		warnx("zone %s: %s", zone->name, error.message);
	tripwire_arm(zone);
}

static void kill_gateway(int connection)
{
	struct ucred peer;

	if (!getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) &&
	    peer.pid > 0) {
		scoped_fd int pidfd = pidfd_open(peer.pid, 0);

		/* While the connection is open, that number is still the gateway's. */
		if (poll(&(struct pollfd){.fd = connection}, 1, 0) == 0)
			pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
	}
}

/* A gateway that does not confirm is killed, since the next one starts with what is stored. */
int network_update(struct zone *zone, struct error *error)
{
	scoped_fd int gateway = network_connect(zone);
	scoped_fd int watcher = network_connect(zone);
	char confirmation;

	if (gateway < 0)
		return 0;

	int result = send_authority(zone, gateway, error);

	pthread_mutex_unlock(&zone->lock);
	if (result ||
	    poll(&(struct pollfd){.fd = gateway, .events = POLLIN}, 1, ANSWER_TIMEOUT_MS) <= 0 ||
	    recv(gateway, &confirmation, 1, 0) != 1)
		kill_gateway(watcher);
	pthread_mutex_lock(&zone->lock);
	return result;
}

void network_await_drain(struct zone *zone)
{
	scoped_fd int gateway = network_connect(zone);

	if (gateway >= 0)
		poll(&(struct pollfd){.fd = gateway}, 1, GATEWAY_DRAIN_MS);
}
