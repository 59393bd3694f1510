#include "agent/audit/report/files.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "protocol/config_keys.h"

static const char *const fate_names[FILE_FATES] = {
	[FILE_APPLIED] = "applied",
	[FILE_PENDING] = "pending",
	[FILE_DISCARDED] = "discarded",
};

static bool take_path(struct changed_files *files, enum file_fate fate, const cJSON *change)
{
	const char *path = json_string(change, "path", "");
	struct tally_entry *entry = *path ? tally_ensure(&files->paths[fate], path) : NULL;

	if (entry)
		entry->value = (unsigned char)*json_string(change, "status", "?");
	if (fate != FILE_PENDING)
		tally_remove(&files->paths[FILE_PENDING], path);
	if (fate == FILE_APPLIED)
		tally_remove(&files->paths[FILE_DISCARDED], path);
	return entry;
}

static void take_changes(struct changed_files *files, const cJSON *record)
{
	const char *action = json_string(record, "action", "");
	enum file_fate fate = !strcmp(action, "applied")     ? FILE_APPLIED
			      : !strcmp(action, "discarded") ? FILE_DISCARDED
							     : FILE_PENDING;
	int64_t count = json_integer(record, "count", 0), named_count = 0;
	int64_t remaining = json_integer(record, "remaining", -1);
	bool is_clipped = json_is_true(record, "clipped");

	if (!remaining || (fate == FILE_PENDING && json_is_true(record, "is_whole")))
		tally_clear(&files->paths[FILE_PENDING]);
	/* A clipped record's last path may be only the start of one. */
	for (const cJSON *change = json_first(record, "changes");
	     change && (change->next || !is_clipped); change = change->next)
		named_count += take_path(files, fate, change);
	files->open_apply_count -= fate == FILE_APPLIED;
	if (fate != FILE_PENDING) {
		tally_add(&files->counts[fate], count);
		files->lacks_settled_paths |= named_count < count;
	}
	if (remaining < 0)
		return;
	files->counts[FILE_PENDING] = remaining;
	free(files->checked);
	files->checked = memory_printf("%s", json_string(record, "time", ""));
	files->has_run_since = files->is_running;
}

void changed_files_take(struct changed_files *files, const char *type, const cJSON *record)
{
	const cJSON *config = json_get(json_get(record, "params"), "config");

	if (!strcmp(type, "changes"))
		take_changes(files, record);
	else if (!strcmp(json_string(record, "method", ""), "apply"))
		files->open_apply_count +=
			!strcmp(type, "command") - !strcmp(type, "command-failed");
	else if (!strcmp(type, "command") && !files->mounts)
		files->mounts = cJSON_Duplicate(json_get(config, CONFIG_KEY(mounts)), true);
	else if (!strcmp(type, "started"))
		files->is_running = files->has_run_since = true;
	else if (!strcmp(type, "stopped"))
		files->is_running = false;
}

static void describe_mounts(const cJSON *mounts, cJSON *section)
{
	cJSON *reviewed = json_ensure_array(section, "reviewed");
	cJSON *untracked = json_ensure_array(section, "untracked");

	for (const cJSON *mount = mounts ? mounts->child : NULL; mount; mount = mount->next) {
		const char *source = json_string(mount, "source", NULL);

		if (source && json_is_true(mount, "review"))
			json_append_string(reviewed, source);
		else if (source && !json_is_true(mount, "read_only"))
			json_append_string(untracked, source);
	}
}

/* Whatever a path went through, a pending change is its latest, and then a discarded one. */
static bool is_latest(const struct changed_files *files, enum file_fate fate, const char *path)
{
	return fate == FILE_PENDING ||
	       (!tally_find(&files->paths[FILE_PENDING], path) &&
		(fate == FILE_DISCARDED || !tally_find(&files->paths[FILE_DISCARDED], path)));
}

static cJSON *describe_path(const struct changed_files *files, enum file_fate fate,
			    const struct tally_entry *path)
{
	cJSON *entry = cJSON_CreateObject();

	json_set_string(entry, "path", path->key);
	json_set_string(entry, "status", (char[]){(char)path->value, '\0'});
	json_set_string(entry, "fate", fate_names[fate]);
	json_set_bool(entry, "was_applied", tally_find(&files->paths[FILE_APPLIED], path->key));
	json_set_string(entry, "reported_by", fate == FILE_APPLIED ? "host" : "zone");
	return entry;
}

void changed_files_describe(const struct changed_files *files, cJSON *section)
{
	describe_mounts(files->mounts, section);
	for (enum file_fate fate = 0; fate < FILE_FATES; fate++)
		json_set_integer(section, fate_names[fate], files->counts[fate]);
	json_set_string(section, "checked", files->checked);
	json_set_bool(section, "has_run_since", files->has_run_since);
	json_set_bool(section, "lacks_paths",
		      files->lacks_settled_paths ||
			      files->counts[FILE_PENDING] >
				      (int64_t)files->paths[FILE_PENDING].count);

	cJSON *entries = json_ensure_array(section, "entries");

	for (enum file_fate fate = 0; fate < FILE_FATES; fate++)
		for (size_t i = 0; i < files->paths[fate].count; i++) {
			const struct tally_entry *path = &files->paths[fate].entries[i];

			if (is_latest(files, fate, path->key))
				cJSON_AddItemToArray(entries, describe_path(files, fate, path));
		}
}

void changed_files_release(struct changed_files *files)
{
	for (enum file_fate fate = 0; fate < FILE_FATES; fate++)
		tally_clear(&files->paths[fate]);
	cJSON_Delete(files->mounts);
	free(files->checked);
}
