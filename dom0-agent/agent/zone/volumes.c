#include "agent/zone/volumes.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "agent/host/host.h"
#include "agent/model/mounts.h"
#include "agent/zone/snapshots.h"
#include "agent/zone/zones.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "protocol/blank_disk.h"
#include "protocol/vmm_start.h"

/* The number is the version of the layout. */
#define FOLDER "volumes-v1"
#define STAT_BLOCK_BYTES 512
/* An attribute of the disk's file, so that the two come and go together. It holds a JSON object. */
#define LABELS_ATTRIBUTE "user.alcove.labels-v1"
#define MAX_LABELS_BYTES 3072

/*
 * Held over a removal, and over the look that finds a volume there, so that a registered zone keeps
 * what it has found. That of the list of zones is taken under it.
 */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static char *path_of(const char *name)
{
	return memory_printf("%s/" FOLDER "/%s", host.state_folder, name);
}

static bool exists(int folder, const char *name)
{
	pthread_mutex_lock(&lock);

	bool is_there = !faccessat(folder, name, F_OK, 0);

	pthread_mutex_unlock(&lock);
	return is_there;
}

static int write_labels(int fd, const cJSON *labels, struct error *error)
{
	scoped_memory char *text = cJSON_PrintUnformatted(labels);

	if (strlen(text) > MAX_LABELS_BYTES)
		return error_set(error, EINVAL, "a volume's labels can take %d bytes",
				 MAX_LABELS_BYTES);
	if (fsetxattr(fd, LABELS_ATTRIBUTE, text, strlen(text), 0))
		return error_from_errno(error, "cannot label the volume");
	return 0;
}

static cJSON *read_labels(const char *path)
{
	char text[MAX_LABELS_BYTES + 1] = "";

	(void)getxattr(path, LABELS_ATTRIBUTE, text, MAX_LABELS_BYTES);
	return cJSON_Parse(text) ?: cJSON_CreateObject();
}

static int64_t read_birth_ms(const char *path)
{
	struct statx file = {0};

	statx(AT_FDCWD, path, 0, STATX_BTIME | STATX_MTIME, &file);
	return (file.stx_mask & STATX_BTIME ? file.stx_btime : file.stx_mtime).tv_sec * 1000;
}

/* The file gets its name only when it is whole and durable. Fails with EEXIST after a rival. */
static int write_volume(int folder, const char *name, uint64_t bytes, const cJSON *labels,
			struct error *error)
{
	scoped_fd int fd = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	scoped_memory char *path = memory_printf("/proc/self/fd/%d", fd);

	if (fd >= 0 && (blank_disk_write(host.blanks_fd, fd, bytes, error) ||
			(labels && write_labels(fd, labels, error))))
		return -1;
	if (fd < 0 || fsync(fd) || linkat(AT_FDCWD, path, folder, name, AT_SYMLINK_FOLLOW) ||
	    fsync(folder))
		return error_from_errno(error, "cannot make the volume %s", name);
	return 0;
}

int volumes_create(const char *name, uint64_t bytes, const cJSON *labels, struct error *error)
{
	scoped_memory char *path = host_state_path(FOLDER);
	scoped_fd int folder = file_open_folder(path, error);

	if (folder < 0)
		return -1;
	if (!exists(folder, name)) {
		if (!write_volume(folder, name, bytes ?: host.settings.default_disk_bytes, labels,
				  error))
			return 0;
		if (error->code != EEXIST || !exists(folder, name))
			return -1;
	}
	if (bytes)
		return error_set(error, EEXIST, "the volume %s exists, and its size cannot change",
				 name);

	scoped_memory char *file = path_of(name);
	scoped_json cJSON *present = read_labels(file);

	if (labels && !cJSON_Compare(labels, present, true))
		return error_set(error, EEXIST,
				 "the volume %s exists, and its labels cannot change", name);
	return 0;
}

int volumes_create_for(const struct zone_config *config, struct error *error)
{
	for_each(mount, config->mounts) {
		const char *name = mount->volume;
		/* An anonymous one takes what would otherwise go on the zone's disk. */
		uint64_t bytes = name && anonymous_is_name(name) ? (uint64_t)config->disk_bytes : 0;

		if (name && volumes_create(name, bytes, NULL, error) && error->code != EEXIST)
			return -1;
	}
	return 0;
}

static bool is_user(const struct zone *zone, const char *name)
{
	for_each(mount, zone->config->mounts)
		if (!strcmp(mount->volume ?: "", name))
			return true;
	return false;
}

/* A zone whose id is but_id does not count. */
static const struct zone *find_user(const struct zone_list *list, const char *name,
				    const char *but_id)
{
	for (size_t i = 0; i < list->count; i++)
		if (is_user(list->items[i].zone, name) &&
		    strcmp(list->items[i].zone->id, but_id) != 0)
			return list->items[i].zone;
	return NULL;
}

static bool is_needed_by(const cJSON *snapshot, const char *name)
{
	return json_has_string(json_first(snapshot, "volumes"), name);
}

/* For after the look at the zones, since one may be saved and then removed meanwhile. */
static int check_snapshots(const char *name, struct error *error)
{
	scoped_memory char *path = path_of(name);
	scoped_json cJSON *snapshots = access(path, F_OK) ? cJSON_CreateArray() : snapshots_list();

	for (const cJSON *each = snapshots->child; each; each = each->next) {
		if (json_get(each, "error"))
			return error_set(error, EBUSY, "the volume %s may be in use: %s", name,
					 json_string(each, "error", ""));
		if (is_needed_by(each, name))
			return error_set(
				error, EBUSY,
				"the volume %s is used by the snapshot %s; remove that first", name,
				json_string(each, "name", ""));
	}
	return 0;
}

