#include "cli/docker_credentials.h"

#include <string.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "base/units.h"
#include "policy/registry_name.h"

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

cJSON *docker_credentials_find(const cJSON *config, const char *registry, struct error *error)
{
	const char *helper = cJSON_GetStringValue(find_member(config, "credHelpers", registry));

	if (!helper)
		helper = json_string(config, "credsStore", "");
	if (*helper)
		return ask_helper(helper, registry, error);
	return read_entry(find_member(config, "auths", registry), error);
}
