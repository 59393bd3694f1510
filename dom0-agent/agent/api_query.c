/* The methods that only look: at zones, at their use of the host, and at the host. */
#include "agent/admission.h"
#include "agent/cgroup.h"
#include "agent/events.h"
#include "agent/label.h"
#include "agent/registry.h"
#include "agent/request.h"
#include "agent/store.h"
#include "agent/templates.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"

#define USAGE_TIMEOUT_MS 2000

static int compare_newest_first(const void *left, const void *right)
{
	int64_t left_ms = ((const struct listed_zone *)left)->zone->created_ms;
	int64_t right_ms = ((const struct listed_zone *)right)->zone->created_ms;

	return (left_ms < right_ms) - (left_ms > right_ms);
}

static struct zone_list list_newest_first(void)
{
	struct zone_list list = registry_list();

	qsort(list.items, list.count, sizeof(*list.items), compare_newest_first);
	return list;
}

static int64_t resident_bytes(const struct census *census, const struct zone *zone)
{
	const struct labelled_zone *seen = census_find(census, zone->id);

	return seen ? (int64_t)seen->resident_bytes : 0;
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
		if (!item->is_listed ||
		    !(wants_all || status_is_live(&item->status) || item->status.is_restarting))
			continue;

		cJSON *object = zone_describe(item->zone, &item->status);

		json_set_integer(object, "resident_bytes", resident_bytes(&census, item->zone));
		cJSON_AddItemToArray(zones, object);
	}
	return 0;
}

static int inspect(struct request *request, struct zone *zone, struct error *error)
{
	scoped_census struct census census = census_take();

	(void)error;
	cJSON_Delete(request->result);
	request->result = zone_describe(zone, &zone->status);
	json_set_integer(request->result, "resident_bytes", resident_bytes(&census, zone));
	json_set(request->result, "config", cJSON_Duplicate(zone->config, true));
	return 0;
}

/* Returns an object whose keys are the ids of the zones that the params name. */
static cJSON *resolve_wanted(const cJSON *params, struct error *error)
{
	cJSON *ids = cJSON_CreateObject();

	for (const cJSON *name = json_first(params, "zones"); name; name = name->next) {
		scoped_zone struct zone *zone = registry_acquire(name->valuestring, error);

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
	scoped_fd int folder = store_open_folder(zone, &ignored);

	return vmm_send(folder, &(struct vmm_request){.verb = VMM_USAGE}, -1, NULL, &ignored);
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
	json_set_integer(object, "memory_bytes", (int64_t)config_size(zone->config).memory_bytes);
	return object;
}

static bool is_wanted(const struct listed_zone *item, const cJSON *ids)
{
	return ids->child ? json_get(ids, item->zone->id) != NULL : status_is_live(&item->status);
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
		if (!is_wanted(item, ids))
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
	scoped_json cJSON *greeting = cJSON_CreateObject();

	(void)error;
	json_ensure_object(greeting, "result");
	request->has_replied = true;
	events_serve(request->reader.socket, greeting);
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
	json_set_integer(result, "pool_bytes", (int64_t)info.pool_bytes);
	json_set_integer(result, "pool_free_bytes", (int64_t)info.pool_free_bytes);
	json_set_integer(result, "committed_bytes", (int64_t)admission_committed_bytes());
	json_set(result, "settings", settings_describe(&host.settings));
	return host_add_counters(json_ensure_object(result, "counters"), error);
}

static int host_log(struct request *request, struct error *error)
{
	scoped_memory char *text = host_read_log(error);

	json_set_string(request->result, "text", text);
	return text ? 0 : -1;
}

static int version(struct request *request, struct error *error)
{
	(void)error;
	json_set_string(request->result, "version", ALCOVE_VERSION);
	json_set_integer(request->result, "api_version", API_VERSION);
	return 0;
}

static const struct field list_params[] = {{"all", .type = FIELD_BOOL}, {0}};
static const struct field stats_params[] = {{"zones", FIELD_STRING, .shape = FIELD_LIST}, {0}};

const struct method query_methods[] = {
	{"list", list_params, .call = list},	     {"inspect", zone_params, .call_on = inspect},
	{"stats", stats_params, .call = stats},	     {"events", no_params, .call = events},
	{"host.info", no_params, .call = host_info}, {"host.log", no_params, .call = host_log},
	{"version", no_params, .call = version},     {0},
};
