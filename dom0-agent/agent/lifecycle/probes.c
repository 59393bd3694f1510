/*
 * Runs a zone's health check, as an exec that the agent itself listens to. The outcome is the
 * zone's own word, and only ever shown: nothing is started or stopped because of it.
 */
#include <err.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "agent/features/holding.h"
#include "agent/host/cgroup.h"
#include "agent/zone/control.h"
#include "agent/zone/events.h"
#include "agent/zone/store.h"
#include "agent/zone/zones.h"
#include "base/clock.h"
#include "base/scope.h"
#include "base/timestamp.h"

#define KEPT_PROBES 5
#define KEPT_OUTPUT_BYTES 4096
/* Init keeps the deadline. This much later, the agent stops waiting for it to say so. */
#define GRACE_MS 5000
#define CODE_UNKNOWN (-1) /* as in Docker */

struct probe {
	int64_t started_ms;
	int code;
	size_t length;
	char output[KEPT_OUTPUT_BYTES + 1];
};

static void keep_output(struct probe *probe, const char *bytes, size_t length)
{
	for (; length-- && probe->length < KEPT_OUTPUT_BYTES; bytes++) {
		bool is_plain =
			(*bytes >= ' ' && *bytes <= '~') || *bytes == '\n' || *bytes == '\t';

		probe->output[probe->length++] = is_plain ? *bytes : '?';
	}
}

static void keep_text(struct probe *probe, const char *text)
{
	keep_output(probe, text, strlen(text));
}

static void listen_to(int stream, uint64_t patience_ms, struct probe *probe)
{
	scoped_memory struct stream_frame *frame = memory_zeroed(sizeof(*frame));
	struct timeval limit = {.tv_sec = (time_t)(patience_ms / 1000)};
	uint64_t deadline_ms = clock_monotonic_ms() + patience_ms;
	struct vmm_exit exit;

	setsockopt(stream, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	while (clock_monotonic_ms() < deadline_ms && stream_receive(stream, frame) > 0) {
		if (vmm_exit_from_frame(frame, &exit)) {
			keep_text(probe, exit.text);
			probe->code =
				exit.reason == VMM_REASON_TIMEOUT ? CODE_UNKNOWN : (int)exit.code;
			return;
		}
		keep_output(probe, frame->payload, frame->header.length);
	}
	keep_text(probe, "the zone did not answer");
}

static int begin_probe(struct zone *zone, struct error *error)
{
	struct vmm_request order = {.verb = VMM_EXEC, .flags = VMM_BOUND | VMM_UNRECORDED};
	scoped_spec struct spec spec = {0};
	struct vmm_reply reply;
	int pair[2];

	if (vmm_stream_pair(pair, error))
		return -1;

	scoped_fd int theirs = pair[0], ours = pair[1];

	health_probe_spec(&zone->config->healthcheck, &zone->image, &spec);
	return control_call(zone, &order, theirs, &spec, &reply, error) ? -1 : take_fd(&ours);
}

static void carry_out(struct zone *zone, struct probe *probe)
{
	struct error error;
	scoped_fd int stream = begin_probe(zone, &error);

	if (stream < 0) {
		keep_text(probe, error.message);
		return;
	}
	pthread_mutex_unlock(&zone->lock);
	listen_to(stream, health_timeout_ms(&zone->config->healthcheck) + GRACE_MS, probe);
	pthread_mutex_lock(&zone->lock);
}

/* Neither the visit nor its CPU time may keep an idle zone awake. */
static void carry_out_unnoticed(struct zone *zone, struct probe *probe)
{
	int64_t cpu_us = cgroup_cpu_usage_us(zone->cgroup);
	uint64_t serial = zone->run.serial;

	zone->run.is_probing = true;
	carry_out(zone, probe);
	if (!zone_is_in_run(zone, serial))
		return;
	zone->run.is_probing = false;
	zone->run.idle.activity++;
	zone->run.idle.cpu_us += cgroup_cpu_usage_us(zone->cgroup) - cpu_us;
}

static void add_to_log(struct zone *zone, const struct probe *probe)
{
	cJSON *entry = cJSON_CreateObject();

	json_set_string(entry, "started", timestamp_format(probe->started_ms).text);
	json_set_string(entry, "finished", timestamp_format(timestamp_now()).text);
	json_set_integer(entry, "exit_code", probe->code);
	json_set_string(entry, "output", probe->output);
	zone->probes = zone->probes ?: cJSON_CreateArray();
	cJSON_AddItemToArray(zone->probes, entry);
	if (cJSON_GetArraySize(zone->probes) > KEPT_PROBES)
		cJSON_DeleteItemFromArray(zone->probes, 0);
}

static void conclude(struct zone *zone, const struct probe *probe)
{
	struct health *health = &zone->status.health;
	enum health_state before = health->state;

	add_to_log(zone, probe);
	health_note_probe(&zone->config->healthcheck, health,
			  probe->started_ms - zone->status.started_ms, !probe->code);
	if (health->state == before) {
		zones_publish(zone);
		return;
	}
	store_commit_status(zone);
	events_emit_health(zone);
}

static bool can_answer(const struct zone *zone, uint64_t serial)
{
	return zone_run_goes_on(zone, serial) && zone->run.phase == PHASE_RUNNING &&
	       !zone->run.is_still;
}

static void probe_now(const struct zone_task *task);

static void probe_after(struct zone *zone, uint64_t pause_ms)
{
	struct itimerspec pause = {.it_value = clock_timespec(pause_ms * NS_PER_MS)};
	scoped_fd int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	struct error error;

	if (timerfd_settime(timer, 0, &pause, NULL) ||
	    zone_defer(zone, &timer, probe_now, 0, &error))
		warnx("the health of zone %s is checked no more: the agent cannot set a timer",
		      zone->name);
}

static void probe_later(struct zone *zone)
{
	probe_after(zone, health_pause_ms(&zone->config->healthcheck, &zone->status.health,
					  timestamp_now() - zone->status.started_ms));
}

static void probe_now(const struct zone_task *task)
{
	struct zone *zone = task->zone;
	struct probe probe = {.started_ms = timestamp_now(), .code = CODE_UNKNOWN};

	if (can_answer(zone, task->serial)) {
		carry_out_unnoticed(zone, &probe);
		if (can_answer(zone, task->serial))
			conclude(zone, &probe);
	}
	if (zone_run_goes_on(zone, task->serial))
		probe_later(zone);
}

static void adopt(struct zone *zone, const struct labelled_zone *seen)
{
	(void)seen;
	if (health_is_checked(&zone->config->healthcheck))
		probe_later(zone);
}

/* The status is still that of the run before. */
static void begin(struct launch *launch)
{
	const struct health_check *check = &launch->zone->config->healthcheck;

	if (health_is_checked(check))
		probe_after(launch->zone, health_pause_ms(check, &(struct health){0}, 0));
}

const struct holding probes_holding = {.needs_config = true, .begin = begin, .adopt = adopt};
