#include "agent/tripwire.h"

#include <err.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "agent/audit.h"
#include "agent/authority_file.h"
#include "agent/control.h"
#include "agent/helpers.h"
#include "agent/ledgers.h"
#include "agent/network.h"
#include "agent/store.h"
#include "agent/vigil.h"
#include "base/scope.h"
#include "base/units.h"

/* The ledger's count of denials when the wire was last tripped. */
#define FILE_NAME "tripwire.json"
#define FILE_VERSION 1
#define RETRY_MS 500

static const char *const actions[] = {"pause", "kill", NULL};

const struct field tripwire_policy_fields[] = {
	{"count", FIELD_INTEGER, .is_required = true, .min = 1, .max = UNITS_MAX},
	{"action", FIELD_STRING, .is_required = true, .choices = actions},
	{0},
};

static const cJSON *policy_of(const struct zone *zone)
{
	return json_get(json_get(zone->config, "policy"), "on_denials");
}

static cJSON *read_mark(const struct zone *zone, struct error *error)
{
	static const struct field fields[] = {
		{"version", FIELD_INTEGER, .max = FILE_VERSION},
		{"denied", FIELD_INTEGER, .is_required = true, .max = UNITS_MAX},
		{0},
	};

	return authority_file_read(zone, FILE_NAME, FILE_VERSION, fields, error);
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
	int64_t count = json_integer(policy_of(zone), "count", 0);
	cJSON *details = cJSON_CreateObject();

	warnx("zone %s was denied %" PRId64 " times, and its policy says to %s it", zone->name,
	      count, action);
	json_set_string(details, "action", action);
	json_set_integer(details, "denials", count);
	audit_record(zone, "denial-limit", details);
}

/* The mark comes last: an agent that dies halfway leaves the wire tripped for the next one. */
static int act(struct zone *zone, struct error *error)
{
	const char *action = json_string(policy_of(zone), "action", "");
	bool is_kill = !strcmp(action, "kill");
	scoped_memory struct ledger *ledger = ledgers_load(zone, error);

	/* The count that tripped it means nothing, so the zone loses its network and no more. */
	if (!ledger)
		return helpers_end_gateway(zone, error);
	if (zone->is_switching && !is_kill)
		return error_set(error, EBUSY, "it is being paused or resumed");
	if (is_kill) {
		announce(zone, action);
		control_note_user_stop(zone);
		if (control_destroy(zone, error))
			return -1;
	} else if (zone->status.state != ZONE_PAUSED) {
		announce(zone, action);
		if (control_set_paused(zone, true, error))
			return -1;
	}
	return zone->is_removed ? 0 : mark_answered(zone, error);
}

/* A gateway that ends says nothing, and the next one is armed afresh. */
static void *hear_gateway(void *argument)
{
	scoped_memory struct vigil *vigil = argument;
	scoped_zone struct zone *zone = vigil->zone;
	scoped_fd int gateway = vigil->fd;
	struct error error;
	char alarm;

	if (!vigil_lock_and_check(vigil) || recv(gateway, &alarm, 1, 0) != 1)
		return NULL;

	bool has_failed = act(zone, &error);

	pthread_mutex_unlock(&zone->lock);
	if (has_failed) {
		warnx("zone %s: on_denials: %s", zone->name, error.message);
		poll(NULL, 0, RETRY_MS);
	}
	if (vigil_lock_and_check(vigil))
		tripwire_arm(zone);
	return NULL;
}

void tripwire_arm(struct zone *zone)
{
	int64_t count = json_integer(policy_of(zone), "count", 0);
	scoped_fd int gateway = count ? network_connect(zone) : -1;
	struct error error;

	if (gateway >= 0 &&
	    (gateway_await_denials(gateway, (uint64_t)(count_answered(zone) + count), &error) ||
	     vigil_keep(zone, take_fd(&gateway), hear_gateway, &error)))
		warnx("zone %s: on_denials: %s", zone->name, error.message);
}
