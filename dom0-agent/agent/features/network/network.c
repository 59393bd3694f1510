#include "agent/features/network/network.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/audit/audit.h"
#include "agent/features/holding.h"
#include "agent/features/network/budgets.h"
#include "agent/features/network/door.h"
#include "agent/features/network/ledgers.h"
#include "agent/features/network/networks.h"
#include "agent/features/network/pending.h"
#include "agent/features/network/ports.h"
#include "agent/features/network/resolver_files.h"
#include "agent/features/network/rules.h"
#include "agent/features/network/strays.h"
#include "agent/features/network/tripwire.h"
#include "agent/features/secrets/grants.h"
#include "agent/host/cgroup.h"
#include "agent/host/host.h"
#include "agent/host/processes.h"
#include "agent/model/egress.h"
#include "agent/zone/control.h"
#include "agent/zone/store.h"
#include "base/clock.h"
#include "base/fd_passing.h"
#include "base/scope.h"
#include "base/spawn.h"

/* Its standard error. A file, so that it also reaches an agent that has adopted the gateway. */
#define LAST_WORDS_NAME "gateway.err"
#define SOCKET_NAME "gateway.sock"
#define LINK_BUFFER_BYTES (512 << 10)
#define FIRST_PAUSE_MS 500
#define MAX_DOUBLINGS 5
/* A gateway that lasted this long did not fail to start. */
#define STEADY_MS 10000
#define DRAIN_CHECK_MS 5000

#define scoped_settings __attribute__((cleanup(forget_settings)))

static void begin(struct zone *zone, const struct ports *ports, unsigned int failures);
static void try_again(struct zone *zone, unsigned int failures, const char *cause);

int network_connect(const struct zone *zone)
{
	struct error ignored;
	scoped_fd int folder = store_open_folder(zone, &ignored);
	struct sockaddr_un address = spawn_socket_address(folder, SOCKET_NAME);
	scoped_fd int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return connect(fd, (struct sockaddr *)&address, sizeof(address)) ? -1 : take_fd(&fd);
}

int network_end_gateway(struct zone *zone, struct error *error)
{
	if (processes_end(zone->cgroup, "alcove-gateway", &zone->lock, error))
		return error_wrap(error, "cannot end the gateway of zone %s", zone->name);
	return zone_has_run(zone) ? strays_reset(zone, error) : 0;
}

static void begin_again(struct zone *zone, unsigned int failures)
{
	struct ports ports = {0};
	struct error error;

	if (ports_open(zone, &ports, &error))
		warnx("zone %s: %s", zone->name, error.message);
	begin(zone, &ports, failures);
	ports_close(&ports);
}

/* The pause grows, since a zone that can crash its gateway must not keep the agent busy. */
static void pause_and_begin(const struct zone_task *task)
{
	struct zone *zone = task->zone;

	if (!zone_run_goes_on(zone, task->serial))
		return;

	scoped_fd int vmm = fcntl(zone->run.pidfd, F_DUPFD_CLOEXEC, 0);

	pthread_mutex_unlock(&zone->lock);
	poll(&(struct pollfd){.fd = vmm, .events = POLLIN}, 1,
	     FIRST_PAUSE_MS << MIN(task->failures, MAX_DOUBLINGS));
	pthread_mutex_lock(&zone->lock);
	if (zone_run_goes_on(zone, task->serial)) {
		warnx("zone %s has no gateway; starting another", zone->name);
		begin_again(zone, task->failures + 1);
	}
}

/* With no cause, its gateway has ended, which it also does a moment before the VMM. */
static void try_again(struct zone *zone, unsigned int failures, const char *cause)
{
	struct error error;

	if (cause)
		warnx("zone %s has no network, and will be tried again: %s", zone->name, cause);
	if (zone_defer(zone, NULL, pause_and_begin, failures, &error))
		warnx("zone %s gets no other gateway: %s", zone->name, error.message);
}

