#include "agent/recovery.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <string.h>

#include "agent/admission.h"
#include "agent/audit.h"
#include "agent/cgroup.h"
#include "agent/identity.h"
#include "agent/isolation/dedicated.h"
#include "agent/label.h"
#include "agent/network.h"
#include "agent/registry.h"
#include "agent/run.h"
#include "agent/store.h"
#include "lib/clock.h"
#include "lib/scope.h"
#include "lib/timestamp.h"

#define VMM_STATUS_TIMEOUT_MS 1000

typedef int id_visitor(const char *id, const struct census *census, struct error *error);

static int visit_ids(const char *folder, id_visitor *visit, const struct census *census,
		     struct error *error)
{
	DIR *entries = opendir(folder);
	int result = 0;

	if (!entries)
		return error_from_errno(error, "cannot list %s", folder);
	for (const struct dirent *entry; !result && (entry = readdir(entries));)
		if (strlen(entry->d_name) == ZONE_ID_LENGTH)
			result = visit(entry->d_name, census, error);
	closedir(entries);
	return result;
}

/* The last agent may have died between asking for a pause and storing it. */
static void ask_if_paused(struct zone *zone, int folder)
{
	struct error ignored;
	scoped_fd int answer =
		vmm_send(folder, &(struct vmm_request){.verb = VMM_STATUS}, -1, NULL, &ignored);
	struct vmm_reply reply;

	if (answer >= 0 && !vmm_receive(answer, VMM_STATUS_TIMEOUT_MS, &reply, &ignored))
		zone->status.state = reply.state == VMM_STATE_PAUSED ? ZONE_PAUSED : ZONE_RUNNING;
}

static void adopt(struct zone *zone, int folder, const struct labelled_zone *seen)
{
	struct error error;
	pid_t pid;
	int pidfd = vmm_open_process(folder, &pid, &error);

	if (pidfd < 0)
		return;
	zone->status.vmm_pid = pid;
	ask_if_paused(zone, folder);
	admission_resume(seen->slot, seen->memory_bytes);
	if (run_adopt(zone, pidfd, seen->slot, &error) ||
	    cgroup_limit_cpus(zone->cgroup, config_size(zone->config).cpus, &error))
		warnx("zone %s: %s", zone->name, error.message);
	if (zone->run.is_active)
		network_adopt(zone);
	identity_refresh(zone);
}

/* A launch comes before the status that tells of it, and makes the exit record's file. */
static bool has_unstored_run(const struct zone *zone, int folder, bool is_seen)
{
	struct vmm_exit exit;

	if (status_is_live(&zone->status))
		return false;
	return is_seen || (vmm_read_exit(folder, &exit) &&
			   (int64_t)(exit.realtime_ns / NS_PER_MS) != zone->status.finished_ms);
}

static int refuse_or_skip(const char *id, struct error *error)
{
	if (error->code == EPROTONOSUPPORT)
		return error_wrap(error, "zone %s needs a newer agent", id);
	if (error->code != ENOENT || store_sweep(id, error))
		warnx("skipping " HOST_STATE_FOLDER "/zones/%s: %s", id, error->message);
	return 0;
}

/* No client is served yet, so waiting for a VMM under the zone's lock holds up nobody. */
static int load_zone(const char *id, const struct census *census, struct error *error)
{
	const struct labelled_zone *seen = census_find(census, id);
	scoped_zone struct zone *zone = store_load(id, error);
	scoped_fd int folder = zone ? store_open_folder(zone, error) : -1;

	if (folder < 0 || registry_add(zone, error))
		return refuse_or_skip(id, error);
	audit_adopt(zone);
	if (has_unstored_run(zone, folder, seen)) {
		status_begin_run(&zone->status, host.boot_id, timestamp_now());
		run_commit_status(zone);
	}
	if (seen)
		adopt(zone, folder, seen);
	registry_publish(zone);
	return 0;
}

/* Every VMM is in a cgroup, even one whose zone has no record, so this leaves none unaccounted. */
static int sweep_cgroup(const char *id, const struct census *census, struct error *error)
{
	scoped_zone struct zone *zone = registry_acquire(id, error);

	(void)census;
	if (zone && zone->run.is_active)
		return 0;
	dedicated_withdraw(id);
	if (cgroup_remove(id, error))
		warnx("%s", error->message);
	return 0;
}

static void settle(struct zone *zone, bool was_adopted)
{
	struct zone_status *status = &zone->status;

	/* The reaper has those, and may have concluded one already. */
	if (was_adopted || zone->is_removed)
		return;
	if (status_is_live(status)) {
		run_conclude(zone);
		if (status->is_restarting)
			return;
	}
	if (zone->is_one_shot || status_has_ended(status))
		run_auto_remove(zone);
	if (status_starts_at_boot(status, zone->config, host.boot_id)) {
		status->is_restarting = true;
		status->backoff_ms = 0;
		registry_publish(zone);
	}
	if (status->is_restarting)
		run_schedule_restart(zone);
}

int recovery_run(struct error *error)
{
	scoped_census struct census census = census_take();

	if (visit_ids(HOST_STATE_FOLDER "/zones", load_zone, &census, error) ||
	    visit_ids(CGROUP_FOLDER, sweep_cgroup, &census, error))
		return -1;

	scoped_zone_list struct zone_list list = registry_list();

	for (size_t i = 0; i < list.count; i++) {
		struct zone *zone = list.items[i].zone;

		pthread_mutex_lock(&zone->lock);
		settle(zone, zone->run.serial);
		pthread_mutex_unlock(&zone->lock);
	}
	return 0;
}
