#include "agent/zone/store.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "agent/host/host.h"
#include "agent/model/config.h"
#include "agent/zone/disk.h"
#include "agent/zone/volumes.h"
#include "agent/zone/zones.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/blank_disk.h"
#include "protocol/zone_log.h"

#define RECORD_NAME "zone.json"
#define STATUS_NAME "status.json"
#define UNREAD_STATUS_NAME STATUS_NAME ".damaged"

#define MAX_RECORD_BYTES (64 * MIB)
#define DISPOSABLE_MARK S_ISVTX
#define OPEN_FOLDERS 8

/* Debris. All but the second take the zone's anonymous volumes with them. */
#define UNFINISHED_SUFFIX ".unfinished"
#define REMOVED_SUFFIX ".removed"
#define PURGED_SUFFIX ".purged"

static bool is_durable(const struct zone *zone)
{
	return !config_is_disposable(zone->config);
}

static int open_folder(const char *id, struct error *error)
{
	int fd = openat(host.zones_fd, id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? error_from_errno(error, "cannot open the folder of zone %s", id) : fd;
}

int store_open_folder(const struct zone *zone, struct error *error)
{
	return open_folder(zone->id, error);
}

cJSON *store_read(const struct zone *zone, const char *name, int version, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/%s", zone->id, name);

	if (zone_require_config(zone, CONFIG_PARTLY_UNKNOWN, error))
		return NULL;

	cJSON *object = json_read_versioned(host.zones_fd, path, version, error);

	/* Taken for missing, an empty file would be written over, or bring revoked rules back. */
	if (!object && error->code == ENOENT && !faccessat(host.zones_fd, path, F_OK, 0))
		error_set(error, EINVAL, "the zone's %s is empty", name);
	return object;
}

cJSON *store_read_checked(const struct zone *zone, const char *name, int version,
			  const struct field *fields, struct error *error)
{
	cJSON *stored = store_read(zone, name, version, error);

	if (stored && schema_check(stored, fields, error)) {
		error_wrap(error, "%s", name);
		cJSON_Delete(stored);
		stored = NULL;
	}
	if (!stored && error->code != ENOENT)
		error_wrap(error, HOST_STATE_FOLDER "/zones/%s", zone->id);
	return stored;
}

int store_write(const struct zone *zone, const char *name, cJSON *object, int version,
		struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);

	if (folder < 0)
		return -1;
	return json_write_versioned(folder, name, object, version, is_durable(zone), error);
}

static int write_disk(const struct zone *zone, int folder, struct error *error)
{
	uint64_t bytes = (uint64_t)zone->config->disk_bytes;
	scoped_fd int fd = openat(folder, DISK_FLAT_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0)
		return error_from_errno(error, "cannot make the zone's disk");
	if (blank_disk_write(host.blanks_fd, fd, bytes, error))
		return -1;
	if (is_durable(zone) && fsync(fd))
		return error_from_errno(error, "cannot write the zone's disk");
	return 0;
}

/* These are only ever replaced, but for the budget, which is meant to be one. */
static int link_heirlooms(int from, int to, struct error *error)
{
	static const char *const names[] = {STORE_IMAGE_NAME,	 STORE_GRANTS_NAME,
					    STORE_RULES_NAME,	 STORE_REFUSALS_NAME,
					    STORE_MEASURED_NAME, STORE_BUDGET_NAME};

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (linkat(from, names[i], to, names[i], 0) && errno != ENOENT)
			return error_from_errno(error, "cannot share the zone's %s", names[i]);
	return 0;
}

int store_bequeath(const struct zone *zone, int heritage, struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);

	return folder < 0 || link_heirlooms(folder, heritage, error) ||
			       disk_share(folder, heritage, error)
		       ? -1
		       : 0;
}

bool store_is_suspended(const struct zone *zone)
{
	scoped_memory char *path = memory_printf("%s/" STORE_SUSPENDED_NAME, zone->id);
	struct stat state;

	return !fstatat(host.zones_fd, path, &state, 0) && state.st_size;
}

static int furnish(const struct zone *zone, int folder, int heritage, struct error *error)
{
	if (heritage >= 0)
		return link_heirlooms(heritage, folder, error)
			       ?: disk_inherit(heritage, folder, is_durable(zone), error);
	return zone->config->engine.cgroup ? 0 : write_disk(zone, folder, error);
}