static void pass_on_last_words(struct zone *zone)
{
	char said[VMM_TEXT_BYTES] = "";
	struct error story;
	scoped_fd int folder = store_open_folder(zone, &story);
	scoped_fd int file =
		folder < 0 ? -1 : openat(folder, LAST_WORDS_NAME, O_RDONLY | O_CLOEXEC);

	if (file < 0 || read(file, said, sizeof(said) - 1) <= 0)
		return;
	error_set(&story, EIO, "its gateway ended: %.*s", (int)strcspn(said, "\n"), said);
	warnx("zone %s: %s", zone->name, story.message);
	(void)snprintf(zone->status.message, sizeof(zone->status.message), "%.*s",
		       VMM_TEXT_BYTES - 1, story.message);
	store_commit_status(zone);
}

/* The descriptor is a child's pidfd, or a connection to an adopted gateway. */
static void replace_gateway(const struct zone_task *task)
{
	bool was_steady = clock_monotonic_ms() - task->began_ms > STEADY_MS;
	siginfo_t ending = {0};
	struct error error;

	waitid(P_PIDFD, (id_t)task->fd, &ending, WEXITED);
	if (!zone_run_goes_on(task->zone, task->serial))
		return;
	pass_on_last_words(task->zone);
	/* One that ends well has ended every connection. */
	if ((ending.si_code != CLD_EXITED || ending.si_status) && strays_reset(task->zone, &error))
		warnx("zone %s: %s", task->zone->name, error.message);
	try_again(task->zone, was_steady ? 0 : task->failures, NULL);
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
	settings->broker_uid = host_uid(HOST_UID_BROKER, zone->run.slot);
	settings->limits = zone->config->policy.limits;
	settings->site = host.settings.site;
	settings->published_count = ports->count;
	memcpy(settings->published, ports->each, sizeof(ports->each));
	settings->has_budget = budgets_are_needed(zone->config);
	settings->allows_own_keys = zone->config->policy.allow_own_keys;
	settings->has_door = zone->door;
	settings->ask_ms = zone->config->ask_ms;
	if (rules_load(zone, &settings->rules, error) ||
	    rules_load_refusals(zone, &settings->refusals, error) ||
	    grants_load(zone, &settings->grants, &settings->ca, error))
		return -1;
	return spawn_memory_file(settings, sizeof(*settings), error);
}

static int write_roster(const struct zone *zone, struct error *error)
{
	scoped_memory struct roster *roster = networks_make_roster(zone->id);

	return spawn_memory_file(roster, roster_bytes(roster->peer_count), error);
}

