/* The methods that only look: at zones, at their use of the host, and at the host. */
#include "agent/api/request.h"
#include "agent/features/identity/identity.h"
#include "agent/features/network/networks.h"
#include "agent/host/admission.h"
#include "agent/host/census.h"
#include "agent/host/cgroup.h"
#include "agent/host/host.h"
#include "agent/host/templates.h"
#include "agent/model/egress.h"
#include "agent/model/workload.h"
#include "agent/zone/control.h"
#include "agent/zone/events.h"
#include "agent/zone/store.h"
#include "agent/zone/zones.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"

#define USAGE_TIMEOUT_MS 2000

static int compare_newest_first(const void *left, const void *right)
{
	int64_t left_ms = ((const struct listed_zone *)left)->zone->created_ms;
	int64_t right_ms = ((const struct listed_zone *)right)->zone->created_ms;

	return (left_ms < right_ms) - (left_ms > right_ms);
}

static struct zone_list list_newest_first(void)
{
	struct zone_list list = zones_list();

	qsort(list.items, list.count, sizeof(*list.items), compare_newest_first);
	return list;
}

static int64_t resident_bytes(const struct census *census, const struct zone *zone)
{
	const struct labelled_zone *seen = census_find(census, zone->id);

	return seen ? (int64_t)seen->resident_bytes : 0;
}

/* What "alcove ps --json" shows. Needs no lock of the zone's. */
static cJSON *describe_zone(const struct zone *zone, const struct zone_status *status,
			    const struct census *census)
{
	struct zone_size size = zone->config->size;
	scoped_memory char *spiffe_id = identity_spiffe_id(zone);
	cJSON *object = cJSON_CreateObject();

	json_set_string(object, "id", zone->id);
	json_set_string(object, "name", zone->name);
	json_set_string(object, "image", zone->config->image);
	json_set_string(object, "image_digest", zone->image.digest);
	json_set(object, "command", workload_command(zone->config, &zone->image));
	json_set(object, "labels", workload_labels(zone->config, &zone->image));
	json_set_string(object, "created", timestamp_format(zone->created_ms).text);
	json_set_string(object, "parent", zone->lineage.parent[0] ? zone->lineage.parent : NULL);
	status_describe(status, object);
	json_set_string(object, "health", status_health_name(status, zone->config));
	json_set(object, "ports", egress_describe_ports(zone->config, status->host_ports));
	json_set_string(object, "damage", zone->damage);
	json_set_string(object, "spiffe_id", spiffe_id);
	json_set(object, "cpus", cJSON_CreateNumber(size.cpus));
	json_set_integer(object, "memory_bytes", (int64_t)size.memory_bytes);
	json_set_integer(object, "resident_bytes", resident_bytes(census, zone));
	return object;
}

static cJSON *add_extras(cJSON *object, const struct zone *zone, const cJSON *params)
{
	if (json_is_true(params, "details")) {
		json_set(object, "config", cJSON_Duplicate(zone->config->document, true));
		json_set(object, CONFIG_KEY(networks), networks_describe(zone->id));
		json_set(object, "image_config",
			 cJSON_Duplicate(zone->image.config, true) ?: cJSON_CreateObject());
	}
	if (json_is_true(params, "size")) {
		json_set_integer(object, "disk_used_bytes", (int64_t)store_measure(zone));
		json_set_integer(object, "image_bytes",
				 json_integer(zone->image.document, "size_bytes", 0));
	}
	return object;
}

/* Asks no VMM and takes no zone's lock, so nothing that a zone does can slow it. */
static int list(struct request *request, struct error *error)
{
	scoped_zone_list struct zone_list all = list_newest_first();
	scoped_census struct census census = census_take();
	cJSON *zones = json_ensure_array(request->result, "zones");
	bool wants_all = json_is_true(request->params, "all");

	(void)error;
	for (const struct listed_zone *item = all.items; item < all.items + all.count; item++) {
		if (!item->is_listed || !(wants_all || status_has_workload(&item->status) ||
					  item->status.is_restarting))
			continue;
		cJSON_AddItemToArray(zones,
				     add_extras(describe_zone(item->zone, &item->status, &census),
						item->zone, request->params));
	}
	return 0;
}

