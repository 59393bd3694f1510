#include "agent/model/status.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/timestamp.h"

/* Docker's: the wait doubles while runs are short. */
#define FIRST_BACKOFF_MS 100
#define MAX_BACKOFF_MS 60000
#define HEALTHY_RUN_MS 10000

static const char *const state_names[] = {
	[ZONE_CREATED] = "created", [ZONE_RUNNING] = "running", [ZONE_PAUSED] = "paused",
	[ZONE_SHUTOFF] = "shutoff", [ZONE_CRASHED] = "crashed", [ZONE_SUSPENDED] = "suspended",
};

bool status_is_live(const struct zone_status *status)
{
	return status->state == ZONE_RUNNING || status->state == ZONE_PAUSED;
}

bool status_has_workload(const struct zone_status *status)
{
	return status_is_live(status) || status->state == ZONE_SUSPENDED;
}

bool status_has_ended(const struct zone_status *status)
{
	return status->state == ZONE_SHUTOFF || status->state == ZONE_CRASHED;
}

const char *status_state_name(enum zone_state state)
{
	return (size_t)state < ARRAY_LENGTH(state_names) ? state_names[state] : NULL;
}

void status_begin_run(struct zone_status *status, const char *boot_id, int64_t now_ms)
{
	bool is_by_policy = status->is_restarting;
	struct zone_status next = {
		.state = ZONE_RUNNING,
		.runs = status->runs + 1,
		.restarts = is_by_policy ? status->restarts + 1 : 0,
		.backoff_ms = is_by_policy ? status->backoff_ms : 0,
		.started_ms = now_ms,
	};

	/* They are bound before the run counts as begun. */
	memcpy(next.host_ports, status->host_ports, sizeof(next.host_ports));
	(void)snprintf(next.boot_id, sizeof(next.boot_id), "%s", boot_id);
	*status = next;
}

void status_end_run(struct zone_status *status, const struct vmm_exit *exit)
{
	bool has_crashed =
		exit->reason == VMM_REASON_PANIC || exit->reason == VMM_REASON_BOOT_FAILED;

	status->state = has_crashed ? ZONE_CRASHED : ZONE_SHUTOFF;
	status->vmm_pid = 0;
	status->finished_ms = (int64_t)(exit->realtime_ns / NS_PER_MS);
	memset(status->host_ports, 0, sizeof(status->host_ports));
	status->reason = exit->reason;
	status->exit_code = (int)exit->code;
	memcpy(status->message, exit->text, sizeof(status->message));
}

void status_suspend(struct zone_status *status, const struct vmm_exit *exit)
{
	status->state = ZONE_SUSPENDED;
	status->vmm_pid = 0;
	(void)snprintf(status->message, sizeof(status->message), "%s",
		       exit->reason == VMM_REASON_BOOT_FAILED ? exit->text : "");
}

void status_resume(struct zone_status *status, const char *boot_id)
{
	status->state = ZONE_RUNNING;
	status->message[0] = '\0';
	(void)snprintf(status->boot_id, sizeof(status->boot_id), "%s", boot_id);
}

static bool policy_wants_restart(const struct zone_status *status, const struct zone_config *config)
{
	if (status->is_stopped_by_user || config->restart == RESTART_NO)
		return false;
	if (config->restart == RESTART_ON_FAILURE)
		return status->exit_code &&
		       (!config->max_restarts || status->restarts < config->max_restarts);
	return true;
}

void status_plan_restart(struct zone_status *status, const struct zone_config *config)
{
	status->is_restarting = policy_wants_restart(status, config);
	if (!status->backoff_ms || status->finished_ms - status->started_ms >= HEALTHY_RUN_MS)
		status->backoff_ms = FIRST_BACKOFF_MS;
	else
		status->backoff_ms = MIN(2 * status->backoff_ms, MAX_BACKOFF_MS);
}

bool status_starts_at_boot(const struct zone_status *status, enum restart_policy policy,
			   const char *boot_id)
{
	return status_has_ended(status) && strcmp(status->boot_id, boot_id) != 0 &&
	       policy == RESTART_ALWAYS;
}

