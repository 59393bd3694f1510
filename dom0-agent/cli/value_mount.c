/* The value of -v. */
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/scope.h"
#include "cli/remote/address.h"
#include "cli/values.h"

/* As in Docker, a host directory that is missing is made; here with the caller's own rights. */
static void make_folders(char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		(void)mkdir(path, 0755);
		*slash = '/';
	}
	(void)mkdir(path, 0755);
}

static int parse_flags(cJSON *mount, char *flags, struct error *error)
{
	for (const char *flag; (flag = strsep(&flags, ",:"));) {
		if (!strcmp(flag, "ro") || !strcmp(flag, "rw"))
			json_set_bool(mount, "read_only", !strcmp(flag, "ro"));
		else if (!strcmp(flag, "idmap") || !strcmp(flag, "review"))
			json_set_bool(mount, flag, true);
		else
			return error_set(error, EINVAL,
					 "'%s' is not one of ro, rw, idmap and review", flag);
	}
	return 0;
}

int value_mount(cJSON *object, const char *key, const char *value, struct error *error)
{
	scoped_memory char *copy = memory_printf("%s", value);
	char *rest = copy;
	char *source = strsep(&rest, ":");
	const char *target = strsep(&rest, ":");
	cJSON *mount = cJSON_CreateObject();

	cJSON_AddItemToArray(json_ensure_array(object, key), mount);
	if (*source == '/' && !target) {
		json_set_string(mount, "target", source);
		return 0;
	}
	if (!*source || !target || *target != '/')
		return error_set(
			error, EINVAL,
			"'%s' is not VOLUME:/PATH or /HOST/PATH:/PATH, with :ro, :idmap or :review after it, or /PATH alone",
			value);
	json_set_string(mount, "target", target);
	if (parse_flags(mount, rest, error))
		return -1;
	if (*source != '/' && *source != '.')
		return value_string(mount, "volume", source, error);
	if (!address_is_remote())
		make_folders(source);
	return value_path(mount, "source", source, error);
}
