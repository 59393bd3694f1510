#include "agent/zone/snapshots.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "agent/host/host.h"
#include "agent/zone/store.h"
#include "agent/zone/volumes.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"

#define FOLDER "snapshots"
#define RECORD_NAME "snapshot.json"
#define UNBOUND_NAME "unbound" /* an empty file */
#define RECORD_VERSION 1
#define CHUNK_BYTES (256 << 10)

static int open_store(struct error *error)
{
	scoped_memory char *path = host_state_path(FOLDER);

	return file_open_folder(path, error);
}

/* Returns an array of the names in it, sorted. */
static cJSON *list_names(int folder)
{
	cJSON *names = cJSON_CreateArray();
	scoped_memory struct dirent **entries = NULL;
	int count = scandirat(folder, ".", &entries, NULL, alphasort);

	for (int i = 0; i < count; free(entries[i++]))
		if (strcmp(entries[i]->d_name, ".") != 0 && strcmp(entries[i]->d_name, "..") != 0)
			json_append_string(names, entries[i]->d_name);
	return names;
}

static char *make_debris_name(void)
{
	return memory_printf(".%08x%08x", arc4random(), arc4random());
}

static void set_number(cJSON *object, const char *key, uint64_t number)
{
	scoped_memory char *text = memory_printf("%016" PRIx64, number);

	json_set_string(object, key, text);
}

static uint64_t number_in(const cJSON *text)
{
	return strtoull(cJSON_GetStringValue(text) ?: "", NULL, 16);
}

static cJSON *make_record(const struct zone *zone)
{
	cJSON *record = cJSON_CreateObject(), *volumes = json_ensure_object(record, "volumes");
	struct lineage lineage = {.founded_ms = zone_granted_ms(zone)};

	memcpy(lineage.parent, zone->id, ZONE_ID_LENGTH);
	json_set_integer(record, "created_ms", timestamp_now());
	json_set(record, "lineage", lineage_encode(&lineage));
	json_set(record, "config", cJSON_Duplicate(zone->config->document, true));
	json_set(record, "image", cJSON_Duplicate(zone->image.document, true));
	for_each(mount, zone->config->mounts)
		if (mount->volume)
			set_number(volumes, mount->volume, volumes_stamp(mount->volume));
	return record;
}

static int refuse_taken(const char *name, struct error *error)
{
	return error_set(error, EEXIST, "there is a snapshot named %s already", name);
}

int snapshots_draft(const struct zone *zone, const char *name, struct snapshot *snapshot,
		    struct error *error)
{
	scoped_fd int store = open_store(error);

	if (store < 0)
		return -1;
	if (name && !faccessat(store, name, F_OK, 0))
		return refuse_taken(name, error);
	snapshot->draft_name = make_debris_name();
	if (mkdirat(store, snapshot->draft_name, 0700) ||
	    (snapshot->folder = openat(store, snapshot->draft_name, O_DIRECTORY | O_CLOEXEC)) < 0)
		return error_from_errno(error,
					"cannot make a folder in " HOST_STATE_FOLDER "/" FOLDER);
	snapshot->record = make_record(zone);
	return 0;
}

/* Of its size and of each block that is not all zeros, so that a backup may make or fill holes. */
static int sum_file(int folder, const char *name, uint64_t *sum, struct error *error)
{
	static const char zeros[DISK_BLOCK_BYTES];
	scoped_memory char *chunk = memory_resize(NULL, CHUNK_BYTES);
	scoped_fd int fd = openat(folder, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	ssize_t length = 0;

	*sum = (uint64_t)lseek(fd, 0, SEEK_END);
	for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0; at += length) {
		at -= at % DISK_BLOCK_BYTES;
		if ((length = pread(fd, chunk, CHUNK_BYTES, at)) <= 0)
			break;
		for (ssize_t start = 0; start < length; start += DISK_BLOCK_BYTES) {
			size_t bytes = (size_t)MIN(length - start, DISK_BLOCK_BYTES);

			if (memcmp(chunk + start, zeros, bytes) != 0)
				*sum = XXH64(chunk + start, bytes, *sum + (uint64_t)(at + start));
		}
	}
	return length < 0 || errno != ENXIO ? error_from_errno(error, "cannot read %s", name) : 0;
}

