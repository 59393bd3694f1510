#include "agent/lifecycle/forks.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "agent/features/network/networks.h"
#include "agent/host/host.h"
#include "agent/lifecycle/creation.h"
#include "agent/lifecycle/hold.h"
#include "agent/lifecycle/operations.h"
#include "agent/lifecycle/run.h"
#include "agent/lifecycle/suspension.h"
#include "agent/zone/store.h"
#include "agent/zone/zones.h"
#include "base/file.h"
#include "base/scope.h"

#define scoped_batch __attribute__((cleanup(release_batch)))

/* New zones on their way. Each is referenced, and only one is locked at a time. */
struct newcomer {
	struct zone *zone;
	struct start start;
};

struct batch {
	LIST_OF(struct newcomer) heirs;
	bool is_kept;
};

static void undo(struct zone *zone)
{
	struct error error;

	if (zone->is_removed)
		return;
	if (!zone->is_listed)
		zones_remove(zone);
	else if (operation_remove(zone, &(struct removal){.is_forced = true, .skips_flush = true},
				  &error))
		warnx("%s", error.message);
}

static void release_batch(struct batch *batch)
{
	for (size_t i = 0; i < batch->heirs.count; i++) {
		scoped_zone struct zone *zone = batch->heirs.each[i].zone;

		scope_close(&batch->heirs.each[i].start.answer);
		pthread_mutex_lock(&zone->lock);
		if (!batch->is_kept)
			undo(zone);
	}
	free(batch->heirs.each);
}

/* The names come first, so that one that is taken costs the parent no pause. */
static int reserve(struct batch *batch, const struct snapshot *snapshot, const struct brood *brood,
		   struct error *error)
{
	if (brood->count > 1 && brood->publish && brood->publish->child)
		return error_set(error, EINVAL, "only one zone can have a published port");
	batch->heirs.each = memory_zeroed((size_t)brood->count * sizeof(struct newcomer));
	for (int64_t number = 1; number <= brood->count; number++) {
		scoped_memory char *numbered =
			brood->name && brood->count > 1
				? memory_printf("%s-%" PRId64, brood->name, number)
				: NULL;
		struct zone *zone = creation_reserve_heir(snapshot, numbered ?: brood->name,
							  brood->publish, error);

		if (!zone)
			return -1;
		pthread_mutex_unlock(&zone->lock);
		batch->heirs.each[batch->heirs.count++] =
			(struct newcomer){zone, {START_FOR(brood->client_fd)}};
	}
	return 0;
}

static int launch_one(struct newcomer *each, const struct snapshot *snapshot, struct error *error)
{
	struct zone *zone = each->zone;

	each->start.has_new_hostname =
		!strncmp(zone->config->hostname, zone->id, ZONE_SHORT_ID_LENGTH);
	if (creation_finish_heir(zone, snapshot, error) ||
	    run_await_turn(zone, &each->start, error))
		return -1;
	if (zone->status.runs)
		return error_set(error, EBUSY, "zone %s was started meanwhile", zone->name);
	return run_begin(zone, &each->start, error);
}

static int launch_all(struct batch *batch, const struct snapshot *snapshot, enum vmm_origin origin,
		      struct vmm_template *saved, struct error *error)
{
	int result = 0;

	for (struct newcomer *each = batch->heirs.each;
	     !result && each < batch->heirs.each + batch->heirs.count; each++) {
		each->start.origin = origin;
		each->start.saved = saved;
		pthread_mutex_lock(&each->zone->lock);
		result = launch_one(each, snapshot, error);
		pthread_mutex_unlock(&each->zone->lock);
	}
	return result;
}

static int await_all(struct batch *batch, cJSON *ids, struct error *error)
{
	for (struct newcomer *each = batch->heirs.each;
	     each < batch->heirs.each + batch->heirs.count; each++) {
		pthread_mutex_lock(&each->zone->lock);

		int result = run_await_start(each->zone, &each->start, error);

		pthread_mutex_unlock(&each->zone->lock);
		if (result)
			return -1;
	}
	for_each(each, batch->heirs)
		json_append_string(ids, each->zone->id);
	batch->is_kept = true;
	return 0;
}

static int check_volumes(const struct zone *zone, struct error *error)
{
	for_each(mount, zone->config->mounts)
		if (mount->volume && !mount->read_only)
			return error_set(
				error, EBUSY,
				"the volume %s at %s can have only one writer; mount it :ro, or keep those files on the zone's own disk",
				mount->volume, mount->target);
	return 0;
}

static int make_draft(struct zone *zone, const char *name, int client_fd, struct snapshot *draft,
		      struct error *error)
{
	if (check_volumes(zone, error) || suspension_attend(zone, client_fd, error) ||
	    snapshots_draft(zone, name, draft, error))
		return -1;

	/* Its copies join the networks that it is in now, and not those that it was made with. */
	cJSON *config = json_get(draft->record, "config"), *networks = networks_names_of(zone->id);

