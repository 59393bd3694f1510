#include "agent/lifecycle/recovery.h"

#include <dirent.h>
#include <err.h>

#include "agent/audit/audit.h"
#include "agent/host/cgroup.h"
#include "agent/host/cores.h"
#include "agent/host/host.h"
#include "agent/host/processes.h"
#include "agent/lifecycle/run.h"
#include "agent/model/config.h"
#include "agent/zone/snapshots.h"
#include "agent/zone/zones.h"
#include "base/clock.h"
#include "base/scope.h"

#define VMM_STATUS_TIMEOUT_MS 1000

typedef void visitor(const char *name, const struct census *census);

/* All are listed before any is visited, so that a failure to list leaves everything alone. */
static int visit_names(const char *folder, visitor *visit, const struct census *census,
		       struct error *error)
{
	scoped_memory struct dirent **entries = NULL;
	int count = scandir(folder, &entries, NULL, alphasort);

	if (count < 0)
		return error_from_errno(error, "cannot list %s", folder);
	for (int i = 0; i < count; i++) {
		visit(entries[i]->d_name, census);
		free(entries[i]);
	}
	return 0;
}

static bool is_id(const char *name)
{
	return strlen(name) == ZONE_ID_LENGTH;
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

static bool adopt(struct zone *zone, int folder, const struct labelled_zone *seen)
{
	pid_t pid;
	int pidfd = processes_open_vmm(folder, host_uid(HOST_UID_VMM, seen->slot), &pid);

	if (pidfd < 0)
		return false;
	zone->status.vmm_pid = pid;
	ask_if_paused(zone, folder);
	run_adopt(zone, pidfd, seen);
	return true;
}

/* A launch comes before the status that tells of it, and makes the exit record's file. */
static bool has_unstored_run(const struct zone *zone, int folder, bool is_seen)
{
	struct vmm_exit exit;

	if (status_has_workload(&zone->status))
		return false;
	return is_seen || (vmm_read_exit(folder, &exit) &&
			   (int64_t)(exit.realtime_ns / NS_PER_MS) != zone->status.finished_ms);
}

/* These come first, so that no guess takes a name that is known to be theirs. */
static void load_if_understood(const char *id, const struct census *census)
{
	scoped_zone struct zone *zone = is_id(id) ? store_load(id) : NULL;
	struct error ignored;

	(void)census;
	if (zone && zone->config_state != CONFIG_GUESSED && !zones_add(zone, &ignored))
		zones_publish(zone);
}

static bool is_loaded(const char *id_prefix)
{
	struct error ignored;
	scoped_zone struct zone *zone = zones_acquire(id_prefix, &ignored);

	return zone && !strncmp(zone->id, id_prefix, strlen(id_prefix));
}

static void load_damaged(const char *id, const struct census *census)
{
	scoped_zone struct zone *zone = is_id(id) && !is_loaded(id) ? store_load(id) : NULL;
	const struct labelled_zone *seen = zone ? census_find(census, id) : NULL;
	struct error error;

	if (!zone)
		return;
	if (seen)
		zone_guess(zone, CONFIG_KEY(memory_bytes),
			   cJSON_CreateNumber((double)seen->memory_bytes));
	if (zones_add(zone, &error)) {
		scoped_memory char *damage =
			memory_printf("another zone has its name, %s", zone->name);
		bool has_lost;
		scoped_config struct zone_config *whole = zone->config;

		zone_note_damage(zone, damage);
		zone->config = config_salvage(whole->document, id, &has_lost);
		zone->config_state = CONFIG_GUESSED;
		zone_guess(zone, CONFIG_KEY(name), cJSON_CreateString(id));
		if (zones_add(zone, &error))
			errx(EXIT_FAILURE, "cannot list the damaged zone %s: %s", id,
			     error.message);
	}
	zones_publish(zone);
}

static void load_if_running(const char *id, const struct census *census)
{
	if (census_find(census, id))
		load_damaged(id, census);
}

/* With no folder, and a cgroup that is an engine's, only the label has a part of the id. */
static void load_by_labels(const struct census *census)
{
	for (size_t i = 0; i < census->count; i++) {
		const char *prefix = census->zones[i].id_prefix;
		scoped_memory char *id =
			memory_printf("%s%0*d", prefix, ZONE_ID_LENGTH - LABEL_ID_LENGTH, 0);

		if (!is_loaded(prefix))
			load_damaged(id, census);
	}
}

/* No client is served yet, so waiting for a VMM under the zone's lock holds up nobody. */
static void resume(struct zone *zone, const struct census *census)
{
	const struct labelled_zone *seen = census_find(census, zone->id);
	struct error ignored;
	scoped_fd int folder = store_open_folder(zone, &ignored);

	if (zone->damage && (seen || !zone->is_one_shot))
		warnx("zone %s is damaged: %s", zone->name, zone->damage);
	/* Its state decides whether it is suspended, and the status may be behind or damaged. */
	if (zone->status.state == ZONE_SUSPENDED ? seen || !store_is_suspended(zone)
						 : !seen && store_is_suspended(zone))
		status_resume(&zone->status, seen ? host.boot_id : "");
	if (has_unstored_run(zone, folder, seen)) {
		status_begin_run(&zone->status, host.boot_id, timestamp_now());
		store_commit_status(zone);
	}
	/* Helpers that are gone may have left events in their spools. */
	if (!seen || !adopt(zone, folder, seen))
		audit_adopt(&zone->subject);
	zone->status.is_restarting &= zone->config_state == CONFIG_WHOLE;
	zones_publish(zone);
}

static void sweep_folder(const char *name, const struct census *census)
{
	struct error error;

	(void)census;
	if (store_sweep_debris(name, &error))
		warnx("%s", error.message);
}

/* What is left in a cgroup with no run is a copy's VMM, a template or a run's last helpers. */
static void sweep_cgroup(const char *id, const struct census *census)
{
	struct error error;
	scoped_zone struct zone *zone = is_id(id) ? zones_acquire(id, &error) : NULL;

	(void)census;
	if (!is_id(id) || (zone && zone_has_run(zone)))
		return;
	dedicated_withdraw(id);
	if (cgroup_remove(id, &error))
		warnx("%s", error.message);
}

static void settle(struct zone *zone)
{
	struct zone_status *status = &zone->status;
	struct error error;

	/* It was adopted, and may have ended already. */
	if (zone->run.serial)
		return;
	if (status->state == ZONE_SUSPENDED)
		run_rest(zone);
	if (status_is_live(status)) {
		run_conclude_lost(zone);
		if (status->is_restarting)
			return;
	}
	/* A fork that never ran has lost the memory that it was to go on with. */
	if (zone->lineage.parent[0] && !status->runs && !zone->damage &&
	    run_remove_zone(zone, STORE_KEEP_VOLUMES, &error))
		warnx("%s", error.message);
	if (zone->is_one_shot || status_has_ended(status))
		run_auto_remove(zone);
	if (status_starts_at_boot(status, zone->config->restart, host.boot_id)) {
		status->is_restarting = true;
		status->backoff_ms = 0;
		zones_publish(zone);
	}
	if (status->is_restarting)
		run_schedule_restart(zone);
}

int recovery_run(const char *cgroup_folder, struct error *error)
{
	scoped_census struct census census = census_take();
	scoped_memory char *folder = host_state_path("zones");

	if (visit_names(folder, load_if_understood, &census, error) ||
	    visit_names(folder, load_damaged, &census, error) ||
	    visit_names(cgroup_folder, load_if_running, &census, error))
		return -1;
	load_by_labels(&census);
	if (visit_names(folder, sweep_folder, &census, error))
		return -1;
	snapshots_sweep();

	scoped_zone_list struct zone_list list = zones_list();

	for (size_t i = 0; i < list.count; i++) {
		struct zone *zone = list.items[i].zone;

		pthread_mutex_lock(&zone->lock);
		resume(zone, &census);
		pthread_mutex_unlock(&zone->lock);
	}
	if (visit_names(cgroup_folder, sweep_cgroup, &census, error))
		return -1;
	zones_visit(settle);
	return 0;
}
