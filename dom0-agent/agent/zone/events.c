#include "agent/zone/events.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/audit/audit.h"
#include "agent/model/workload.h"
#include "base/memory.h"
#include "protocol/api.h"

/* Some thousands of events. */
#define BACKLOG_BYTES (2 << 20)
#define HISTORY_EVENTS 256 /* as in Docker */
#define HISTORY_BYTES (BACKLOG_BYTES / 2)

struct listener {
	int socket;
	bool wants_details;
	LIST_ENTRY(listener) link;
};

struct past_event {
	int64_t time_ms;
	char *text;
	STAILQ_ENTRY(past_event) link;
};

/* Guards the lists. No other lock is taken under it, and the sockets never block. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, listener) listeners;
static STAILQ_HEAD(, past_event) history = STAILQ_HEAD_INITIALIZER(history);
static size_t history_count, history_bytes;

static const struct {
	const char *name;
	int detail;
} types[] = {
	[VIR_DOMAIN_EVENT_DEFINED] = {"defined", VIR_DOMAIN_EVENT_DEFINED_ADDED},
	[VIR_DOMAIN_EVENT_UNDEFINED] = {"undefined", VIR_DOMAIN_EVENT_UNDEFINED_REMOVED},
	[VIR_DOMAIN_EVENT_STARTED] = {"started", VIR_DOMAIN_EVENT_STARTED_BOOTED},
	[VIR_DOMAIN_EVENT_SUSPENDED] = {"suspended", VIR_DOMAIN_EVENT_SUSPENDED_PAUSED},
	[VIR_DOMAIN_EVENT_RESUMED] = {"resumed", VIR_DOMAIN_EVENT_RESUMED_UNPAUSED},
	[VIR_DOMAIN_EVENT_STOPPED] = {"stopped", VIR_DOMAIN_EVENT_STOPPED_SHUTDOWN},
	[VIR_DOMAIN_EVENT_CRASHED] = {"crashed", VIR_DOMAIN_EVENT_CRASHED_PANICKED},
	[VIR_DOMAIN_EVENT_PMSUSPENDED] = {"pmsuspended", VIR_DOMAIN_EVENT_PMSUSPENDED_DISK},
};

static int stop_detail(enum vmm_reason reason)
{
	switch (reason) {
	case VMM_REASON_PANIC:
		return VIR_DOMAIN_EVENT_STOPPED_CRASHED;
	case VMM_REASON_TIMEOUT:
	case VMM_REASON_DESTROYED:
		return VIR_DOMAIN_EVENT_STOPPED_DESTROYED;
	case VMM_REASON_BOOT_FAILED:
	case VMM_REASON_DISK_FULL:
	case VMM_REASON_HOST_MEMORY:
		return VIR_DOMAIN_EVENT_STOPPED_FAILED;
	default:
		return VIR_DOMAIN_EVENT_STOPPED_SHUTDOWN;
	}
}

static void describe_ending(const struct zone *zone, cJSON *object)
{
	json_set_integer(object, "exit_code", zone->status.exit_code);
	json_set_string(object, "reason", vmm_reason_name(zone->status.reason));
}

static cJSON *describe_any(const struct zone *zone, const char *type)
{
	cJSON *event = cJSON_CreateObject();

	json_set_string(event, "time", timestamp_format(timestamp_now()).text);
	json_set_string(event, "type", type);
	json_set_string(event, "zone", zone->id);
	json_set_string(event, "name", zone->name);
	return event;
}

static cJSON *describe(const struct zone *zone, virDomainEventType type)
{
	cJSON *event = describe_any(zone, types[type].name);

	json_set_integer(event, "type_code", type);
	json_set_integer(event, "detail_code", types[type].detail);
	if (type == VIR_DOMAIN_EVENT_STOPPED) {
		json_set_integer(event, "detail_code", stop_detail(zone->status.reason));
		describe_ending(zone, event);
	}
	return event;
}

static void deliver(int socket, const cJSON *message)
{
	if (api_write(socket, message, NULL, 0))
		shutdown(socket, SHUT_RDWR);
}

static void record(const struct zone *zone, virDomainEventType type)
{
	cJSON *details = cJSON_CreateObject();

	if (type == VIR_DOMAIN_EVENT_DEFINED)
		json_set_string(details, "image_digest",
				*zone->image.digest ? zone->image.digest : NULL);
	if (type == VIR_DOMAIN_EVENT_DEFINED && zone->lineage.parent[0])
		json_set_string(details, "parent", zone->lineage.parent);
	if (type == VIR_DOMAIN_EVENT_STOPPED)
		describe_ending(zone, details);
	audit_record(&zone->subject, types[type].name, details);
}

static void remember(const cJSON *event)
{
	struct past_event *past = memory_zeroed(sizeof(*past));

	*past = (struct past_event){.time_ms = timestamp_now(),
				    .text = cJSON_PrintUnformatted(event)};
	STAILQ_INSERT_TAIL(&history, past, link);
	history_bytes += strlen(past->text);
	for (history_count++; history_count > HISTORY_EVENTS || history_bytes > HISTORY_BYTES;
	     history_count--) {
		past = STAILQ_FIRST(&history);
		STAILQ_REMOVE_HEAD(&history, link);
		history_bytes -= strlen(past->text);
		free(past->text);
		free(past);
	}
}

static void deliver_to_all(const cJSON *event, bool has_details)
{
	for (struct listener *each = LIST_FIRST(&listeners); each; each = LIST_NEXT(each, link))
		if (each->wants_details == has_details)
			deliver(each->socket, event);
}

static void deliver_in_detail(const struct zone *zone, cJSON *event)
{
	json_set_string(event, "image", zone->config->image);
	json_set(event, "labels", workload_labels(zone->config, &zone->image));
	deliver_to_all(event, true);
	remember(event);
}

void events_emit(const struct zone *zone, virDomainEventType type)
{
	record(zone, type);
	pthread_mutex_lock(&lock);

	scoped_json cJSON *event = describe(zone, type);

	deliver_to_all(event, false);
	deliver_in_detail(zone, event);
	pthread_mutex_unlock(&lock);
}

void events_tell(const cJSON *event)
{
	pthread_mutex_lock(&lock);
	deliver_to_all(event, false);
	deliver_to_all(event, true);
	pthread_mutex_unlock(&lock);
}

void events_emit_health(const struct zone *zone)
{
	pthread_mutex_lock(&lock);

	scoped_json cJSON *event = describe_any(zone, "health");

	json_set_string(event, "health", health_state_name(zone->status.health.state));
	deliver_in_detail(zone, event);
	pthread_mutex_unlock(&lock);
}

static void greet(int socket, int64_t since_ms)
{
	scoped_json cJSON *greeting = cJSON_CreateObject();
	cJSON *result = json_ensure_object(greeting, "result");

	for (const struct past_event *past = STAILQ_FIRST(&history); past;
	     past = STAILQ_NEXT(past, link))
		if (since_ms >= 0 && past->time_ms >= since_ms)
			cJSON_AddItemToArray(json_ensure_array(result, "past"),
					     cJSON_CreateRaw(past->text));
	deliver(socket, greeting);
}

void events_serve(int socket, bool wants_details, int64_t since_ms)
{
	struct listener listener = {.socket = socket, .wants_details = wants_details};
	struct pollfd hang_up = {.fd = socket};
	int bytes = BACKLOG_BYTES;

	setsockopt(socket, SOL_SOCKET, SO_SNDBUFFORCE, &bytes, sizeof(bytes));
	fcntl(socket, F_SETFL, O_NONBLOCK);
	pthread_mutex_lock(&lock);
	greet(socket, since_ms);
	LIST_INSERT_HEAD(&listeners, &listener, link);
	pthread_mutex_unlock(&lock);

	(void)TEMP_FAILURE_RETRY(poll(&hang_up, 1, -1));

	pthread_mutex_lock(&lock);
	LIST_REMOVE(&listener, link);
	pthread_mutex_unlock(&lock);
}
