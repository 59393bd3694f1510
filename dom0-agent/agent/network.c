#include "agent/network.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "agent/audit.h"
#include "agent/cgroup.h"
#include "agent/egress.h"
#include "agent/grants.h"
#include "agent/helpers.h"
#include "agent/host.h"
#include "agent/ledgers.h"
#include "agent/run.h"
#include "agent/store.h"
#include "agent/thread.h"
#include "agent/tripwire.h"
#include "agent/vigil.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "protocol/vmm.h"

#define SOCKET_NAME "gateway.sock"
#define LINK_BUFFER_BYTES (512 << 10)
#define FIRST_PAUSE_MS 500
#define MAX_DOUBLINGS 5
/* A gateway that lasted this long did not fail to start. */
#define STEADY_MS 10000
#define DRAIN_CHECK_MS 5000

#define scoped_settings __attribute__((cleanup(forget_settings)))

struct retry {
	struct zone *zone;
	uint64_t serial;
	int run_pidfd;
	unsigned int failures;
};

static void begin(struct zone *zone, const struct ports *ports, unsigned int failures);

int network_connect(const struct zone *zone)
{
	struct error ignored;
	scoped_fd int folder = store_open_folder(zone, &ignored);
	struct sockaddr_un address = spawn_socket_address(folder, SOCKET_NAME);
	scoped_fd int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return connect(fd, (struct sockaddr *)&address, sizeof(address)) ? -1 : take_fd(&fd);
}

static void begin_again(struct zone *zone, unsigned int failures)
{
	scoped_ports struct ports ports = {0};
	struct error error;

	if (ports_open(zone->config, &ports, &error))
		warnx("zone %s: %s", zone->name, error.message);
	begin(zone, &ports, failures);
}

/* The pause grows, since a zone that can crash its gateway must not keep the agent busy. */
static void *pause_and_begin(void *argument)
{
	scoped_memory struct retry *retry = argument;
	scoped_zone struct zone *zone = retry->zone;
	scoped_fd int run_pidfd = retry->run_pidfd;

	poll(&(struct pollfd){.fd = run_pidfd, .events = POLLIN}, 1,
	     FIRST_PAUSE_MS << MIN(retry->failures, MAX_DOUBLINGS));
	pthread_mutex_lock(&zone->lock);
	if (run_goes_on(zone, retry->serial)) {
		warnx("zone %s has no gateway; starting another", zone->name);
		begin_again(zone, retry->failures + 1);
	}
	return NULL;
}

/* With no cause, its gateway has ended, which it also does a moment before the VMM. */
static void try_again(struct zone *zone, unsigned int failures, const char *cause)
{
	struct retry *retry = memory_zeroed(sizeof(*retry));
	struct error error;

	if (cause)
		warnx("zone %s has no network, and will be tried again: %s", zone->name, cause);
	*retry = (struct retry){zone_reference(zone), zone->run.serial,
				fcntl(zone->run.pidfd, F_DUPFD_CLOEXEC, 0), failures};
	if (!thread_start(pause_and_begin, retry, &error))
		return;
	warnx("zone %s gets no other gateway: %s", zone->name, error.message);
	zone->references--;
	scope_close(&retry->run_pidfd);
	free(retry);
}

/* The descriptor is a child's pidfd, or a connection to an adopted gateway. */
static void *replace_gateway(void *argument)
{
	scoped_memory struct vigil *vigil = argument;
	scoped_zone struct zone *zone = vigil->zone;
	bool was_steady = clock_monotonic_ms() - vigil->began_ms > STEADY_MS;
	siginfo_t ending;

	waitid(P_PIDFD, (id_t)vigil->fd, &ending, WEXITED);
	close(vigil->fd);
	if (vigil_lock_and_check(vigil))
		try_again(zone, was_steady ? 0 : vigil->failures, NULL);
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
			 unsigned int failures, struct error *error)
{
	scoped_settings struct gateway_settings *settings = memory_zeroed(sizeof(*settings));
	scoped_fd int folder = store_open_folder(zone, error);
	scoped_fd int cgroup = folder < 0 ? -1 : cgroup_open(zone->cgroup, error);
	scoped_fd int file = cgroup < 0 ? -1 : write_settings(zone, ports, settings, error);
	scoped_fd int ledger = file < 0 ? -1 : ledgers_open(zone, error);
	scoped_fd int control = ledger < 0 ? -1 : spawn_listen(folder, SOCKET_NAME, error);
	scoped_fd int spool = control < 0 ? -1 : audit_open_spool(zone, AUDIT_GATEWAY);
	int fds[GATEWAY_FD_FIRST_PUBLISHED + GATEWAY_MAX_PUBLISHED] = {
		-1,
		-1,
		-1,
		[GATEWAY_FD_SETTINGS] = file,
		[GATEWAY_FD_LINK] = link,
		[GATEWAY_FD_CONTROL] = control,
		[GATEWAY_FD_LEDGER] = ledger,
		[GATEWAY_FD_SPOOL] = spool,
	};
	scoped_memory char *path = memory_printf("%s/%s", host.helpers, gateway_program(settings));
	struct spawn spawn = {.path = path,
			      .fds = fds,
			      .fd_count = GATEWAY_FD_FIRST_PUBLISHED + (int)ports->count,
			      .cgroup_fd = cgroup,
			      .listener = GATEWAY_FD_CONTROL,
			      .is_daemon = true};
	int pidfd;

	memcpy(&fds[GATEWAY_FD_FIRST_PUBLISHED], ports->fds, sizeof(ports->fds));
	if (control < 0 || spawn_start(&spawn, &pidfd, error) < 0)
		return -1;
	tripwire_arm(zone);
	return vigil_keep_after(failures, zone, pidfd, replace_gateway, error);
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
	    start_gateway(zone, link, &(struct ports){0}, vigil->failures, &error))
		try_again(zone, vigil->failures, error.message);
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