static int start_gateway(struct zone *zone, int link, const struct ports *ports,
			 unsigned int failures, struct error *error)
{
	if (door_open(zone, error))
		return -1;

	struct door door = zone->door ? *zone->door : (struct door){-1, -1};
	scoped_settings struct gateway_settings *settings = memory_zeroed(sizeof(*settings));
	scoped_fd int roster = zone->door ? write_roster(zone, error) : -1;
	scoped_fd int folder = zone->door && roster < 0 ? -1 : store_open_folder(zone, error);
	scoped_fd int cgroup = folder < 0 ? -1 : cgroup_open(zone->cgroup, error);
	scoped_fd int file = cgroup < 0 ? -1 : write_settings(zone, ports, settings, error);
	scoped_fd int ledger = file < 0 ? -1 : ledgers_open(zone, error);
	scoped_fd int budget = ledger >= 0 && settings->has_budget ? budgets_open(zone, error) : -1;
	scoped_fd int control = ledger < 0 || (settings->has_budget && budget < 0)
					? -1
					: spawn_listen(folder, SOCKET_NAME, error);
	scoped_fd int spool = control < 0 ? -1 : audit_open_spool(&zone->subject, AUDIT_GATEWAY);
	scoped_fd int last_words = control < 0
					   ? -1
					   : openat(folder, LAST_WORDS_NAME,
						    O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	int fds[GATEWAY_FD_FIRST_PUBLISHED + GATEWAY_MAX_PUBLISHED] = {
		-1,
		-1,
		[STDERR_FILENO] = last_words,
		[GATEWAY_FD_SETTINGS] = file,
		[GATEWAY_FD_LINK] = link,
		[GATEWAY_FD_CONTROL] = control,
		[GATEWAY_FD_LEDGER] = ledger,
		[GATEWAY_FD_SPOOL] = spool,
		[GATEWAY_FD_BUDGET] = budget,
		[GATEWAY_FD_ROSTER] = roster,
		[GATEWAY_FD_DOOR_LISTENER] = door.listener,
		[GATEWAY_FD_DOOR_DATAGRAMS] = door.datagrams,
	};
	scoped_memory char *path = memory_printf("%s/%s", host.helpers, gateway_program(settings));
	struct spawn spawn = {.path = path,
			      .fds = fds,
			      .fd_count = GATEWAY_FD_FIRST_PUBLISHED + (int)ports->count,
			      .cgroup_fd = cgroup,
			      .listener = GATEWAY_FD_CONTROL,
			      .is_daemon = true};
	scoped_fd int pidfd = -1;

	resolver_files_refresh();
	memcpy(&fds[GATEWAY_FD_FIRST_PUBLISHED], ports->fds, sizeof(ports->fds));
	if (control < 0 || spawn_start(&spawn, &pidfd, error) < 0)
		return -1;
	tripwire_arm(zone);
	pending_watch(zone);
	return zone_defer(zone, &pidfd, replace_gateway, failures, error);
}

/* The message stays where it is, for the gateway to read. */
static void start_at_first_message(const struct zone_task *task)
{
	bool is_closed = poll(&(struct pollfd){.fd = task->fd}, 1, 0);
	struct error error;

	if (!zone_run_goes_on(task->zone, task->serial) || task->zone->run.unused_link != task->fd)
		return;
	task->zone->run.unused_link = 0;
	if (!is_closed &&
	    start_gateway(task->zone, task->fd, &(struct ports){0}, task->failures, &error))
		try_again(task->zone, task->failures, error.message);
}

static int await_first_message(struct zone *zone, int *link, unsigned int failures,
			       struct error *error)
{
	int number = *link;

	if (zone_defer(zone, link, start_at_first_message, failures, error))
		return -1;
	zone->run.unused_link = number;
	return 0;
}

/* Gives the VMM a new link, and returns the gateway's end. */
static int lay_link(const struct zone *zone, struct error *error)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return error_from_errno(error, "cannot make a socket pair");

	scoped_fd int ours = pair[0], theirs = pair[1];

	for (int i = 0; i < 2; i++)
		setsockopt(pair[i], SOL_SOCKET, SO_SNDBUFFORCE, &(int){LINK_BUFFER_BYTES},
			   sizeof(int));

	struct vmm_request request = {.verb = VMM_WIRE};
	scoped_fd int answer = control_send(zone, &request, theirs, NULL, error);

	return answer < 0 ? -1 : take_fd(&ours);
}

static void begin(struct zone *zone, const struct ports *ports, unsigned int failures)
{
	struct error error;

	if (!config_has_gateway(zone->config))
		return;

	scoped_fd int link = lay_link(zone, &error);

	if (link < 0 && error.code == ESRCH)
		return;

	bool can_be_called = ports->count || networks_door_of(zone->id);

	if (link < 0 || (can_be_called ? start_gateway(zone, link, ports, failures, &error)
				       : await_first_message(zone, &link, failures, &error)))
		try_again(zone, failures, error.message);
}

static int bind_ports(struct launch *launch, struct error *error)
{
	struct ports *ports = launch->own;
	int result = ports_open(launch->zone, ports, error);

	for (uint32_t i = 0; i < ports->count; i++)
		launch_keep(launch, ports->fds[i]);
	return result ?: door_open(launch->zone, error);
}

static void begin_first(struct launch *launch)
{
	begin(launch->zone, launch->own, 0);
}

static int send_authority(const struct zone *zone, int gateway, struct error *error)
{
	scoped_memory struct gateway_authority *authority = memory_zeroed(sizeof(*authority));
	bool has_failed = rules_load(zone, &authority->rules, error) ||
			  rules_load_refusals(zone, &authority->refusals, error) ||
			  grants_load(zone, &authority->grants, NULL, error) ||
			  gateway_send_authority(gateway, authority, error);

	forget_grants(&authority->grants);
	return has_failed ? -1 : 0;
}

