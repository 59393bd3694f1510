#include "cli/values.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/pattern.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "cli/remote/address.h"
#include "protocol/config_keys.h"

#define MAX_ENV_FILE_BYTES MIB
#define BLANKS " \t"

int value_string(cJSON *object, const char *key, const char *value, struct error *error)
{
	(void)error;
	json_set_string(object, key, value);
	return 0;
}

int value_list(cJSON *object, const char *key, const char *value, struct error *error)
{
	(void)error;
	json_append_string(json_ensure_array(object, key), value);
	return 0;
}

int value_network(cJSON *object, const char *key, const char *value, struct error *error)
{
	if (!strcmp(value, "host") || strchr(value, ':'))
		return error_set(
			error, EINVAL,
			"a zone has its own kernel, and shares no other's network; give gateway, none or a private network's name");
	if (!strcmp(value, "bridge") || !strcmp(value, "default"))
		return value_string(object, key, "gateway", error);
	if (!strcmp(value, "gateway") || !strcmp(value, "none") || !strcmp(value, "engine"))
		return value_string(object, key, value, error);
	if (json_has_string(json_first(object, CONFIG_KEY(networks)), value))
		return 0;
	return value_list(object, CONFIG_KEY(networks), value, error);
}

int value_integer(cJSON *object, const char *key, const char *value, struct error *error)
{
	int64_t number;

	if (units_parse_integer(value, &number, error))
		return -1;
	json_set_integer(object, key, number);
	return 0;
}

int value_decimal(cJSON *object, const char *key, const char *value, struct error *error)
{
	double number;

	if (units_parse_decimal(value, &number, error))
		return -1;
	json_set(object, key, cJSON_CreateNumber(number));
	return 0;
}

int value_size(cJSON *object, const char *key, const char *value, struct error *error)
{
	uint64_t bytes;

	if (units_parse_size(value, &bytes, error))
		return -1;
	json_set_integer(object, key, (int64_t)bytes);
	return 0;
}

int value_duration(cJSON *object, const char *key, const char *value, struct error *error)
{
	uint64_t milliseconds;

	if (units_parse_duration(value, &milliseconds, error))
		return -1;
	json_set_integer(object, key, (int64_t)milliseconds);
	return 0;
}

/* Returns a copy of the text before the separator. rest is what follows it, or NULL. */
static char *split(const char *text, char separator, const char **rest)
{
	const char *end = strchrnul(text, separator);

	*rest = *end ? end + 1 : NULL;
	return memory_printf("%.*s", (int)(end - text), text);
}

int value_pair(cJSON *object, const char *key, const char *value, struct error *error)
{
	const char *rest;
	scoped_memory char *name = split(value, '=', &rest);

	if (!*name)
		return error_set(error, EINVAL, "'%s' is not KEY=VALUE", value);
	json_set_string(json_ensure_object(object, key), name, rest ? rest : "");
	return 0;
}

int value_path(cJSON *object, const char *key, const char *value, struct error *error)
{
	if (address_is_remote() && *value != '/')
		return error_set(
			error, EINVAL,
			"under " ADDRESS_VARIABLE
			" '%s' is a path on that host, and must be absolute; 'alcove cp' sends files from here",
			value);

	scoped_memory char *path =
		address_is_remote() ? memory_printf("%s", value) : realpath(value, NULL);

	if (!path)
		return error_from_errno(error, "%s", value);
	json_set_string(object, key, path);
	return 0;
}

int value_json_file(cJSON *object, const char *key, const char *value, struct error *error)
{
	if (json_get(object, key))
		return error_set(error, EINVAL, "only one file can be given");

	cJSON *contents = json_read_file(AT_FDCWD, value, MIB, error);

	if (contents)
		json_set(object, key, contents);
	return contents ? 0 : -1;
}

int value_entrypoint(cJSON *object, const char *key, const char *value, struct error *error)
{
	(void)error;
	json_set(object, key, cJSON_CreateStringArray(&value, *value ? 1 : 0));
	return 0;
}

static int parse_limit(cJSON *limits, const char *key, const char *value, struct error *error)
{
	return value_integer(limits, key, strcmp(value, "unlimited") != 0 ? value : "-1", error);
}

int value_ulimit(cJSON *object, const char *key, const char *value, struct error *error)
{
	const char *both, *hard;
	scoped_memory char *name = split(value, '=', &both);

	if (!both)
		return error_set(error, EINVAL, "'%s' is not NAME=SOFT[:HARD]", value);

	scoped_memory char *soft = split(both, ':', &hard);
	cJSON *limits = json_ensure_object(json_ensure_object(object, key), name);

	if (parse_limit(limits, "soft", soft, error))
		return -1;
	return parse_limit(limits, "hard", hard ? hard : soft, error);
}

