#include "oci/container.h"

#include <alcove/init.h>
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/place.h"
#include "base/scope.h"
#include "base/units.h"

#define CONTAINER_NAME "state.json"
#define CONTAINER_VERSION 1
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-."
/* In /proc/PID/stat, counted from the first after the program's name. */
#define START_TIME_FIELD 20

static const char *root;

void containers_use_root(const char *path)
{
	root = path;
}

static char *path_of(const char *id, struct error *error)
{
	if (*id && !id[strspn(id, ID_CHARACTERS)] && strlen(id) <= NAME_MAX &&
	    strcmp(id, ".") != 0 && strcmp(id, "..") != 0)
		return memory_printf("%s/%s", root, id);
	error_set(
		error, EINVAL,
		"invalid container ID format: '%.100s' must be made of letters, digits, '_', '+', '-' and '.'",
		id);
	return NULL;
}

static int open_folder(const char *id, bool locks, struct container *container, struct error *error)
{
	scoped_memory char *path = path_of(id, error);
	struct stat folder;

	if (!path)
		return -1;
	container->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (container->folder < 0 && errno != ENOENT)
		return error_from_errno(error, "cannot open %s", path);
	/* It may be deleted while this waits. */
	if (container->folder < 0 || (locks && flock(container->folder, LOCK_EX)) ||
	    fstat(container->folder, &folder) || !folder.st_nlink)
		return error_set(error, ESRCH, "container does not exist: %s", id);
	return 0;
}

static cJSON *blank(const char *id)
{
	cJSON *json = cJSON_CreateObject();

	json_set_string(json, "id", id);
	return json;
}

static int make_root(struct error *error)
{
	scoped_fd int top = open(*root == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
	scoped_fd int made = place_open(top, root, true, error);

	return made < 0 ? -1 : 0;
}

int container_create(const char *id, struct container *container, struct error *error)
{
	scoped_memory char *path = path_of(id, error);

	if (!path || (access(root, F_OK) && make_root(error)))
		return -1;
	if (mkdir(path, 0700))
		return errno == EEXIST
			       ? error_set(error, EEXIST, "container with id exists: %s", id)
			       : error_from_errno(error, "cannot make %s", path);
	container->json = blank(id);
	return open_folder(id, true, container, error);
}

static int load(const char *id, bool locks, struct container *container, struct error *error)
{
	if (open_folder(id, locks, container, error))
		return -1;
	container->json =
		json_read_versioned(container->folder, CONTAINER_NAME, CONTAINER_VERSION, error);
	if (!container->json && error->code == ENOENT)
		container->json = blank(id);
	return container->json ? 0 : -1;
}

int container_lock(const char *id, struct container *container, struct error *error)
{
	return load(id, true, container, error);
}

int container_read(const char *id, struct container *container, struct error *error)
{
	return load(id, false, container, error);
}

int container_save(const struct container *container, struct error *error)
{
	return json_write_versioned(container->folder, CONTAINER_NAME, container->json,
				    CONTAINER_VERSION, false, error);
}

int container_remove(const struct container *container, struct error *error)
{
	scoped_memory char *path = path_of(json_string(container->json, "id", ""), error);

	return path ? file_remove_directory(AT_FDCWD, path, error) : -1;
}

void container_close(struct container *container)
{
	scope_close(&container->folder);
	cJSON_Delete(container->json);
	*container = CONTAINER_NONE;
}

cJSON *containers_list(void)
{
	cJSON *list = cJSON_CreateArray();
	scoped_memory struct dirent **entries = NULL;
	int count = scandir(root, &entries, NULL, alphasort);
	struct error ignored;

	for (int i = 0; i < count; i++) {
		scoped_container struct container container = CONTAINER_NONE;

		if (!container_read(entries[i]->d_name, &container, &ignored))
			cJSON_AddItemToArray(list, cJSON_Duplicate(container.json, true));
		free(entries[i]);
	}
	return list;
}

static int64_t read_start_time(pid_t pid)
{
	scoped_memory char *path = memory_printf("/proc/%d/stat", pid);
	struct error ignored;
	scoped_memory char *text = file_read_text(AT_FDCWD, path, 4 * KIB, &ignored);
	const char *field = text ? strrchr(text, ')') : NULL;

	for (int i = 0; field && i < START_TIME_FIELD; i++)
		field = strchr(field + 1, ' ');
	return field ? strtoll(field, NULL, 10) : -1;
}

void container_set_stand_in(cJSON *json, pid_t pid)
{
	json_set_integer(json, "pid", pid);
	json_set_integer(json, "start_time", read_start_time(pid));
}

int container_open_stand_in(const cJSON *json)
{
	pid_t pid = (pid_t)json_integer(json, "pid", 0);
	scoped_fd int pidfd = pidfd_open(pid, 0);

	if (pidfd < 0 || read_start_time(pid) != json_integer(json, "start_time", 0) ||
	    poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0))
		return -1;
	return take_fd(&pidfd);
}

const char *container_status(const cJSON *json)
{
	scoped_fd int pidfd = container_open_stand_in(json);

	return pidfd < 0 ? "stopped" : json_string(json, "phase", "creating");
}

bool container_is(const cJSON *json, const char *status)
{
	return !strcmp(container_status(json), status);
}

bool container_is_first(const cJSON *json)
{
	return json_integer(json, "process", 0) == ALCOVE_MAIN_PROCESS;
}

cJSON *container_describe(const cJSON *json)
{
	static const char *const copied[] = {"bundle", "rootfs", "created", "zone", NULL};
	const char *status = container_status(json);
	cJSON *state = cJSON_CreateObject();

	json_set_string(state, "ociVersion", OCI_VERSION);
	json_set_string(state, "id", json_string(json, "id", ""));
	json_set_integer(state, "pid",
			 strcmp(status, "stopped") ? json_integer(json, "pid", 0) : 0);
	json_set_string(state, "status", status);
	for (const char *const *key = copied; *key; key++)
		json_set_string(state, *key, json_string(json, *key, ""));
	if (json_first(json, "annotations"))
		json_set(state, "annotations",
			 cJSON_Duplicate(json_get(json, "annotations"), true));
	json_set_string(state, "owner", "root");
	return state;
}

cJSON *container_target(const cJSON *json)
{
	cJSON *params = cJSON_CreateObject();

	json_set_string(params, "zone", json_string(json, "zone", ""));
	json_set_integer(params, "process", json_integer(json, "process", ALCOVE_MAIN_PROCESS));
	return params;
}
