#include "oci/cgroup.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cgroup_tree.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"
#include "oci/systemd.h"
#include "protocol/oci_bundle.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define DEFAULT_PARENT "/alcove-oci/"

static char *read_file(const char *folder, const char *name)
{
	scoped_memory char *path = memory_printf("%s/%s", folder, name);
	struct error ignored;

	return file_read_text(AT_FDCWD, path, MIB, &ignored) ?: memory_printf("%s", "");
}

/* Engines read the figures of all of them. One that is needed and missing shows later. */
static void pass_controllers_on(const char *folder)
{
	scoped_memory char *had = read_file(folder, "cgroup.controllers"),
			   *passed = read_file(folder, "cgroup.subtree_control");
	scoped_memory char *path = memory_printf("%s/cgroup.subtree_control", folder);
	char *rest = strcmp(had, passed) ? had : NULL;
	struct error ignored;

	for (const char *name; (name = strsep(&rest, " \n")) && *name;) {
		scoped_memory char *request = memory_printf("+%s", name);

		file_write_text(AT_FDCWD, path, request, &ignored);
	}
}

static int make(const char *path, struct error *error)
{
	for (size_t length = strlen(CGROUP_ROOT); path[length]; length++) {
		if (path[length] != '/')
			continue;

		scoped_memory char *above = memory_printf("%.*s", (int)length, path);

		mkdir(above, 0755);
		pass_controllers_on(above);
	}
	if (!mkdir(path, 0755))
		return 0;
	if (errno != EEXIST)
		return error_from_errno(error, "cannot make the cgroup %s", path);

	scoped_memory char *events = read_file(path, "cgroup.events");

	if (!strstr(events, "populated 0"))
		return error_set(error, EBUSY, "container's cgroup is not empty: %s", path);
	return 0;
}

int cgroup_prepare(cJSON *json, const char *wanted, bool uses_systemd, struct error *error)
{
	const char *id = json_string(json, "id", "");
	scoped_memory char *below =
		uses_systemd ? systemd_name_scope(json, wanted, error)
			     : memory_printf("%s%s", *wanted == '/' ? "" : DEFAULT_PARENT,
					     *wanted ? wanted : id);

	if (!below)
		return -1;
	for (size_t length = strlen(below); length && below[length - 1] == '/';)
		below[--length] = '\0';
	if (!*below || strstr(below, "/.."))
		return error_set(error, EINVAL,
				 "cgroupsPath: '%.200s' is no cgroup for a container", wanted);

	scoped_memory char *path = memory_printf(CGROUP_ROOT "%s", below);

	if (uses_systemd && !access(path, F_OK))
		return error_set(error, EBUSY, "container's cgroup is not empty: %s", path);
	if (!uses_systemd && make(path, error))
		return -1;
	json_set_string(json, "cgroup", path);
	return 0;
}

int cgroup_open(const cJSON *json, const char *file, int flags)
{
	scoped_memory char *path =
		memory_printf("%s/%s", json_string(json, "cgroup", CGROUP_ROOT "/none"), file);

	return open(path, flags | O_CLOEXEC);
}

int cgroup_limit(const cJSON *json, const cJSON *resources, struct error *error)
{
	scoped_json cJSON *files = resources_list_files(resources);
	scoped_fd int cgroup = cgroup_open(json, ".", O_PATH);

	if (json_get(json, "unit") && systemd_note_limits(json, files, error))
		return -1;
	for (const cJSON *file = files->child; file; file = file->next)
		if ((resources_is_file_of(file->string, "cpu") ||
		     resources_is_file_of(file->string, "cpuset")) &&
		    file_write_text(cgroup, file->string, file->valuestring, error))
			return error_wrap(error, "resources");
	return 0;
}

cJSON *cgroup_list_processes(const cJSON *json)
{
	scoped_memory char *text = read_file(json_string(json, "cgroup", ""), "cgroup.procs");
	cJSON *pids = cJSON_CreateArray();
	char *rest = text;

	for (long pid; (pid = strtol(rest, &rest, 10)) > 0;)
		cJSON_AddItemToArray(pids, cJSON_CreateNumber((double)pid));
	return pids;
}

int64_t cgroup_count_oom_kills(const cJSON *json)
{
	scoped_memory char *events = read_file(json_string(json, "cgroup", ""), "memory.events");
	const char *line = strstr(events, "\noom_kill ");

	return line ? strtoll(strchr(line, ' '), NULL, 10) : 0;
}

int cgroup_remove(const cJSON *json, struct error *error)
{
	const char *path = json_string(json, "cgroup", NULL);

	if (!path)
		return 0;

	scoped_memory char *child = memory_printf("%s/" CGROUP_ZONE_CHILD, path);

	return cgroup_tree_remove(AT_FDCWD, child, error)
		       ? -1
		       : cgroup_tree_remove(AT_FDCWD, path, error);
}