static int write_record(const struct zone *zone, const struct zone_config *config, int folder,
			struct error *error)
{
	scoped_json cJSON *record = cJSON_CreateObject();

	if (zone->lineage.parent[0])
		json_set(record, "lineage", lineage_encode(&zone->lineage));
	json_set_integer(record, "created_ms", zone->created_ms);
	json_set_bool(record, "one_shot", zone->is_one_shot);
	json_set(record, "config", cJSON_Duplicate(config->document, true));
	json_set(record, "image", cJSON_Duplicate(zone->image.document, true));
	return json_write_versioned(folder, RECORD_NAME, record, STORE_VERSION, is_durable(zone),
				    error);
}

static int fill_folder(const struct zone *zone, const char *name, int heritage, struct error *error)
{
	scoped_fd int folder = open_folder(name, error);

	if (folder < 0 || furnish(zone, folder, heritage, error))
		return -1;
	return write_record(zone, zone->config, folder, error);
}

int store_save_config(const struct zone *zone, const struct zone_config *config,
		      struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);

	return folder < 0 ? -1 : write_record(zone, config, folder, error);
}

uint64_t store_measure(const struct zone *zone)
{
	struct dirent **names = NULL;
	int count = scandirat(host.zones_fd, zone->id, &names, NULL, NULL);
	uint64_t bytes = 0;

	for (int i = 0; i < count; free(names[i++])) {
		scoped_memory char *path = memory_printf("%s/%s", zone->id, names[i]->d_name);
		struct stat file;

		if (!fstatat(host.zones_fd, path, &file, AT_SYMLINK_NOFOLLOW) &&
		    S_ISREG(file.st_mode) && file.st_nlink == 1)
			bytes += (uint64_t)file.st_blocks * S_BLKSIZE;
	}
	free(names);
	return bytes;
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
	(void)file, (void)type, (void)place;
	return remove(path);
}

/* A damaged folder may hold folders, or be none itself. */
static int remove_folder(const char *name, struct error *error)
{
	if (!file_remove_directory(host.zones_fd, name, error))
		return 0;

	scoped_memory char *path = memory_printf("/proc/self/fd/%d/%s", host.zones_fd, name);

	return nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) ? -1 : 0;
}

/* The folder goes last, since it is what leads the next agent to the volumes. */
static int sweep(const char *id, const char *name, enum store_removal removal, struct error *error)
{
	/* Both get over some failures, which must not replace what the caller has to report. */
	struct error failure;

	if ((removal == STORE_KEEP_VOLUMES || !volumes_remove_anonymous(id, &failure)) &&
	    !remove_folder(name, &failure))
		return 0;
	*error = failure;
	return -1;
}

static int sync_folders(struct error *error)
{
	return fsync(host.zones_fd) ? error_from_errno(error, "cannot write to " HOST_STATE_FOLDER)
				    : 0;
}

/* The folder is what leads the next agent to an anonymous volume, so it must be durable first. */
static int create_volumes(const struct zone *zone, struct error *error)
{
	bool has_anonymous = false;

	for_each(mount, zone->config->mounts)
		has_anonymous |= mount->volume && anonymous_is_name(mount->volume);
	return has_anonymous && sync_folders(error) ? -1 : volumes_create_for(zone->config, error);
}

static int finish_folder(const struct zone *zone, const char *name, struct error *error)
{
	if (!is_durable(zone))
		return 0;
	if (renameat(host.zones_fd, name, host.zones_fd, zone->id))
		return error_from_errno(error, "cannot name the zone's folder");
	return sync_folders(error);
}

int store_create(const struct zone *zone, int heritage, struct error *error)
{
	scoped_memory char *name =
		memory_printf("%s%s", zone->id, is_durable(zone) ? UNFINISHED_SUFFIX : "");
	struct error ignored;

	if (mkdirat(host.zones_fd, name, is_durable(zone) ? 0700 : 0700 | DISPOSABLE_MARK))
		return error_from_errno(error,
					"cannot make the zone's folder in " HOST_STATE_FOLDER);
	if (!create_volumes(zone, error) && !fill_folder(zone, name, heritage, error) &&
	    !finish_folder(zone, name, error))
		return 0;
	renameat(host.zones_fd, zone->id, host.zones_fd, name);
	sweep(zone->id, name, STORE_WITH_VOLUMES, &ignored);
	return -1;
}

