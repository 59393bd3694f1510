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
#include "agent/salvage.h"
#include "agent/store.h"
#include "agent/vmm_finder.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"

#define ZONES_FOLDER HOST_STATE_FOLDER "/zones"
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

static void adopt(struct zone *zone, int folder, const struct labelled_zone *seen)
{
	struct error error;
	pid_t pid;
	int pidfd = vmm_finder_open(folder, host.settings.first_uid + (uid_t)seen->slot, &pid);

	if (pidfd < 0)
		return;
	zone->status.vmm_pid = pid;
	ask_if_paused(zone, folder);
	admission_resume(seen->slot, seen->memory_bytes);
	if (run_adopt(zone, pidfd, seen->slot, &error))
		warnx("zone %s: %s", zone->name, error.message);
	/* Its limits and its gateway stay as they are, which is better than any guess. */
	if (!zone->run.is_active || zone->config_state == CONFIG_GUESSED)
		return;
	if (cgroup_limit_cpus(zone->cgroup, config_size(zone->config).cpus, &error))
		warnx("zone %s: %s", zone->name, error.message);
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

/* These come first, so that no guess takes a name that is known to be theirs. */
static void load_if_understood(const char *id, const struct census *census)
{
	scoped_zone struct zone *zone = is_id(id) ? store_load(id) : NULL;
	struct error ignored;

	(void)census;
	if (zone && zone->config_state != CONFIG_GUESSED && !registry_add(zone, &ignored))
		registry_publish(zone);
}

static bool is_loaded(const char *id_prefix)
{
	struct error ignored;
	scoped_zone struct zone *zone = registry_acquire(id_prefix, &ignored);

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
		json_set_integer(zone->config, "memory_bytes", (int64_t)seen->memory_bytes);
	if (registry_add(zone, &error)) {
		salvage_give_up_name(zone);
		if (registry_add(zone, &error))
			errx(EXIT_FAILURE, "cannot list the damaged zone %s: %s", id,
			     error.message);
	}
	registry_publish(zone);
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
	audit_adopt(zone);
	if (has_unstored_run(zone, folder, seen)) {
		status_begin_run(&zone->status, host.boot_id, timestamp_now());
		run_commit_status(zone);
	}
	if (seen)
		adopt(zone, folder, seen);
	zone->status.is_restarting &= zone->config_state == CONFIG_WHOLE;
	registry_publish(zone);
}

static void sweep_folder(const char *name, const struct census *census)
{
	struct error error;

	(void)census;
	if (store_sweep_debris(name, &error))
		warnx("%s", error.message);
}

/* What is left in a cgroup with no run is an errand, a template or a run's last helpers. */
static void sweep_cgroup(const char *id, const struct census *census)
{
	struct error error;
	scoped_zone struct zone *zone = is_id(id) ? registry_acquire(id, &error) : NULL;

	(void)census;
	if (!is_id(id) || (zone && zone->run.is_active))
		return;
	dedicated_withdraw(id);
	if (cgroup_remove(id, &error))
		warnx("%s", error.message);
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

	if (visit_names(ZONES_FOLDER, load_if_understood, &census, error) ||
	    visit_names(ZONES_FOLDER, load_damaged, &census, error) ||
	    visit_names(CGROUP_FOLDER, load_if_running, &census, error))
		return -1;
	load_by_labels(&census);
	if (visit_names(ZONES_FOLDER, sweep_folder, &census, error))
		return -1;

	scoped_zone_list struct zone_list list = registry_list();

	for (size_t i = 0; i < list.count; i++) {
		struct zone *zone = list.items[i].zone;

		pthread_mutex_lock(&zone->lock);
		resume(zone, &census);
		pthread_mutex_unlock(&zone->lock);
	}
	if (visit_names(CGROUP_FOLDER, sweep_cgroup, &census, error))
		return -1;
	for (size_t i = 0; i < list.count; i++) {
		struct zone *zone = list.items[i].zone;

		pthread_mutex_lock(&zone->lock);
		settle(zone, zone->run.serial);
		pthread_mutex_unlock(&zone->lock);
	}
	return 0;
}