/* The value of libvirt's reason for the state. */
static int libvirt_reason(const struct zone_status *status)
{
	if (status->state == ZONE_CREATED)
		return VIR_DOMAIN_NOSTATE_UNKNOWN;
	if (status->state == ZONE_RUNNING)
		return VIR_DOMAIN_RUNNING_BOOTED;
	if (status->state == ZONE_PAUSED)
		return VIR_DOMAIN_PAUSED_USER;
	if (status->state == ZONE_SUSPENDED)
		return VIR_DOMAIN_PMSUSPENDED_UNKNOWN;
	switch (status->reason) {
	case VMM_REASON_PANIC:
		return VIR_DOMAIN_CRASHED_PANICKED;
	case VMM_REASON_BOOT_FAILED:
		return VIR_DOMAIN_CRASHED_UNKNOWN;
	case VMM_REASON_TIMEOUT:
	case VMM_REASON_DESTROYED:
		return VIR_DOMAIN_SHUTOFF_DESTROYED;
	case VMM_REASON_DISK_FULL:
	case VMM_REASON_HOST_MEMORY:
		return VIR_DOMAIN_SHUTOFF_FAILED;
	default:
		return VIR_DOMAIN_SHUTOFF_SHUTDOWN;
	}
}

static cJSON *number_or_null(bool is_known, double value)
{
	return is_known ? cJSON_CreateNumber(value) : cJSON_CreateNull();
}

static cJSON *time_or_null(int64_t time_ms)
{
	return time_ms ? cJSON_CreateString(timestamp_format(time_ms).text) : cJSON_CreateNull();
}

void status_describe(const struct zone_status *status, cJSON *object)
{
	bool has_ended = status_has_ended(status);

	json_set_string(object, "state", status_state_name(status->state));
	json_set(object, "exit_code", number_or_null(has_ended, status->exit_code));
	json_set_string(object, "reason", has_ended ? vmm_reason_name(status->reason) : NULL);
	json_set_string(object, "message", status->message[0] ? status->message : NULL);
	json_set_integer(object, "state_code", status->state);
	json_set_integer(object, "reason_code", libvirt_reason(status));
	json_set(object, "started", time_or_null(status->started_ms));
	json_set(object, "finished", time_or_null(status->finished_ms));
	json_set_bool(object, "restarting", status->is_restarting);
	json_set_integer(object, "restart_count", status->restarts);
	json_set(object, "vmm_pid", number_or_null(status->vmm_pid, status->vmm_pid));
}

const char *status_health_name(const struct zone_status *status, const struct zone_config *config)
{
	if (!status->runs || !health_is_checked(&config->healthcheck))
		return NULL;
	return health_state_name(status_has_ended(status) ? HEALTH_UNHEALTHY
							  : status->health.state);
}

static void encode_ports(const struct zone_status *status, cJSON *object)
{
	size_t count = ARRAY_LENGTH(status->host_ports);

	while (count && !status->host_ports[count - 1])
		count--;
	for (size_t i = 0; i < count; i++)
		cJSON_AddItemToArray(json_ensure_array(object, "host_ports"),
				     cJSON_CreateNumber(status->host_ports[i]));
}

static void decode_ports(const cJSON *object, struct zone_status *status)
{
	const cJSON *port = json_first(object, "host_ports");

	for (size_t i = 0; port && i < ARRAY_LENGTH(status->host_ports); port = port->next)
		status->host_ports[i++] = (uint16_t)port->valueint;
}