/* The state has checksums within it, and the budget goes on changing. */
static bool is_summed(const char *name)
{
	return strcmp(name, SNAPSHOT_STATE_NAME) != 0 && strcmp(name, STORE_BUDGET_NAME) != 0 &&
	       strcmp(name, STORE_IMAGE_NAME) != 0;
}

static uint64_t sum_record(const cJSON *record)
{
	scoped_memory char *text = cJSON_PrintUnformatted(record);

	return XXH64(text, strlen(text), 0);
}

static int seal(const struct snapshot *snapshot, struct error *error)
{
	scoped_json cJSON *names = list_names(snapshot->folder), *whole = cJSON_CreateObject();
	cJSON *sums = json_ensure_object(snapshot->record, "files");

	for (const cJSON *name = names->child; name; name = name->next) {
		scoped_fd int fd =
			openat(snapshot->folder, name->valuestring, O_RDONLY | O_CLOEXEC);
		uint64_t sum = 0;

		if (fd < 0 || fsync(fd))
			return error_from_errno(error, "cannot write %s", name->valuestring);
		if (is_summed(name->valuestring) &&
		    sum_file(snapshot->folder, name->valuestring, &sum, error))
			return -1;
		set_number(sums, name->valuestring, sum);
	}
	json_set(whole, "snapshot", cJSON_Duplicate(snapshot->record, true));
	set_number(whole, "checksum", sum_record(snapshot->record));
	return json_write_versioned(snapshot->folder, RECORD_NAME, whole, RECORD_VERSION, true,
				    error);
}

int snapshots_finish(struct snapshot *snapshot, const char *name, struct error *error)
{
	scoped_fd int store = open_store(error);

	if (store < 0 || seal(snapshot, error))
		return -1;
	if (renameat2(store, snapshot->draft_name, store, name, RENAME_NOREPLACE))
		return errno == EEXIST ? refuse_taken(name, error)
				       : error_from_errno(error, "cannot name the snapshot");
	free(snapshot->draft_name);
	snapshot->draft_name = NULL;
	return fsync(store) ? error_from_errno(error, "cannot write the snapshot's name") : 0;
}

static int refuse_unknown(const char *name, struct error *error)
{
	return error_set(error, ESRCH, "there is no snapshot named %s", name);
}

static int open_record(const char *name, struct snapshot *snapshot, struct error *error)
{
	scoped_fd int store = open_store(error);

	if (store < 0)
		return -1;
	if ((snapshot->folder = openat(store, name, O_DIRECTORY | O_CLOEXEC)) < 0)
		return errno == ENOENT
			       ? refuse_unknown(name, error)
			       : error_from_errno(error, "cannot open the snapshot %s", name);

	scoped_json cJSON *whole =
		json_read_versioned(snapshot->folder, RECORD_NAME, RECORD_VERSION, error);

	snapshot->record = cJSON_DetachItemFromObjectCaseSensitive(whole, "snapshot");
	if (snapshot->record &&
	    number_in(json_get(whole, "checksum")) == sum_record(snapshot->record))
		return 0;
	if (whole)
		error_set(error, EBADMSG, "the checksum of " RECORD_NAME " is wrong");
	if (error->code == EPROTONOSUPPORT)
		return error_wrap(error, "the snapshot %s needs a newer release", name);
	error->code = error->code == ENOENT ? EBADMSG : error->code;
	return error_wrap(error, "the snapshot %s is damaged", name);
}

static int check_files(const struct snapshot *snapshot, struct error *error)
{
	for (const cJSON *file = json_first(snapshot->record, "files"); file; file = file->next) {
		uint64_t sum = 0;

		if (faccessat(snapshot->folder, file->string, F_OK, 0))
			return error_set(error, EBADMSG, "its file %s is missing", file->string);
		if (is_summed(file->string) &&
		    sum_file(snapshot->folder, file->string, &sum, error))
			return -1;
		if (sum != number_in(file))
			return error_set(error, EBADMSG, "the checksum of its file %s is wrong",
					 file->string);
	}
	return 0;
}

