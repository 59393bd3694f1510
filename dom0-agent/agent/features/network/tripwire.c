#include "agent/features/network/tripwire.h"

#include <err.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "agent/audit/audit.h"
#include "agent/features/network/ledgers.h"
#include "agent/features/network/network.h"
#include "agent/zone/control.h"
#include "agent/zone/store.h"
#include "base/scope.h"

/* The ledger's count of denials when the wire was last tripped. */
#define FILE_NAME "tripwire.json"
#define FILE_VERSION 1
#define RETRY_MS 500

static cJSON *read_mark(const struct zone *zone, struct error *error)
{
	static const struct field fields[] = {
		{"version", FIELD_INTEGER, .max = FILE_VERSION},
		{"denied", FIELD_INTEGER, .is_required = true, .max = UNITS_MAX},
		{0},
	};

	return store_read_checked(zone, FILE_NAME, FILE_VERSION, fields, error);
}

/* Without its mark the wire counts from now, since old denials may have been answered already. */
static int64_t count_answered(const struct zone *zone)
{
	struct error error;
	scoped_json cJSON *mark = read_mark(zone, &error);
	scoped_memory struct ledger *ledger = ledgers_read(zone);

	if (mark || error.code == ENOENT)
		return MIN(json_integer(mark, "denied", 0), (int64_t)ledger->denied);
	warnx("zone %s: on_denials counts from now: %s", zone->name, error.message);
	return (int64_t)ledger->denied;
}

static int mark_answered(const struct zone *zone, struct error *error)
{
	scoped_json cJSON *old = read_mark(zone, error);
	scoped_memory struct ledger *ledger = ledgers_read(zone);
	scoped_json cJSON *mark = cJSON_CreateObject();

	if (!old && error->code != ENOENT)
		return 0;
	json_set_integer(mark, "denied", (int64_t)ledger->denied);
	return store_write(zone, FILE_NAME, mark, FILE_VERSION, error);
}

static void announce(const struct zone *zone, const char *action)
{
	int64_t count = zone->config->policy.on_denials.count;
	cJSON *details = cJSON_CreateObject();

	warnx("zone %s was denied %" PRId64 " times, and its policy says to %s it", zone->name,
	      count, action);
	json_set_string(details, "action", action);
	json_set_integer(details, "denials", count);
	audit_record(&zone->subject, "denial-limit", details);
}

/* The mark comes last: an agent that dies halfway leaves the wire tripped for the next one. */
static int act(struct zone *zone, struct error *error)
{
	bool is_kill = zone->config->policy.on_denials.action == DENIALS_KILL;
	scoped_memory struct ledger *ledger = ledgers_load(zone, error);

	/* The count that tripped it means nothing, so the zone loses its network and no more. */
	if (!ledger)
		return network_end_gateway(zone, error);
	if ((zone->run.phase == PHASE_PAUSING || zone->run.phase == PHASE_RESUMING) && !is_kill)
		return error_set(error, EBUSY, "it is being paused or resumed");
	if (is_kill) {
		announce(zone, "kill");
		control_note_user_stop(zone);
		control_destroy(zone);
	} else if (zone->status.state != ZONE_PAUSED) {
		announce(zone, "pause");
		if (control_set_paused(zone, true, error))
			return -1;
	}
	return zone->is_removed ? 0 : mark_answered(zone, error);
}

/* A gateway that ends says nothing, and the next one is armed afresh. */
static void hear_gateway(const struct zone_task *task)
{
	struct zone *zone = task->zone;
	struct error error;
	char alarm;

	if (!zone_run_goes_on(zone, task->serial) || recv(task->fd, &alarm, 1, 0) != 1)
		return;
	if (act(zone, &error)) {
		warnx("zone %s: on_denials: %s", zone->name, error.message);
		pthread_mutex_unlock(&zone->lock);
		poll(NULL, 0, RETRY_MS);
		pthread_mutex_lock(&zone->lock);
	}
	if (zone_run_goes_on(zone, task->serial))
		tripwire_arm(zone);
}

void tripwire_arm(struct zone *zone)
{
	int64_t count = zone->config->policy.on_denials.count;
	scoped_fd int gateway = count ? network_connect(zone) : -1;
	struct error error;

	if (gateway >= 0 && (gateway_await(gateway, GATEWAY_AWAIT_DENIALS,
					   (uint64_t)(count_answered(zone) + count), &error) ||
			     zone_defer(zone, &gateway, hear_gateway, 0, &error)))
		warnx("zone %s: on_denials: %s", zone->name, error.message);
}