static int set_status_aside(struct zone *zone, struct error *error)
{
	scoped_fd int folder = store_open_folder(zone, error);

	if (folder < 0)
		return -1;
	if (renameat(folder, STATUS_NAME, folder, UNREAD_STATUS_NAME) && errno != ENOENT)
		return error_from_errno(error, "cannot set the damaged " STATUS_NAME " aside");
	zone->has_unread_status = false;
	return 0;
}

int store_save_status(struct zone *zone, struct error *error)
{
	scoped_json cJSON *object = status_encode(&zone->status);

	if (zone->has_unread_status && set_status_aside(zone, error))
		return -1;
	/* For the day that the record is lost. */
	json_set_string(object, "name", zone->name);
	return store_write(zone, STATUS_NAME, object, STORE_VERSION, error);
}

bool store_commit_status(struct zone *zone)
{
	struct error error;

	zones_publish(zone);
	if (!store_save_status(zone, &error))
		return true;
	warnx("zone %s: %s", zone->name, error.message);
	return false;
}

static bool is_marked_disposable(const char *id)
{
	struct stat folder;

	return !fstatat(host.zones_fd, id, &folder, 0) && S_ISDIR(folder.st_mode) &&
	       (folder.st_mode & DISPOSABLE_MARK);
}

static bool has_file(int folder, const char *name)
{
	return !faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW);
}

/* Reading a log makes its files, but only a VMM writes to them. */
static bool has_ever_run(int folder)
{
	struct stat log;

	return has_file(folder, STATUS_NAME) ||
	       (!fstatat(folder, ZONE_LOG_CONSOLE ".1", &log, 0) && log.st_size);
}

/* So that removing one of those secrets does not pass the zone's gateway by. */
static void recall_secrets(struct zone *zone, int folder)
{
	struct error ignored;
	scoped_json cJSON *grants =
		json_read_file(folder, STORE_GRANTS_NAME, MAX_RECORD_BYTES, &ignored);
	scoped_json cJSON *names = cJSON_CreateArray();

	for (const cJSON *each = json_first(grants, "placeholders"); each && each->string;
	     each = each->next)
		json_append_string(names, each->string);
	if (names->child && !zone->config->secrets.each)
		zone_guess(zone, CONFIG_KEY(secrets), cJSON_Duplicate(names, true));
}

static struct zone *guess_from(const char *id, int folder, const cJSON *record)
{
	struct error ignored;
	scoped_json cJSON *status = json_read_file(folder, STATUS_NAME, MAX_RECORD_BYTES, &ignored);
	scoped_memory char *nameless = memory_printf("damaged-%.*s", ZONE_SHORT_ID_LENGTH, id);
	const char *name = json_string(status, "name", "");
	bool has_lost;
	struct zone_config *config =
		config_salvage(json_get(record, "config"),
			       words_check_name(name, &ignored) ? nameless : name, &has_lost);
	struct zone *zone = zone_new(
		id, config, image_decode(cJSON_Duplicate(json_get(record, "image"), true)));

	zone->config_state = CONFIG_PARTLY_UNKNOWN;
	if (has_lost || json_integer(record, "version", 0) != STORE_VERSION ||
	    (!config->engine.cgroup && !*zone->image.digest)) {
		zone->config_state = CONFIG_GUESSED;
		zone_guess(zone, CONFIG_KEY(auto_remove),
			   cJSON_CreateBool(is_marked_disposable(id)));
		recall_secrets(zone, folder);
	}
	return zone;
}

static struct zone *salvage(const char *id, int folder, const struct error *damage)
{
	struct error ignored;
	scoped_json cJSON *record = json_read_file(folder, RECORD_NAME, MAX_RECORD_BYTES, &ignored);
	struct zone *zone = guess_from(id, folder, record);
	struct stat file = {0};
	/* What a power cut leaves of a file that was not synced: nothing, or zeros. */
	bool is_unwritten = folder >= 0 && (damage->code == ENOENT || damage->code == EILSEQ);

	zone_note_damage(zone, damage->message);
	fstatat(host.zones_fd, id, &file, 0);
	zone->lineage = lineage_decode(json_get(record, "lineage"));
	zone->created_ms = json_integer(record, "created_ms", file.st_mtime * 1000);
	zone->is_one_shot =
		zone->config->auto_remove && (is_unwritten || json_is_true(record, "one_shot"));
	return zone;
}

static struct zone_config *decode_record(const cJSON *record, struct error *error)
{
	struct zone_config *config = config_decode(json_get(record, "config"), error);