cJSON *status_encode(const struct zone_status *status)
{
	cJSON *object = cJSON_CreateObject();

	json_set_integer(object, "state", status->state);
	json_set_integer(object, "runs", status->runs);
	json_set_integer(object, "restarts", status->restarts);
	json_set_integer(object, "backoff_ms", status->backoff_ms);
	json_set_integer(object, "started_ms", status->started_ms);
	json_set_bool(object, "stopped_by_user", status->is_stopped_by_user);
	json_set_bool(object, "restarting", status->is_restarting);
	json_set_string(object, "boot_id", status->boot_id);
	json_set_integer(object, "finished_ms", status->finished_ms);
	json_set_integer(object, "reason", status->reason);
	json_set_integer(object, "exit_code", status->exit_code);
	json_set_string(object, "message", status->message);
	if (status->health.state != HEALTH_STARTING) {
		json_set_integer(object, "health", status->health.state);
		json_set_integer(object, "failing_streak", status->health.failing_streak);
	}
	encode_ports(status, object);
	return object;
}

int status_decode(const cJSON *object, struct zone_status *status, struct error *error)
{
	*status = (struct zone_status){
		.state = (enum zone_state)json_integer(object, "state", -1),
		.runs = json_integer(object, "runs", 0),
		.restarts = json_integer(object, "restarts", 0),
		.backoff_ms = json_integer(object, "backoff_ms", 0),
		.started_ms = json_integer(object, "started_ms", 0),
		.is_stopped_by_user = json_is_true(object, "stopped_by_user"),
		.is_restarting = json_is_true(object, "restarting"),
		.finished_ms = json_integer(object, "finished_ms", 0),
		.reason = (enum vmm_reason)json_integer(object, "reason", 0),
		.exit_code = (int)json_integer(object, "exit_code", 0),
		.health = {(enum health_state)json_integer(object, "health", 0),
			   json_integer(object, "failing_streak", 0)},
	};
	decode_ports(object, status);
	(void)snprintf(status->boot_id, sizeof(status->boot_id), "%s",
		       json_string(object, "boot_id", ""));
	(void)snprintf(status->message, sizeof(status->message), "%s",
		       json_string(object, "message", ""));
	if (!status_state_name(status->state) ||
	    (status_has_ended(status) && !vmm_reason_name(status->reason)))
		return error_set(error, EINVAL, "it holds no valid state");
	return 0;
}

cJSON *lineage_encode(const struct lineage *lineage)
{
	cJSON *object = cJSON_CreateObject();

	json_set_string(object, "parent", lineage->parent);
	json_set_integer(object, "founded_ms", lineage->founded_ms);
	return object;
}

struct lineage lineage_decode(const cJSON *object)
{
	struct lineage lineage = {.founded_ms = json_integer(object, "founded_ms", 0)};

	(void)snprintf(lineage.parent, sizeof(lineage.parent), "%s",
		       json_string(object, "parent", ""));
	return lineage;
}

static const struct {
	enum run_phase from;
	enum run_event event;
	enum run_phase to;
} transitions[] = {
	{PHASE_IDLE, RUN_BEGINS, PHASE_STARTING},
	{PHASE_STARTING, RUN_HAS_VMM, PHASE_RUNNING},
	{PHASE_RUNNING, RUN_WAS_PAUSED, PHASE_PAUSED},
	{PHASE_RUNNING, RUN_ASKS_PAUSE, PHASE_PAUSING},
	{PHASE_PAUSING, RUN_VMM_AGREES, PHASE_PAUSED},
	{PHASE_PAUSING, RUN_VMM_REFUSES, PHASE_RUNNING},
	{PHASE_PAUSED, RUN_ASKS_RESUME, PHASE_RESUMING},
	{PHASE_RESUMING, RUN_VMM_AGREES, PHASE_RUNNING},
	{PHASE_RESUMING, RUN_VMM_REFUSES, PHASE_PAUSED},
};

bool phase_step(enum run_phase *phase, enum run_event event)
{
	/* These two can come at any moment of a run. */
	if (*phase != PHASE_IDLE && (event == RUN_IS_KILLED || event == RUN_ENDS)) {
		*phase = event == RUN_ENDS ? PHASE_IDLE : PHASE_KILLED;
		return true;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(transitions); i++) {
		if (transitions[i].from == *phase && transitions[i].event == event) {
			*phase = transitions[i].to;
			return true;
		}
	}
	return false;
}
