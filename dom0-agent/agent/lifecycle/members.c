#include "agent/lifecycle/members.h"

#include <err.h>

#include "agent/features/identity/identity.h"
#include "agent/features/network/door.h"
#include "agent/features/network/network.h"
#include "agent/host/threads.h"
#include "agent/zone/zones.h"

/* With no lock. One that is not listed yet gets its roster when it starts. */
static int tell(const cJSON *concerned, struct error *error)
{
	struct error failure;
	int result = 0;

	for (const cJSON *id = concerned->child; id; id = id->next) {
		scoped_zone struct zone *zone = zones_acquire(id->string, &failure);

		if (zone && network_update_roster(zone, &failure) && !result)
			result = error_set(error, EIO, "it is changed, but %s", failure.message);
	}
	return result;
}

static int tell_unlocked(struct zone *zone, const cJSON *concerned, struct error *error)
{
	if (!concerned->child)
		return 0;
	pthread_mutex_unlock(&zone->lock);

	int result = tell(concerned, error);

	pthread_mutex_lock(&zone->lock);
	return result;
}

static void *tell_later(void *argument)
{
	scoped_json cJSON *concerned = argument;
	struct error error;

	if (tell(concerned, &error))
		warnx("a private network: %s", error.message);
	return NULL;
}

void members_forget(struct zone *zone)
{
	cJSON *concerned = cJSON_CreateObject();
	struct error error;

	door_close(zone);
	networks_leave_all(zone->id, concerned);
	if (!concerned->child) {
		cJSON_Delete(concerned);
	} else if (thread_start(tell_later, concerned, &error)) {
		warnx("the peers of zone %s still know its name: %s", zone->name, error.message);
		cJSON_Delete(concerned);
	}
}

/* A copy has its parent's host name, and must not get its parent's callers. */
static const char *hostname_of(const struct zone *zone)
{
	return zone->lineage.parent[0] || !*zone->config->hostname ? NULL : zone->config->hostname;
}

int members_enrol(struct zone *zone, struct error *error)
{
	const struct zone_config *config = zone->config;
	struct joining joining = {
		.aliases = {config->network_aliases.each, config->network_aliases.count},
		.hostname = hostname_of(zone)};
	scoped_json cJSON *concerned = cJSON_CreateObject();

	for_each(name, config->networks) {
		joining.network = *name;
		if (networks_join(&zone->subject, &joining, concerned, error)) {
			members_forget(zone);
			return -1;
		}
	}
	if (tell_unlocked(zone, concerned, error))
		warnx("zone %s has joined its networks: %s", zone->name, error->message);
	return 0;
}

static int enforce(struct zone *zone, cJSON *concerned, struct error *error)
{
	json_set_bool(concerned, zone->id, true);
	/* Its token carries the digest of its policy, which names its networks. */
	identity_refresh(zone);
	return tell_unlocked(zone, concerned, error);
}

int members_connect(struct zone *zone, struct joining joining, struct error *error)
{
	scoped_json cJSON *concerned = cJSON_CreateObject();
	bool needs_door =
		zone_has_run(zone) && !zone->run.is_for_copy && !networks_door_of(zone->id);
	struct error ignored;

	if (zone->is_removed)
		return error_set(error, ESRCH, "zone %s was removed", zone->name);
	if (zone_require_config(zone, CONFIG_WHOLE, error))
		return -1;
	if (!config_has_gateway(zone->config))
		return error_set(error, EBUSY,
				 "zone %s has no gateway, so it cannot be in a private network",
				 zone->name);
	joining.hostname = hostname_of(zone);
	if (networks_join(&zone->subject, &joining, concerned, error))
		return -1;
	if (needs_door && door_open(zone, error)) {
		networks_leave(&zone->subject, joining.network, concerned, &ignored);
		return -1;
	}
	return enforce(zone, concerned, error);
}

int members_disconnect(struct zone *zone, const char *network, struct error *error)
{
	scoped_json cJSON *concerned = cJSON_CreateObject();

	if (networks_leave(&zone->subject, network, concerned, error))
		return -1;
	if (!networks_door_of(zone->id))
		door_close(zone);
	return enforce(zone, concerned, error);
}
