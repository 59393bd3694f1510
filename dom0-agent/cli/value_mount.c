/* The values of -v and --mount. */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/pattern.h"
#include "base/scope.h"
#include "base/units.h"
#include "cli/remote/address.h"
#include "cli/values.h"
#include "protocol/config_keys.h"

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
		/* Those ask for SELinux's labels, for a Mac's caching, or for what holds anyway. */
		else if (!pattern_matches("^(z|Z|cached|delegated|consistent|r?private)$", flag))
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

/* Cuts off the next field. As in CSV, one in double quotes may hold commas, and "" for a quote. */
static char *take_field(char **rest, struct error *error)
{
	char *field = *rest, *to = field, *at = field + 1;

	if (*field != '"')
		return strsep(rest, ",");
	while (*at && (*at != '"' || at[1] == '"')) {
		*to++ = *at;
		at += 1 + (*at == '"');
	}
	if (!*at || (*++at && *at != ',')) {
		error_set(error, EINVAL, "a field that starts with a quote must end with one");
		return NULL;
	}
	*rest = *at ? at + 1 : NULL;
	*to = '\0';
	return field;
}

static const struct long_key {
	const char *pattern;
	const char *type; /* of the only mounts that have it, or NULL */
	const char *key;
	option_parser *parse;
} long_keys[] = {
	{"^type$", NULL, "type", value_string},
	{"^(source|src)$", NULL, "source", value_string},
	{"^(target|dst|destination)$", NULL, "target", value_string},
	{"^(readonly|ro)$", NULL, "read_only", options_parse_flag},
	{"^consistency$", NULL, "needless", value_string},
	{"^idmap$", "bind", "idmap", options_parse_flag},
	{"^review$", "bind", "review", options_parse_flag},
	{"^tmpfs-size$", "tmpfs", "size", value_size},
	{"^tmpfs-mode$", "tmpfs", "mode", value_string},
};

static int parse_field(cJSON *fields, const char *field, struct error *error)
{
	const char *equals = strchrnul(field, '=');
	scoped_memory char *name = memory_printf("%.*s", (int)(equals - field), field);

	if (pattern_matches("^(bind-propagation=r?private|volume-driver=local)$", field))
		return 0;
	for (const struct long_key *each = long_keys; each < long_keys + ARRAY_LENGTH(long_keys);
	     each++) {
		if (!pattern_matches(each->pattern, name))
			continue;
		if (!*equals && each->parse != options_parse_flag)
			return error_set(error, EINVAL, "%s needs = and a value", name);
		return each->parse(fields, each->key, *equals ? equals + 1 : "true", error);
	}
	if (pattern_matches("^bind-", name))
		return error_set(
			error, ENOTSUP,
			"%.40s is not supported: mounts do not pass between two kernels; mount each folder by itself",
			name);
	if (pattern_matches("^volume-", name))
		return error_set(
			error, ENOTSUP,
			"%.40s is not supported: a volume is one whole local disk; see 'alcove volume create --help'",
			name);
	return error_set(
		error, EINVAL,
		"'%.40s' is not one of type, source, target, readonly, idmap, review, tmpfs-size and tmpfs-mode",
		name);
}

static int add_tmpfs(cJSON *config, const cJSON *fields, struct error *error)
{
	const char *target = json_string(fields, "target", ""),
		   *mode = json_string(fields, "mode", "1777");
	int64_t bytes = json_integer(fields, "size", 0);
	scoped_memory char *size = bytes ? memory_printf(",size=%" PRId64, bytes) : NULL;
	scoped_memory char *text = memory_printf("%s:mode=%s%s%s", target, mode, size ?: "",
						 json_is_true(fields, "read_only") ? ",ro" : "");

	if (json_get(fields, "source") || strchr(target, ':'))
		return error_set(error, EINVAL,
				 "a tmpfs has no source, and no colon in its target");
	if (!pattern_matches("^0?[0-7]{1,4}$", mode))
		return error_set(error, EINVAL,
				 "the mode '%.20s' is not an octal number such as 1770", mode);
	return value_list(config, CONFIG_KEY(tmpfs), text, error);
}

/* Unlike -v, it makes no folder on the host. */
static int add_mount(cJSON *mounts, const cJSON *fields, bool is_bind, struct error *error)
{
	const char *source = json_string(fields, "source", "");
	cJSON *mount = cJSON_Duplicate(fields, true);

	cJSON_AddItemToArray(mounts, mount);
	for (const char *const *key = (const char *[]){"type", "source", "needless", NULL}; *key;
	     key++)
		cJSON_DeleteItemFromObjectCaseSensitive(mount, *key);
	if (!is_bind)
		return *source ? value_string(mount, "volume", source, error) : 0;
	if (*source != '/' && *source != '.')
		return error_set(error, EINVAL,
				 "a bind needs a source that starts with / or a dot");
	return value_path(mount, "source", source, error);
}

int value_long_mount(cJSON *object, const char *key, const char *value, struct error *error)
{
	scoped_memory char *copy = memory_printf("%s", value);
	scoped_json cJSON *fields = cJSON_CreateObject();

	for (char *rest = copy; rest;) {
		size_t column = (size_t)(rest - copy) + 1;
		const char *field = take_field(&rest, error);

		if (!field || parse_field(fields, field, error))
			return error_wrap(error, "column %zu", column);
	}

	const char *type = json_string(fields, "type", "volume");

	if (!pattern_matches("^(bind|volume|tmpfs)$", type))
		return error_set(error, ENOTSUP,
				 "the type '%.20s' is not one of bind, volume and tmpfs", type);
	if (*json_string(fields, "target", "") != '/')
		return error_set(error, EINVAL, "it needs target=/PATH");
	for (const struct long_key *each = long_keys; each < long_keys + ARRAY_LENGTH(long_keys);
	     each++)
		if (each->type && json_get(fields, each->key) && strcmp(each->type, type) != 0)
			return error_set(error, EINVAL, "only type=%s has a %s", each->type,
					 each->key);
	if (!strcmp(type, "tmpfs"))
		return add_tmpfs(object, fields, error);
	return add_mount(json_ensure_array(object, key), fields, !strcmp(type, "bind"), error);
}