static int inspect(struct request *request, struct zone *zone, struct error *error)
{
	scoped_census struct census census = census_take();

	(void)error;
	cJSON_Delete(request->result);
	request->result =
		add_extras(describe_zone(zone, &zone->status, &census), zone, request->params);
	json_set(request->result, CONFIG_KEY(networks), networks_describe(zone->id));
	json_set(request->result, "config", cJSON_Duplicate(zone->config->document, true));
	if (status_health_name(&zone->status, zone->config)) {
		json_set_integer(request->result, "failing_streak",
				 zone->status.health.failing_streak);
		json_set(request->result, "probes",
			 cJSON_Duplicate(zone->probes, true) ?: cJSON_CreateArray());
	}
	return 0;
}

/* Returns an object whose keys are the ids of the zones that the params name. */
static cJSON *resolve_wanted(const cJSON *params, struct error *error)
{
	cJSON *ids = cJSON_CreateObject();

	for (const cJSON *name = json_first(params, "zones"); name; name = name->next) {
		scoped_zone struct zone *zone = zones_acquire(name->valuestring, error);

		if (!zone) {
			cJSON_Delete(ids);
			return NULL;
		}
		json_set_bool(ids, zone->id, true);
	}
	return ids;
}

static int ask_for_usage(const struct zone *zone)
{
	struct error ignored;

	return control_send(zone, &(struct vmm_request){.verb = VMM_USAGE}, -1, NULL, &ignored);
}

/* What a VMM does not answer in time is left out, and the rest is still told. */
static void add_reported_usage(cJSON *object, int answer, uint64_t deadline_ms)
{
	uint64_t now_ms = clock_monotonic_ms();
	struct vmm_reply reply;
	struct error ignored;

	if (answer < 0 ||
	    vmm_receive(answer, now_ms < deadline_ms ? (int)(deadline_ms - now_ms) : 0, &reply,
			&ignored))
		return;
	json_set_integer(object, "disk_read_bytes", (int64_t)reply.disk_read_bytes);
	json_set_integer(object, "disk_written_bytes", (int64_t)reply.disk_written_bytes);
	json_set_string(object, "waiting_for",
			reply.waits & VMM_WAITS_FOR_MEMORY ? "memory"
			: reply.waits & VMM_WAITS_FOR_DISK ? "disk"
							   : NULL);
	json_set_integer(object, "workload_memory_bytes", (int64_t)reply.usage.memory_bytes);
	json_set_integer(object, "pids", (int64_t)reply.usage.pids);
}

static cJSON *measure(const struct listed_zone *item, const struct census *census)
{
	const struct zone *zone = item->zone;
	cJSON *object = cJSON_CreateObject();

	json_set_string(object, "id", zone->id);
	json_set_string(object, "name", zone->name);
	json_set_string(object, "state", status_state_name(item->status.state));
	json_set_integer(object, "sampled_ms", (int64_t)clock_monotonic_ms());
	json_set_integer(object, "cpu_usage_us", cgroup_cpu_usage_us(zone->cgroup));
	json_set_integer(object, "resident_bytes", resident_bytes(census, zone));
	json_set_integer(object, "memory_bytes", (int64_t)zone->config->size.memory_bytes);
	return object;
}

static bool is_wanted(const struct listed_zone *item, const cJSON *ids, bool wants_all)
{
	if (ids->child)
		return json_get(ids, item->zone->id);
	return wants_all ? item->is_listed : status_is_live(&item->status);
}