static int send_roster(const struct zone *zone, int gateway, struct error *error)
{
	struct gateway_request request = {GATEWAY_PROTOCOL_VERSION, GATEWAY_REPLACE_ROSTER, 0};
	struct door door = zone->door ? *zone->door : (struct door){-1, -1};
	scoped_fd int file = write_roster(zone, error);
	int fds[] = {file, door.listener, door.datagrams};

	if (file < 0)
		return -1;
	if (fd_passing_send(gateway, &request, sizeof(request), fds,
			    zone->door ? ARRAY_LENGTH(fds) : 1) < 0)
		return error_from_errno(error, "cannot reach the zone's gateway");
	return 0;
}

/* The last agent may have died between storing a change and sending it. */
static void adopt(struct zone *zone, const struct labelled_zone *seen)
{
	scoped_fd int updater = network_connect(zone);
	scoped_fd int teller = network_connect(zone);
	scoped_fd int watcher = network_connect(zone);
	uint64_t serial = zone->run.serial;
	struct error error;

	(void)seen;
	if (watcher < 0) {
		if (config_has_gateway(zone->config) && network_end_gateway(zone, &error))
			warnx("%s", error.message);
		if (zone_run_goes_on(zone, serial))
			begin_again(zone, 0);
		return;
	}
	if (zone_defer(zone, &watcher, replace_gateway, 0, &error) ||
	    send_roster(zone, teller, &error) || send_authority(zone, updater, &error))
		warnx("zone %s: %s", zone->name, error.message);
	tripwire_arm(zone);
	pending_watch(zone);
}

static bool await_confirmation(struct zone *zone, int gateway)
{
	char confirmation;

	pthread_mutex_unlock(&zone->lock);

	bool is_confirmed =
		processes_await_answer(gateway) && recv(gateway, &confirmation, 1, 0) == 1;

	pthread_mutex_lock(&zone->lock);
	return is_confirmed;
}

/* A gateway that does not confirm is ended, since the next one starts with what is stored. */
static int update(struct zone *zone,
		  int (*send_change)(const struct zone *zone, int gateway, struct error *error),
		  struct error *error)
{
	if (!zone_has_run(zone))
		return 0;

	uint64_t serial = zone->run.serial;
	scoped_fd int gateway = network_connect(zone);
	struct error failure;
	bool is_unsent = gateway >= 0 && send_change(zone, gateway, &failure);

	if (gateway >= 0 && !is_unsent && await_confirmation(zone, gateway))
		return 0;
	if (zone->run.serial == serial && network_end_gateway(zone, error))
		return -1;
	if (is_unsent)
		return error_set(error, EIO, "zone %s lost its connections: %s", zone->name,
				 failure.message);
	return 0;
}

int network_update(struct zone *zone, struct error *error)
{
	return update(zone, send_authority, error);
}

int network_update_roster(struct zone *zone, struct error *error)
{
	if (!zone_has_run(zone) || zone->run.is_for_copy)
		return 0;
	if (!zone->run.unused_link)
		return update(zone, send_roster, error);
	/* A zone that has never used its network may now be called. */
	if (networks_door_of(zone->id)) {
		zone->run.unused_link = 0;
		begin_again(zone, 0);
	}
	return 0;
}

static bool is_answering(const struct zone *zone)
{
	struct gateway_request request = {GATEWAY_PROTOCOL_VERSION, GATEWAY_HANG_UP, 0};
	scoped_fd int gateway = network_connect(zone);

	return send(gateway, &request, sizeof(request), MSG_NOSIGNAL) > 0 &&
	       processes_await_answer(gateway);
}

/* The gateway judges its peers' progress. One that is stuck goes with the zone's cgroup. */
static void await_delivery(struct zone *zone)
{
	pthread_mutex_lock(&zone->lock);

	/* One that is parked has nothing to deliver, and must accept no caller on its way out. */
	scoped_fd int gateway = zone->parked ? -1 : network_connect(zone);

	pthread_mutex_unlock(&zone->lock);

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

/* Those who call a zone that is to wake for them go on waiting. */
static void release(struct zone *zone)
{
	if (zone->door && !(zone->config->idle_suspend_ms && store_is_suspended(zone)))
		door_close(zone);
}

const struct holding gateway_holding = {
	.needs_config = true,
	.own_bytes = sizeof(struct ports),
	.acquire = bind_ports,
	.begin = begin_first,
	.adopt = adopt,
	.drain = await_delivery,
	.release = release,
};
