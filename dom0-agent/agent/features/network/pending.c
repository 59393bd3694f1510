#include "agent/features/network/pending.h"

#include <err.h>
#include <poll.h>
#include <sys/socket.h>

#include "agent/features/network/ledgers.h"
#include "agent/features/network/network.h"
#include "agent/zone/events.h"
#include "agent/zone/zones.h"
#include "base/scope.h"

/* A gateway bounds its questions, but may be subverted. */
#define PAUSE_MS 100

/* A gateway that ends says nothing, and the next one is watched afresh. */
static void hear_gateway(const struct zone_task *task)
{
	struct zone *zone = task->zone;
	scoped_json cJSON *news = cJSON_CreateArray();
	char bell;

	if (!zone_run_goes_on(zone, task->serial) || recv(task->fd, &bell, 1, 0) != 1)
		return;
	zone->run.questions_told = ledgers_list_questions(zone, zone->run.questions_told, news);
	for (cJSON *event = news->child; event; event = event->next) {
		json_set_string(event, "type", "asked");
		events_tell(event);
	}
	pthread_mutex_unlock(&zone->lock);
	poll(NULL, 0, PAUSE_MS);
	pthread_mutex_lock(&zone->lock);
	if (zone_run_goes_on(zone, task->serial))
		pending_watch(zone);
}

void pending_watch(struct zone *zone)
{
	scoped_fd int gateway = zone->config->ask_ms ? network_connect(zone) : -1;
	struct error error;

	if (gateway >= 0 && (gateway_await(gateway, GATEWAY_AWAIT_QUESTIONS,
					   zone->run.questions_told + 1, &error) ||
			     zone_defer(zone, &gateway, hear_gateway, 0, &error)))
		warnx("zone %s: its questions will not be announced: %s", zone->name,
		      error.message);
}

void pending_list(const struct zone *zone, cJSON *list)
{
	scoped_fd int gateway = zone_has_run(zone) ? network_connect(zone) : -1;

	if (gateway >= 0)
		ledgers_list_questions(zone, 0, list);
}

void pending_list_all(cJSON *list)
{
	scoped_zone_list struct zone_list zones = zones_list();

	for (size_t i = 0; i < zones.count; i++) {
		struct zone *zone = zones.items[i].zone;

		if (!zone->config->ask_ms)
			continue;
		pthread_mutex_lock(&zone->lock);
		pending_list(zone, list);
		pthread_mutex_unlock(&zone->lock);
	}
}