int value_restart(cJSON *object, const char *key, const char *value, struct error *error)
{
	const char *count;
	scoped_memory char *policy = split(value, ':', &count);

	json_set_string(object, key, policy);
	cJSON_DeleteItemFromObjectCaseSensitive(object, CONFIG_KEY(max_restarts));
	return count ? value_integer(object, CONFIG_KEY(max_restarts), count, error) : 0;
}

int value_tail(cJSON *object, const char *key, const char *value, struct error *error)
{
	return value_integer(object, key, strcmp(value, "all") != 0 ? value : "-1", error);
}

int value_env(cJSON *object, const char *key, const char *value, struct error *error)
{
	if (!*value || *value == '=')
		return error_set(error, EINVAL, "'%.64s' names no variable; write NAME=VALUE",
				 value);
	if (strchr(value, '='))
		return value_list(object, key, value, error);

	const char *own = getenv(value);
	scoped_memory char *variable = own ? memory_printf("%s=%s", value, own) : NULL;

	return variable ? value_list(object, key, variable, error) : 0;
}

/* Blanks in a name are refused as Docker does; bytes beyond ASCII there are mostly invisible. */
static bool has_plain_name(const char *line)
{
	for (; *line && *line != '='; line++)
		if ((unsigned char)*line <= ' ' || (unsigned char)*line > '~')
			return false;
	return true;
}

static int parse_env_line(cJSON *object, const char *key, const char *line, struct error *error)
{
	line += strspn(line, BLANKS);
	if (!*line || *line == '#')
		return 0;
	if (!has_plain_name(line))
		return error_set(
			error, EINVAL,
			"the name '%.*s' has a blank or an unusual character; write NAME=VALUE",
			(int)strcspn(line, "="), line);
	return value_env(object, key, line, error);
}

/* Cuts off the next line, which ends in LF, CRLF or CR. */
static char *take_line(char **rest)
{
	char *line = *rest;
	char *end = line + strcspn(line, "\r\n");

	*rest = end + strspn(end, "\r");
	*rest = **rest == '\n' ? *rest + 1 : end + (*end != '\0');
	*end = '\0';
	return line;
}

int value_env_file(cJSON *object, const char *key, const char *value, struct error *error)
{
	scoped_memory char *text = file_read_text(AT_FDCWD, value, MAX_ENV_FILE_BYTES, error);
	char *rest = text;

	if (!text)
		return -1;
	for (size_t number = 1; *rest; number++)
		if (parse_env_line(object, key, take_line(&rest), error))
			return error_wrap(error, "%s, line %zu", value, number);
	return 0;
}

void values_merge_env(struct invocation *invocation)
{
	cJSON *merged = cJSON_DetachItemFromObjectCaseSensitive(invocation->local, "env_file");

	if (!merged)
		return;
	for (const cJSON *variable = json_first(invocation->params, CONFIG_KEY(env)); variable;
	     variable = variable->next)
		json_append_string(merged, variable->valuestring);
	json_set(invocation->params, CONFIG_KEY(env), merged);
}

int value_rate(cJSON *object, const char *key, const char *value, struct error *error)
{
	scoped_memory char *name = memory_printf("%s", value);
	char *rate = name;

	strsep(&rate, "=");
	if (!rate)
		return error_set(error, EINVAL, "'%.64s' is not NAME=RATE", value);
	return (strstr(name, "bytes") ? value_string : value_integer)(
		json_ensure_object(object, key), name, rate, error);
}

static int parse_seccomp(cJSON *object, const char *key, const char *value, struct error *error)
{
	cJSON_DeleteItemFromObjectCaseSensitive(object, key);
	cJSON_DeleteItemFromObjectCaseSensitive(object, CONFIG_KEY(seccomp_profile));
	if (!strcmp(value, "unconfined") || !strcmp(value, "builtin"))
		return value_string(object, key, value, error);
	if (value_json_file(object, CONFIG_KEY(seccomp_profile), value, error))
		return error_wrap(error, "seccomp takes unconfined, builtin or a profile's file");
	return 0;
}

/* Docker also takes a colon, its older spelling. */
int value_security(cJSON *object, const char *key, const char *value, struct error *error)
{
	const char *rest;
	scoped_memory char *name = split(value, value[strcspn(value, "=:")], &rest);

	if (!strcmp(name, "no-new-privileges"))
		return options_parse_flag(object, CONFIG_KEY(no_new_privileges), rest ?: "true",
					  error);
	/* No zone's kernel has SELinux or AppArmor, so these two hold already. */
	if (pattern_matches("^(label[=:]disable|apparmor[=:]unconfined)$", value))
		return 0;
	if (!strcmp(name, "label") || !strcmp(name, "apparmor"))
		return error_set(
			error, ENOTSUP,
			"a zone's kernel has no SELinux or AppArmor; the nearest is seccomp=FILE");
	if (!strcmp(name, "seccomp") && rest && *rest)
		return parse_seccomp(object, key, rest, error);
	return error_set(
		error, EINVAL,
		"'%.64s' is not seccomp=unconfined, seccomp=builtin, seccomp=FILE or no-new-privileges",
		value);
}