	if (!config) {
		error_wrap(error, RECORD_NAME);
	} else if (!config->name ||
		   (!config->engine.cgroup && !*image_decode(json_get(record, "image")).digest)) {
		error_set(error, EINVAL, RECORD_NAME " lacks the zone's name or its image");
		config_release(&config);
	}
	return config;
}

static struct zone *load_record(const char *id, int folder)
{
	struct error error;
	scoped_json cJSON *record = json_read_versioned(folder, RECORD_NAME, STORE_VERSION, &error);
	struct zone_config *config = record ? decode_record(record, &error) : NULL;

	if (!config)
		return salvage(id, folder, &error);

	struct zone *zone = zone_new(
		id, config, image_decode(cJSON_DetachItemFromObjectCaseSensitive(record, "image")));

	zone->created_ms = json_integer(record, "created_ms", 0);
	zone->is_one_shot = json_is_true(record, "one_shot");
	zone->lineage = lineage_decode(json_get(record, "lineage"));
	return zone;
}

static int read_status(int folder, struct zone_status *status, struct error *error)
{
	scoped_json cJSON *object = json_read_versioned(folder, STATUS_NAME, STORE_VERSION, error);

	if (!object)
		return -1;
	return status_decode(object, status, error) ? error_wrap(error, STATUS_NAME) : 0;
}

static void load_status(struct zone *zone, int folder)
{
	struct zone_status status;
	struct error error;

	if (has_file(folder, UNREAD_STATUS_NAME))
		zone_note_damage(zone, "a " STATUS_NAME
				       " that could not be read is kept as " UNREAD_STATUS_NAME);
	if (!read_status(folder, &status, &error)) {
		zone->status = status;
	} else if (error.code != ENOENT || has_ever_run(folder)) {
		zone_note_damage(zone, error.message);
		zone->has_unread_status = true;
		/* It has had its run. */
		zone->is_one_shot |= !is_durable(zone) && has_ever_run(folder);
	}
}

struct zone *store_load(const char *id)
{
	struct error error;
	scoped_fd int folder = openat(host.zones_fd, id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0) {
		error_from_errno(&error, "cannot open its folder");
		return salvage(id, folder, &error);
	}

	struct zone *zone = load_record(id, folder);

	load_status(zone, folder);
	return zone;
}

static int remove_disposable(const struct zone *zone, enum store_removal removal, bool *is_gone,
			     struct error *error)
{
	scoped_memory char *record = memory_printf("%s/" RECORD_NAME, zone->id);

	if (unlinkat(host.zones_fd, record, 0) && errno != ENOENT)
		return error_from_errno(error, "cannot remove the record of zone %s", zone->name);
	*is_gone = true;
	return sweep(zone->id, zone->id, removal, error);
}

int store_remove(const struct zone *zone, enum store_removal removal, bool *is_gone,
		 struct error *error)
{
	if (zone->config_state != CONFIG_GUESSED && !mounts_count_volumes(zone->config))
		removal = STORE_KEEP_VOLUMES;
	if (!zone->damage && !is_durable(zone) && is_marked_disposable(zone->id))
		return remove_disposable(zone, removal, is_gone, error);

	scoped_memory char *name = memory_printf(
		"%s%s", zone->id, removal == STORE_WITH_VOLUMES ? PURGED_SUFFIX : REMOVED_SUFFIX);
	bool is_renamed = !renameat(host.zones_fd, zone->id, host.zones_fd, name);

	/* A full disk may have no room for the new name, and this is how room is made. */
	if (!is_renamed && errno != ENOENT && errno != ENOSPC && errno != EDQUOT)
		return error_from_errno(error, "cannot remove the folder of zone %s", zone->name);
	*is_gone = true;
	if (is_renamed && is_durable(zone) && sync_folders(error))
		return -1;
	return sweep(zone->id, is_renamed ? name : zone->id, removal, error);
}

int store_sweep_debris(const char *name, struct error *error)
{
	const char *suffix = name + strnlen(name, ZONE_ID_LENGTH);
	scoped_memory char *id = memory_printf("%.*s", ZONE_ID_LENGTH, name);

	if (!strcmp(suffix, REMOVED_SUFFIX))
		return sweep(id, name, STORE_KEEP_VOLUMES, error);
	if (!strcmp(suffix, UNFINISHED_SUFFIX) || !strcmp(suffix, PURGED_SUFFIX))
		return sweep(id, name, STORE_WITH_VOLUMES, error);
	return 0;
}