static int unlink_volume(const char *name, struct error *error)
{
	scoped_memory char *path = path_of(name);

	if (!unlink(path))
		return 0;
	if (errno == ENOENT)
		return error_set(error, ESRCH,
				 "no such volume: '%s'; 'alcove volume ls' lists them", name);
	return error_from_errno(error, "cannot remove the volume %s", name);
}

static int remove_if_unused(const char *name, struct error *error)
{
	scoped_zone_list struct zone_list list = zones_list();
	const struct zone *user = find_user(&list, name, "");

	if (user)
		return error_set(error, EBUSY,
				 "the volume %s is used by zone %s; remove that first", name,
				 user->name);
	if (zone_list_require_configs(&list, error))
		return error_wrap(error, "the volume %s may be in use", name);
	return check_snapshots(name, error) ?: unlink_volume(name, error);
}

int volumes_remove(const char *name, struct error *error)
{
	pthread_mutex_lock(&lock);

	int result = remove_if_unused(name, error);

	pthread_mutex_unlock(&lock);
	return result;
}

int volumes_remove_anonymous(const char *zone_id, struct error *error)
{
	int result = 0, removed = 0;

	pthread_mutex_lock(&lock);

	scoped_zone_list struct zone_list list = zones_list();

	for (int number = 0; !result && number < ALCOVE_MAX_VOLUMES; number++) {
		struct anonymous_name name = anonymous_name(zone_id, number);

		if (find_user(&list, name.text, zone_id) ||
		    check_snapshots(name.text, &(struct error){0}))
			continue;
		if (!unlink_volume(name.text, error))
			removed++;
		else if (error->code != ESRCH)
			result = -1;
	}
	pthread_mutex_unlock(&lock);

	/* Or a power cut could bring them back, and not the folder that leads to them. */
	scoped_memory char *path = host_state_path(FOLDER);
	scoped_fd int folder = removed ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

	if (folder >= 0 && fsync(folder))
		return error_from_errno(error, "cannot write to %s", path);
	return result;
}

int volumes_prune(bool takes_named, cJSON *removed, struct error *error)
{
	scoped_json cJSON *all = volumes_list();
	scoped_zone_list struct zone_list list = zones_list();

	if (zone_list_require_configs(&list, error))
		return error_wrap(error, "any volume may be in use");
	for (const cJSON *volume = all->child; volume; volume = volume->next) {
		if (!takes_named && !json_is_true(volume, "anonymous"))
			continue;
		if (!volumes_remove(json_string(volume, "name", ""), error))
			cJSON_AddItemToArray(removed, cJSON_Duplicate(volume, true));
		else if (error->code != EBUSY && error->code != ESRCH)
			return -1;
	}
	return 0;
}

static void describe(const char *name, const struct zone_list *list, const cJSON *snapshots,
		     cJSON *volumes)
{
	scoped_memory char *path = path_of(name);
	struct stat file;

	if (stat(path, &file) || !S_ISREG(file.st_mode))
		return;

	cJSON *volume = cJSON_CreateObject();

	json_set_string(volume, "name", name);
	json_set_bool(volume, "anonymous", anonymous_is_name(name));
	json_set_integer(volume, "size_bytes", file.st_size);
	json_set_integer(volume, "used_bytes", file.st_blocks * STAT_BLOCK_BYTES);
	json_set_string(volume, "created", timestamp_format(read_birth_ms(path)).text);
	json_set(volume, "labels", read_labels(path));

	cJSON *users = json_ensure_array(volume, "zones");

	for (size_t i = 0; i < list->count; i++)
		if (is_user(list->items[i].zone, name))
			json_append_string(users, list->items[i].zone->name);
	users = json_ensure_array(volume, "snapshots");
	for (const cJSON *each = snapshots->child; each; each = each->next)
		if (is_needed_by(each, name))
			json_append_string(users, json_string(each, "name", ""));
	cJSON_AddItemToArray(volumes, volume);
}

cJSON *volumes_list(void)
{
	scoped_zone_list struct zone_list list = zones_list();
	scoped_json cJSON *snapshots = snapshots_list();
	scoped_memory struct dirent **entries = NULL;
	scoped_memory char *path = host_state_path(FOLDER);
	int count = scandir(path, &entries, NULL, alphasort);
	cJSON *volumes = cJSON_CreateArray();

	for (int i = 0; i < count; i++) {
		describe(entries[i]->d_name, &list, snapshots, volumes);
		free(entries[i]);
	}
	return volumes;
}

int volumes_open(const char *name, bool is_read_only, struct error *error)
{
	scoped_memory char *path = path_of(name);
	scoped_fd int fd = open(path, (is_read_only ? O_RDONLY : O_RDWR) | O_CLOEXEC);

	if (fd < 0)
		return error_from_errno(error, "cannot open the volume %s", name);
	if (flock(fd, (is_read_only ? LOCK_SH : LOCK_EX) | LOCK_NB))
		return error_set(
			error, EBUSY,
			"the volume %s is in use by a running zone; stop that, mount it :ro in both, or share a host directory",
			name);
	return take_fd(&fd);
}

uint64_t volumes_stamp(const char *name)
{
	scoped_memory char *path = path_of(name);
	struct stat file;

	if (stat(path, &file))
		return 0;
	return (uint64_t)file.st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)file.st_mtim.tv_nsec;
}