/* Every VMM is asked before any is awaited, so that the slow ones overlap. */
static int stats(struct request *request, struct error *error)
{
	scoped_json cJSON *ids = resolve_wanted(request->params, error);
	scoped_zone_list struct zone_list all = list_newest_first();
	scoped_census struct census census = census_take();
	scoped_memory int *answers = memory_zeroed(all.count * sizeof(int));
	cJSON *zones = json_ensure_array(request->result, "zones");
	size_t count = 0;

	if (!ids)
		return -1;
	for (const struct listed_zone *item = all.items; item < all.items + all.count; item++) {
		if (!is_wanted(item, ids, json_is_true(request->params, "all")))
			continue;
		cJSON_AddItemToArray(zones, measure(item, &census));
		answers[count++] = status_is_live(&item->status) ? ask_for_usage(item->zone) : -1;
	}

	uint64_t deadline_ms = clock_monotonic_ms() + USAGE_TIMEOUT_MS;
	cJSON *object = zones->child;

	for (size_t i = 0; i < count; i++, object = object->next) {
		add_reported_usage(object, answers[i], deadline_ms);
		scope_close(&answers[i]);
	}
	return 0;
}

static int events(struct request *request, struct error *error)
{
	(void)error;
	request->has_replied = true;
	events_serve(request->reader.socket, json_is_true(request->params, "details"),
		     json_integer(request->params, "since_ms", -1));
	return 0;
}

static int host_info(struct request *request, struct error *error)
{
	cJSON *result = request->result;
	struct alcove_host_info info;

	templates_settle();
	if (host_read_info(&info, error))
		return -1;
	json_set_string(result, "backend", info.backend == ALCOVE_BACKEND_VMX ? "vmx" : "svm");
	json_set_integer(result, "abi_version", info.abi_version);
	json_set_bool(result, "iommu", info.iommu);
	json_set_integer(result, "microcode", info.microcode);
	json_set(result, "defences", host_describe_defences(info.defences));
	json_set(result, "missing_defences", host_describe_defences(info.missing_defences));
	json_set_integer(result, "cpus", info.cpus);
	json_set_integer(result, "zones", info.zones);
	json_set_integer(result, "templates", info.templates);
	json_set_integer(result, "template_bytes", (int64_t)templates_bytes());
	json_set_integer(result, "pool_bytes", (int64_t)info.pool_bytes);
	json_set_integer(result, "pool_free_bytes", (int64_t)info.pool_free_bytes);
	json_set_integer(result, "pool_lent_bytes", (int64_t)info.pool_lent_bytes);
	json_set_integer(result, "committed_bytes", (int64_t)admission_committed_bytes());
	json_set(result, "settings", settings_describe(&host.settings));
	return host_add_counters(json_ensure_object(result, "counters"), error);
}

static int host_log(struct request *request, struct error *error)
{
	return request_answer_text(request, "text", host_read_log(error));
}

static int version(struct request *request, struct error *error)
{
	(void)error;
	json_set_string(request->result, "version", ALCOVE_VERSION);
	json_set_integer(request->result, "api_version", API_VERSION);
	return 0;
}

/* clang-format off */
#define DETAILS_PARAM {"details", .type = FIELD_BOOL}
#define SIZE_PARAM {"size", .type = FIELD_BOOL}
/* clang-format on */

static const struct field list_params[] = {
	{"all", .type = FIELD_BOOL}, DETAILS_PARAM, SIZE_PARAM, {0}};
static const struct field inspect_params[] = {ZONE_PARAM, DETAILS_PARAM, SIZE_PARAM, {0}};
static const struct field events_params[] = {
	DETAILS_PARAM, {"since_ms", FIELD_INTEGER, .max = TIMESTAMP_MAX_MS}, {0}};
static const struct field stats_params[] = {
	{"zones", FIELD_STRING, .shape = FIELD_LIST}, {"all", .type = FIELD_BOOL}, {0}};

const struct method query_methods[] = {
	{"list", list_params, .call = list, .recording = RECORD_NEVER},
	{"inspect", inspect_params, .call_on = inspect, .recording = RECORD_NEVER},
	{"stats", stats_params, .call = stats, .recording = RECORD_NEVER},
	{"events", events_params, .call = events, .recording = RECORD_NEVER},
	{"host.info", no_params, .call = host_info, .recording = RECORD_NEVER},
	{"host.log", no_params, .call = host_log, .recording = RECORD_NEVER},
	{"version", no_params, .call = version, .recording = RECORD_NEVER},
	{0},
};