int value_moment(cJSON *object, const char *key, const char *value, struct error *error)
{
	int64_t time_ms;

	if (timestamp_parse_moment(value, timestamp_now(), &time_ms, error))
		return -1;
	json_set_integer(object, key, time_ms);
	return 0;
}

int value_filter(cJSON *object, const char *key, const char *value, struct error *error)
{
	if (*value && !strchr(value, '='))
		return error_set(error, EINVAL, "'%.100s', column %zu: = and a value must follow",
				 value, strlen(value) + 1);
	return *value ? value_list(object, key, value, error) : 0;
}

int value_platform(cJSON *object, const char *key, const char *value, struct error *error)
{
	if (!pattern_matches("^(linux|(linux/)?(amd64|x86[_-]64)|linux/amd64/v1)?$", value))
		return error_set(
			error, ENOTSUP,
			"zones run on the host's own CPU, so the platform is linux/amd64 and not '%.64s'",
			value);
	return value_string(object, key, value, error);
}

int value_opposite(cJSON *object, const char *key, const char *value, struct error *error)
{
	if (options_parse_flag(object, key, value, error))
		return -1;
	json_set_bool(object, key, !json_is_true(object, key));
	return 0;
}

int value_label_file(cJSON *object, const char *key, const char *value, struct error *error)
{
	scoped_memory char *text = file_read_text(AT_FDCWD, value, MAX_ENV_FILE_BYTES, error);
	scoped_json cJSON *read = cJSON_CreateObject();
	char *rest = text;

	if (!text)
		return -1;
	for (size_t number = 1; *rest; number++) {
		const char *line = take_line(&rest);

		line += strspn(line, BLANKS);
		if (*line && *line != '#' && value_pair(read, key, line, error))
			return error_wrap(error, "%s, line %zu", value, number);
	}
	for (const cJSON *label = json_first(read, key); label; label = label->next)
		if (!json_get(json_get(object, key), label->string))
			json_set_string(json_ensure_object(object, key), label->string,
					label->valuestring);
	return 0;
}

int value_storage(cJSON *object, const char *key, const char *value, struct error *error)
{
	const char *size;
	scoped_memory char *name = split(value, '=', &size);

	if (strcmp(name, "size") != 0 || !size)
		return error_set(error, EINVAL, "'%.64s' is not size=SIZE", value);
	return value_size(object, key, size, error);
}

static const char *kind_of_test(const cJSON *object)
{
	return cJSON_GetStringValue(json_first(json_get(object, CONFIG_KEY(healthcheck)), "test"))
		       ?: "";
}

static int refuse_both(struct error *error)
{
	return error_set(error, EINVAL, "give either --no-healthcheck or the --health options");
}

static int add_to_check(option_parser *parse, cJSON *object, const char *key, const char *value,
			struct error *error)
{
	if (!strcmp(kind_of_test(object), "NONE"))
		return refuse_both(error);
	return parse(json_ensure_object(object, CONFIG_KEY(healthcheck)), key, value, error);
}

static int parse_shell_test(cJSON *object, const char *key, const char *value, struct error *error)
{
	(void)error;
	json_set(object, key,
		 cJSON_CreateStringArray((const char *[]){"CMD-SHELL", value}, *value ? 2 : 0));
	return 0;
}

int value_health_command(cJSON *object, const char *key, const char *value, struct error *error)
{
	return add_to_check(parse_shell_test, object, key, value, error);
}

int value_health_duration(cJSON *object, const char *key, const char *value, struct error *error)
{
	return add_to_check(value_duration, object, key, value, error);
}

int value_health_count(cJSON *object, const char *key, const char *value, struct error *error)
{
	return add_to_check(value_integer, object, key, value, error);
}

int value_no_health(cJSON *object, const char *key, const char *value, struct error *error)
{
	scoped_json cJSON *flag = cJSON_CreateObject();

	if (options_parse_flag(flag, key, value, error))
		return -1;
	if (!json_is_true(flag, key) || !strcmp(kind_of_test(object), "NONE"))
		return 0;
	if (json_get(object, CONFIG_KEY(healthcheck)))
		return refuse_both(error);
	return value_list(json_ensure_object(object, CONFIG_KEY(healthcheck)), key, "NONE", error);
}