int snapshots_open(const char *name, struct snapshot *snapshot, struct error *error)
{
	if (open_record(name, snapshot, error))
		return -1;
	for (const cJSON *each = json_first(snapshot->record, "volumes"); each; each = each->next)
		if (number_in(each) != volumes_stamp(each->string))
			return error_set(
				error, EBUSY,
				"the volume %s has changed since the snapshot %s had it mounted",
				each->string, name);
	return check_files(snapshot, error) ? error_wrap(error, "the snapshot %s is damaged", name)
					    : 0;
}

void snapshots_close(struct snapshot *snapshot)
{
	struct error error;
	scoped_fd int store = snapshot->draft_name ? open_store(&error) : -1;

	if (store >= 0 && file_remove_directory(store, snapshot->draft_name, &error))
		warnx("%s", error.message);
	scope_close(&snapshot->folder);
	free(snapshot->draft_name);
	cJSON_Delete(snapshot->record);
	*snapshot = NO_SNAPSHOT;
}

int snapshots_remove(const char *name, struct error *error)
{
	scoped_memory char *debris = make_debris_name();
	scoped_fd int store = open_store(error);

	if (store < 0)
		return -1;

	bool is_renamed = !renameat(store, name, store, debris);

	if (!is_renamed && errno == ENOENT)
		return refuse_unknown(name, error);
	/* A full disk may have no room for the new name, and this is how room is made. */
	if (file_remove_directory(store, is_renamed ? debris : name, error))
		return -1;
	return fsync(store) ? error_from_errno(error, "cannot remove the snapshot %s", name) : 0;
}

int snapshots_abandon(const char *name, struct error *error)
{
	scoped_memory char *mark = memory_printf("%s/" UNBOUND_NAME, name);
	scoped_fd int store = open_store(error);

	return faccessat(store, mark, F_OK, 0) ? snapshots_remove(name, error) : 0;
}

int snapshots_unbind(const char *name, struct error *error)
{
	scoped_opened struct snapshot snapshot = NO_SNAPSHOT;

	if (open_record(name, &snapshot, error))
		return -1;
	if (mknodat(snapshot.folder, UNBOUND_NAME, S_IFREG | 0600, 0) && errno != EEXIST)
		return error_from_errno(error, "cannot unbind the snapshot %s", name);
	return 0;
}

static cJSON *describe(const char *name)
{
	scoped_opened struct snapshot snapshot = NO_SNAPSHOT;
	cJSON *item = cJSON_CreateObject();
	struct stat state = {0};
	struct error error;

	json_set_string(item, "name", name);
	if (open_record(name, &snapshot, &error)) {
		json_set_string(item, "error", error.message);
		return item;
	}

	const cJSON *config = json_get(snapshot.record, "config");

	fstatat(snapshot.folder, SNAPSHOT_STATE_NAME, &state, 0);
	json_set_string(item, "zone", lineage_decode(json_get(snapshot.record, "lineage")).parent);
	json_set_string(item, "zone_name", json_string(config, CONFIG_KEY(name), ""));
	json_set_string(item, "image", json_string(config, CONFIG_KEY(image), ""));
	json_set_string(item, "image_digest",
			image_decode(json_get(snapshot.record, "image")).digest);
	json_set_string(item, "created",
			timestamp_format(json_integer(snapshot.record, "created_ms", 0)).text);
	json_set_integer(item, "state_bytes", state.st_size);

	cJSON *volumes = json_ensure_array(item, "volumes");

	for (const cJSON *each = json_first(snapshot.record, "volumes"); each; each = each->next)
		json_append_string(volumes, each->string);
	return item;
}

cJSON *snapshots_list(void)
{
	struct error ignored;
	scoped_fd int store = open_store(&ignored);
	scoped_json cJSON *names = list_names(store);
	cJSON *list = cJSON_CreateArray();

	for (const cJSON *name = names->child; name; name = name->next)
		if (*name->valuestring != '.')
			cJSON_AddItemToArray(list, describe(name->valuestring));
	return list;
}

void snapshots_sweep(void)
{
	struct error error;
	scoped_fd int store = open_store(&error);
	scoped_json cJSON *names = list_names(store);

	for (const cJSON *name = names->child; name; name = name->next)
		if (*name->valuestring == '.' &&
		    file_remove_directory(store, name->valuestring, &error))
			warnx("%s", error.message);
}
