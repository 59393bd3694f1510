#include "cli/credentials.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "base/units.h"
#include "policy/registry_name.h"

#define FILE_NAME "credentials.json"
#define FILE_VERSION 1

/* Under which Docker files its own registry. */
#define DEFAULT_REGISTRY_KEY "https://index.docker.io/v1/"
#define HELPER_TOKEN_USER "<token>"
#define HELPER_HAS_NONE "credentials not found"

static const cJSON *find_member(const cJSON *config, const char *table, const char *registry)
{
	char name[REGISTRY_NAME_BYTES];
	struct error ignored;

	for (const cJSON *item = json_first(config, table); item; item = item->next)
		if (item->string && !registry_name_parse(item->string, name, &ignored) &&
		    !strcmp(name, registry))
			return item;
	return NULL;
}

static cJSON *make_credentials(const char *user, const char *secret)
{
	cJSON *credentials = cJSON_CreateObject();

	if (!strcmp(user, HELPER_TOKEN_USER)) {
		json_set_string(credentials, "identity_token", secret);
	} else if (*user) {
		json_set_string(credentials, "username", user);
		json_set_string(credentials, "password", secret);
	}
	return credentials;
}

static cJSON *read_entry(const cJSON *entry, struct error *error)
{
	const char *token = json_string(entry, "identitytoken", "");
	const char *encoded = json_string(entry, "auth", "");

	if (*token)
		return make_credentials(HELPER_TOKEN_USER, token);
	if (!*encoded)
		return make_credentials(json_string(entry, "username", ""),
					json_string(entry, "password", ""));

	scoped_memory char *pair = base64_decode_text(encoded);
	char *colon = pair ? strchr(pair, ':') : NULL;

	if (!colon) {
		error_set(
			error, EINVAL,
			"Docker's config.json has an \"auth\" that is not base64 of USER:PASSWORD");
		return NULL;
	}
	*colon = '\0';
	return make_credentials(pair, colon + 1);
}

/* Returns what it printed, to be freed. Helpers print their failures there too. */
static char *run_helper(char *program, const char *server, int *status, struct error *error)
{
	scoped_fd int input = spawn_memory_file(server, strlen(server), error);
	scoped_fd int output = spawn_memory_file(NULL, 0, error);
	struct spawn spawn = {.path = program,
			      .arguments = (char *[]){program, "get", NULL},
			      .environment = environ,
			      .fds = (int[]){input, output, STDERR_FILENO},
			      .fd_count = 3};
	size_t length;

	if (input < 0 || output < 0)
		return NULL;
	*status = spawn_run(&spawn, -1, -1, error);
	if (*status < 0) {
		error_set(error, error->code, "cannot run %s, which Docker's config.json names: %s",
			  program, strerror(error->code));
		return NULL;
	}
	lseek(output, 0, SEEK_SET);
	return file_read_fd(output, MIB, &length, error);
}

static cJSON *ask_helper(const char *helper, const char *registry, struct error *error)
{
	const char *server = strcmp(registry, REGISTRY_DEFAULT) ? registry : DEFAULT_REGISTRY_KEY;
	scoped_memory char *program = memory_printf("docker-credential-%s", helper);
	int status = 0;
	scoped_memory char *text = run_helper(program, server, &status, error);

	if (!text)
		return NULL;
	if (status && strstr(text, HELPER_HAS_NONE))
		return cJSON_CreateObject();
	if (status) {
		error_set(error, EIO, "%s failed: %.*s", program, (int)strcspn(text, "\n"), text);
		return NULL;
	}

	scoped_json cJSON *answer = json_parse(text, error);

	if (!answer) {
		error_wrap(error, "the answer of %s", program);
		return NULL;
	}
	return make_credentials(json_string(answer, "Username", ""),
				json_string(answer, "Secret", ""));
}

/* Answers as credentials_find does. */
static cJSON *docker_credentials_find(const cJSON *config, const char *registry,
				      struct error *error)
{
	const char *helper = cJSON_GetStringValue(find_member(config, "credHelpers", registry));

	if (!helper)
		helper = json_string(config, "credsStore", "");
	if (*helper)
		return ask_helper(helper, registry, error);
	return read_entry(find_member(config, "auths", registry), error);
}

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
