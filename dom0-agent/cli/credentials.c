#include "cli/credentials.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"
#include "cli/docker_credentials.h"

#define FILE_NAME "credentials.json"
#define FILE_VERSION 1

/* Returns NULL if the environment names no such folder. */
static char *locate(const char *variable, const char *under_home)
{
	const char *folder = getenv(variable), *home = getenv("HOME");

	if (folder && *folder)
		return memory_printf("%s", folder);
	return home && *home ? memory_printf("%s/%s", home, under_home) : NULL;
}

/* A file that is not there reads as an empty object. */
static cJSON *read_optional(const char *folder, const char *name, struct error *error)
{
	if (!folder)
		return cJSON_CreateObject();

	scoped_memory char *path = memory_printf("%s/%s", folder, name);
	cJSON *document = json_read_file(AT_FDCWD, path, MIB, error);

	return !document && error->code == ENOENT ? cJSON_CreateObject() : document;
}

static cJSON *read_own(const char *config_home, struct error *error)
{
	cJSON *document = read_optional(config_home, "alcove/" FILE_NAME, error);

	if (!document || (cJSON_IsObject(document) &&
			  json_integer(document, "version", FILE_VERSION) == FILE_VERSION))
		return document;
	error_set(error, EPROTO, "%s/alcove/" FILE_NAME " is not of version %d; remove it",
		  config_home, FILE_VERSION);
	cJSON_Delete(document);
	return NULL;
}

cJSON *credentials_find(const char *registry, struct error *error)
{
	scoped_memory char *config_home = locate("XDG_CONFIG_HOME", ".config");
	scoped_json cJSON *own = read_own(config_home, error);
	const cJSON *saved = json_get(json_get(own, "registries"), registry);

	if (!own || saved)
		return cJSON_Duplicate(saved, true);

	scoped_memory char *docker_folder = locate("DOCKER_CONFIG", ".docker");
	scoped_json cJSON *docker = read_optional(docker_folder, "config.json", error);

	return docker ? docker_credentials_find(docker, registry, error) : NULL;
}

static int open_locked_folder(const char *config_home, struct error *error)
{
	if (!config_home)
		return error_set(error, ENOENT, "set HOME, under which credentials are kept");

	scoped_memory char *path = memory_printf("%s/alcove", config_home);

	mkdir(config_home, 0700);
	mkdir(path, 0700);

	scoped_fd int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0 || flock(folder, LOCK_EX))
		return error_from_errno(error, "cannot open %s", path);
	return take_fd(&folder);
}

/* NULL credentials remove the registry's. Returns whether it had any, or -1. */
static int update(const char *registry, const cJSON *credentials, struct error *error)
{
	scoped_memory char *config_home = locate("XDG_CONFIG_HOME", ".config");
	scoped_fd int folder = open_locked_folder(config_home, error);
	scoped_json cJSON *document = folder < 0 ? NULL : read_own(config_home, error);

	if (!document)
		return -1;
	json_set_integer(document, "version", FILE_VERSION);

	cJSON *registries = json_ensure_object(document, "registries");
	scoped_json cJSON *old = cJSON_DetachItemFromObjectCaseSensitive(registries, registry);

	if (credentials)
		json_set(registries, registry, cJSON_Duplicate(credentials, true));

	scoped_memory char *text = cJSON_Print(document);

	return file_replace(folder, FILE_NAME, text, true, error) ? -1 : old != NULL;
}

int credentials_save(const char *registry, const cJSON *credentials, struct error *error)
{
	return update(registry, credentials, error) < 0 ? -1 : 0;
}

int credentials_forget(const char *registry, struct error *error)
{
	return update(registry, NULL, error);
}