	cJSON_DeleteItemFromObjectCaseSensitive(config, CONFIG_KEY(networks));
	if (networks)
		json_set(config, CONFIG_KEY(networks), networks);
	return 0;
}

/* Every copy's VMM gets the state, and none may change it for the next. */
static int capture_for_forks(struct hold *hold, struct zone *zone, const struct snapshot *draft,
			     struct vmm_template *saved, struct error *error)
{
	if ((saved->state_fd = memfd_create("state", MFD_CLOEXEC | MFD_ALLOW_SEALING)) < 0)
		return error_from_errno(error, "cannot make a file for its state");
	if (hold_take(hold, zone, saved->state_fd, 0, error) ||
	    store_bequeath(zone, draft->folder, error))
		return -1;
	if (fcntl(saved->state_fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW))
		return error_from_errno(error, "cannot seal its state");
	return (saved->zone_fd = vmm_open_zone(zone->run.pidfd, error)) < 0 ? -1 : 0;
}

static void let_go_unlocked(struct hold *hold)
{
	struct zone *zone = hold->zone;

	if (!zone)
		return;
	pthread_mutex_lock(&zone->lock);
	hold_let_go(hold);
	pthread_mutex_unlock(&zone->lock);
}

/*
 * One copy is itself the clone, and so has its pages at once. Several share a frozen one, from
 * which each takes pages of its own.
 */
static int launch_forks(struct hold *hold, struct batch *batch, const struct snapshot *draft,
			struct vmm_template *saved, struct error *error)
{
	if (batch->heirs.count == 1)
		return launch_all(batch, draft, VMM_FORK_AS_CLONE, saved, error);

	int frozen = vmm_freeze_clone(host.device_fd, saved->zone_fd, error);

	close(saved->zone_fd);
	saved->zone_fd = frozen;
	let_go_unlocked(hold);
	return frozen < 0 ? -1 : launch_all(batch, draft, VMM_FORK, saved, error);
}

/* Without the parent's lock. */
static int breed(struct zone *zone, const struct snapshot *draft, const struct brood *brood,
		 struct error *error)
{
	scoped_batch struct batch batch = {0};
	struct vmm_template saved = VMM_NO_TEMPLATE;
	struct hold hold = {0};

	if (reserve(&batch, draft, brood, error))
		return -1;
	pthread_mutex_lock(&zone->lock);

	int result = capture_for_forks(&hold, zone, draft, &saved, error);

	pthread_mutex_unlock(&zone->lock);
	result = result ?: launch_forks(&hold, &batch, draft, &saved, error);
	let_go_unlocked(&hold);
	scope_close(&saved.zone_fd);
	scope_close(&saved.state_fd);
	return result ?: await_all(&batch, brood->ids, error);
}

int forks_make(struct zone *zone, const struct brood *brood, struct error *error)
{
	scoped_opened struct snapshot draft = NO_SNAPSHOT;
	int result = make_draft(zone, NULL, brood->client_fd, &draft, error);

	pthread_mutex_unlock(&zone->lock);
	result = result ?: breed(zone, &draft, brood, error);
	pthread_mutex_lock(&zone->lock);
	return result ? error_wrap(error, "cannot fork %s", zone->name) : 0;
}

static int capture_to_disk(struct zone *zone, const struct snapshot *draft, struct error *error)
{
	scoped_fd int state = file_create(draft->folder, SNAPSHOT_STATE_NAME, O_WRONLY);
	scoped_hold struct hold hold = {0};

	if (state < 0)
		return error_from_errno(error, "cannot make a file for its state");
	return hold_take(&hold, zone, state, VMM_WITH_MEMORY, error)
		       ?: store_bequeath(zone, draft->folder, error);
}

int forks_take_snapshot(struct zone *zone, const char *name, int client_fd, struct error *error)
{
	scoped_opened struct snapshot draft = NO_SNAPSHOT;
	int result = make_draft(zone, name, client_fd, &draft, error)
			     ?: capture_to_disk(zone, &draft, error);

	pthread_mutex_unlock(&zone->lock);
	result = result ?: snapshots_finish(&draft, name, error);
	pthread_mutex_lock(&zone->lock);
	return result ? error_wrap(error, "cannot take a snapshot of %s", zone->name) : 0;
}

int forks_restore(const char *name, const struct brood *brood, struct error *error)
{
	scoped_opened struct snapshot snapshot = NO_SNAPSHOT;
	scoped_batch struct batch batch = {0};

	if (snapshots_open(name, &snapshot, error))
		return -1;
	images_hold();

	int result = reserve(&batch, &snapshot, brood, error);

	images_release();

	scoped_fd int state = openat(snapshot.folder, SNAPSHOT_STATE_NAME, O_RDONLY | O_CLOEXEC);

	if (!result && state < 0)
		result = error_from_errno(error, "cannot open its state");
	if (result ||
	    launch_all(&batch, &snapshot, VMM_RESTORE,
		       &(struct vmm_template){-1, .state_fd = state}, error) ||
	    await_all(&batch, brood->ids, error))
		return error_wrap(error, "the snapshot %s", name);
	return 0;
}