static void begin(struct zone *zone, const struct ports *ports, unsigned int failures)
{
	struct error error;

	if (!egress_has_gateway(zone->config))
		return;

	scoped_fd int link = lay_link(zone, &error);

	if (link < 0 && error.code == ESRCH)
		return;
	if (link < 0 || (ports->count ? start_gateway(zone, link, ports, failures, &error)
				      : vigil_keep_after(failures, zone, take_fd(&link),
							 start_at_first_frame, &error)))
		try_again(zone, failures, error.message);
}

void network_begin(struct zone *zone, const struct ports *ports)
{
	begin(zone, ports, 0);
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
	uint64_t serial = zone->run.serial;
	struct error error;

	if (watcher < 0) {
		if (egress_has_gateway(zone->config) && helpers_end_gateway(zone, &error))
			warnx("%s", error.message);
		if (run_goes_on(zone, serial))
			begin_again(zone, 0);
		return;
	}
	if (vigil_keep(zone, take_fd(&watcher), replace_gateway, &error) ||
	    send_authority(zone, updater, &error))
		warnx("zone %s: %s", zone->name, error.message);
	tripwire_arm(zone);
}

static bool await_confirmation(struct zone *zone, int gateway)
{
	char confirmation;

	pthread_mutex_unlock(&zone->lock);

	bool is_confirmed =
		helpers_await_answer(gateway) && recv(gateway, &confirmation, 1, 0) == 1;

	pthread_mutex_lock(&zone->lock);
	return is_confirmed;
}

/* A gateway that does not confirm is ended, since the next one starts with what is stored. */
int network_update(struct zone *zone, struct error *error)
{
	if (!zone->run.is_active)
		return 0;

	uint64_t serial = zone->run.serial;
	scoped_fd int gateway = network_connect(zone);
	struct error failure;
	bool is_unsent = gateway >= 0 && send_authority(zone, gateway, &failure);

	if (gateway >= 0 && !is_unsent && await_confirmation(zone, gateway))
		return 0;
	if (zone->run.serial == serial && helpers_end_gateway(zone, error))
		return -1;
	if (is_unsent)
		return error_set(error, EIO, "zone %s lost its connections: %s", zone->name,
				 failure.message);
	return 0;
}

static bool is_answering(const struct zone *zone)
{
	struct gateway_request request = {GATEWAY_PROTOCOL_VERSION, GATEWAY_HANG_UP, 0};
	scoped_fd int gateway = network_connect(zone);

	return send(gateway, &request, sizeof(request), MSG_NOSIGNAL) > 0 &&
	       helpers_await_answer(gateway);
}

/* The gateway judges its peers' progress. One that is stuck goes with the zone's cgroup. */
void network_await_drain(struct zone *zone)
{
	scoped_fd int gateway = network_connect(zone);

	while (gateway >= 0 && poll(&(struct pollfd){.fd = gateway}, 1, DRAIN_CHECK_MS) <= 0)
		if (!is_answering(zone) && poll(&(struct pollfd){.fd = gateway}, 1, 0) <= 0) {
			warnx("the gateway of zone %s does not answer, so its connections are reset",
			      zone->name);
			break;
		}

	uint64_t cut = ledgers_take_cut_count(zone);

	if (cut)
		warnx("zone %s ended, and %" PRIu64 " of its connections had to be reset",
		      zone->name, cut);
}
