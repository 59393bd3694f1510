#include "agent/zone.h"

#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "agent/identity.h"
#include "agent/workload.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"

struct zone_waiter {
	int event_fd;
	bool is_woken;
	struct zone_status ending;
	struct zone_waiter *next;
};

struct zone *zone_new(const char *id, cJSON *config, cJSON *image)
{
	struct zone *zone = memory_zeroed(sizeof(*zone));

	(void)snprintf(zone->id, sizeof(zone->id), "%s", id);
	zone->name = json_string(config, "name", "");
	zone->cgroup = json_string(config_engine(config), "cgroup", zone->id);
	zone->config = config;
	zone->image = image;
	zone->references = 1;
	pthread_mutex_init(&zone->lock, NULL);
	pthread_mutex_lock(&zone->lock);
	return zone;
}

struct zone *zone_reference(struct zone *zone)
{
	zone->references++;
	return zone;
}

void zone_unreference(struct zone *zone)
{
	if (--zone->references)
		return;
	pthread_mutex_destroy(&zone->lock);
	cJSON_Delete(zone->config);
	cJSON_Delete(zone->image);
	free(zone->damage);
	free(zone);
}

void zone_release(struct zone **zone)
{
	if (!*zone)
		return;
	pthread_mutex_unlock(&(*zone)->lock);
	zone_unreference(*zone);
}

int zone_require_config(const struct zone *zone, enum config_state worst, struct error *error)
{
	if (zone->config_state <= worst)
		return 0;
	return error_set(
		error, EBUSY,
		"zone %s is damaged (%s); mend that and restart the agent, or use 'alcove rm -f %s'",
		zone->name, zone->damage, zone->name);
}

static void forget_waiter(struct zone *zone, const struct zone_waiter *waiter)
{
	struct zone_waiter **link = &zone->waiters;

	while (*link != waiter)
		link = &(*link)->next;
	*link = waiter->next;
}

int zone_await_end(struct zone *zone, int client_fd, int timeout_ms, struct zone_status *ending,
		   struct error *error)
{
	scoped_fd int event_fd = eventfd(0, EFD_CLOEXEC);
	struct zone_waiter waiter = {event_fd, !zone->run.is_active, zone->status, zone->waiters};
	struct pollfd wanted[] = {{.fd = event_fd, .events = POLLIN}, {.fd = client_fd}};

	if (event_fd < 0)
		return error_from_errno(error, "cannot wait for the zone");
	if (!waiter.is_woken) {
		zone->waiters = &waiter;
		pthread_mutex_unlock(&zone->lock);
		(void)TEMP_FAILURE_RETRY(poll(wanted, 2, timeout_ms));
		pthread_mutex_lock(&zone->lock);
		forget_waiter(zone, &waiter);
	}
	if (!waiter.is_woken && wanted[1].revents)
		return error_set(error, EPIPE, "the client has left");
	if (!waiter.is_woken)
		return error_set(error, ETIMEDOUT, "zone %s has not ended in time", zone->name);
	if (ending)
		*ending = waiter.ending;
	return 0;
}

void zone_wake_waiters(struct zone *zone)
{
	for (struct zone_waiter *waiter = zone->waiters; waiter; waiter = waiter->next) {
		if (waiter->is_woken)
			continue;
		waiter->is_woken = true;
		waiter->ending = zone->status;
		eventfd_write(waiter->event_fd, 1);
	}
}

/* The image's labels, and over them the zone's own. */
static cJSON *merge_labels(const struct zone *zone)
{
	const cJSON *sources[] = {json_first(json_get(zone->image, "config"), "Labels"),
				  json_first(zone->config, "labels")};
	cJSON *labels = cJSON_CreateObject();

	for (size_t i = 0; i < 2; i++)
		for (const cJSON *label = sources[i]; label; label = label->next)
			if (label->string && cJSON_IsString(label))
				json_set_string(labels, label->string, label->valuestring);
	return labels;
}

cJSON *zone_describe(const struct zone *zone, const struct zone_status *status)
{
	struct zone_size size = config_size(zone->config);
	scoped_memory char *spiffe_id = identity_spiffe_id(zone);
	cJSON *object = cJSON_CreateObject();

	json_set_string(object, "id", zone->id);
	json_set_string(object, "name", zone->name);
	json_set_string(object, "image", json_string(zone->config, "image", ""));
	json_set_string(object, "image_digest", json_string(zone->image, "digest", ""));
	json_set(object, "command",
		 workload_command(zone->config, json_get(zone->image, "config")));
	json_set(object, "labels", merge_labels(zone));
	json_set_string(object, "created", timestamp_format(zone->created_ms).text);
	status_describe(status, object);
	json_set_string(object, "damage", zone->damage);
	json_set_string(object, "spiffe_id", spiffe_id);
	json_set(object, "cpus", cJSON_CreateNumber(size.cpus));
	json_set_integer(object, "memory_bytes", (int64_t)size.memory_bytes);
	json_set_integer(object, "resident_bytes", 0);
	return object;
}
