#include "agent/lifecycle/update.h"

#include <inttypes.h>

#include "agent/host/admission.h"
#include "agent/host/cgroup.h"
#include "agent/host/host.h"
#include "agent/model/config.h"
#include "agent/zone/control.h"
#include "agent/zone/store.h"
#include "base/scope.h"

static bool can_change(const char *key)
{
	const char *const keys[] = {CONFIG_KEY(cpus), CONFIG_KEY(memory_bytes),
				    CONFIG_KEY(pids_limit), CONFIG_KEY(restart),
				    CONFIG_KEY(max_restarts)};

	for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
		if (!strcmp(keys[i], key))
			return true;
	return false;
}

static struct zone_config *amend(const struct zone *zone, const cJSON *changes, struct error *error)
{
	scoped_json cJSON *document = cJSON_Duplicate(zone->config->document, true);

	if (json_get(changes, CONFIG_KEY(restart)))
		cJSON_DeleteItemFromObjectCaseSensitive(document, CONFIG_KEY(max_restarts));
	for (const cJSON *change = changes->child; change; change = change->next) {
		if (!can_change(change->string)) {
			error_set(error, EINVAL, "'%.64s' cannot be updated; make a new zone",
				  change->string);
			return NULL;
		}
		json_set(document, change->string, cJSON_Duplicate(change, true));
	}
	return config_decode(document, error);
}

/* A kernel keeps the vCPUs and the memory that it booted with. */
static int check_size(const struct zone *zone, struct zone_size size, struct error *error)
{
	struct zone_size old = zone->config->size;
	struct alcove_host_info info;

	if (status_has_workload(&zone->status) && size.memory_bytes != old.memory_bytes)
		return error_set(error, EBUSY,
				 "zone %s keeps its memory while it runs; stop it first",
				 zone->name);
	if (status_has_workload(&zone->status) && size.vcpus != old.vcpus)
		return error_set(
			error, EBUSY,
			"while zone %s runs, its CPUs must be above %u and at most %u; stop it first",
			zone->name, old.vcpus - 1, old.vcpus);
	return host_read_info(&info, error) ? -1 : admission_check_size(size, &info, error);
}

static struct zone_config *plan(const struct zone *zone, const cJSON *changes, struct error *error)
{
	struct zone_config *config = zone->is_removed ? NULL : amend(zone, changes, error);

	if (zone->is_removed)
		error_set(error, ESRCH, "zone %s was removed", zone->name);
	if (config && check_size(zone, config->size, error))
		config_release(&config);
	return config;
}

static int limit_pids(struct zone *zone, const cJSON *changes, struct error *error)
{
	struct vmm_request order = {.verb = VMM_ADJUST, .process = ALCOVE_MAIN_PROCESS};
	scoped_config struct zone_config *config = plan(zone, changes, error);
	scoped_spec struct spec spec = {0};
	struct vmm_reply reply;

	if (!config || control_require_running(zone, error))
		return -1;
	if (config->pids_limit > 0)
		spec_add_format(&spec, ALCOVE_SPEC_CGROUP, "pids.max=%" PRId64, config->pids_limit);
	else
		spec_add(&spec, ALCOVE_SPEC_CGROUP, "pids.max=max");
	return control_call(zone, &order, -1, &spec, &reply, error);
}

int update_zone(struct zone *zone, const cJSON *changes, struct error *error)
{
	if (zone->config->engine.cgroup)
		return error_set(error, ENOTSUP,
				 "zone %s belongs to a container engine; update it there",
				 zone->name);
	if (zone_require_config(zone, CONFIG_WHOLE, error))
		return -1;
	zone_await_stir(zone);
	if (json_get(changes, CONFIG_KEY(pids_limit)) && status_has_workload(&zone->status) &&
	    limit_pids(zone, changes, error))
		return -1;

	/* Anew, since that let go of the lock. */
	scoped_config struct zone_config *config = plan(zone, changes, error);

	if (!config || store_save_config(zone, config, error))
		return -1;

	bool has_new_share = status_is_live(&zone->status) && config->cpus != zone->config->cpus;

	zone_replace_config(zone, config);
	config = NULL;
	if (zone->config->restart == RESTART_NO)
		zone->status.is_restarting = false;
	if (zone->status.runs)
		store_commit_status(zone);
	return has_new_share ? cgroup_limit_cpus(zone->cgroup, zone->config->cpus, error) : 0;
}
