#include "agent/model/image_config.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "agent/model/egress.h"
#include "agent/model/health.h"
#include "base/byte_queue.h"
#include "base/memory.h"
#include "base/schema.h"
#include "base/scope.h"
#include "policy/names.h"
#include "policy/port_range.h"

#define BLANKS " \t"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define MAX_WORD_BYTES (128 * KIB) /* Linux's, for one variable */

/* An image may have null, or anything else, in any place. */
static cJSON *ensure(cJSON *settings, const char *key, bool is_array)
{
	const cJSON *member = json_get(settings, key);

	if (is_array ? !cJSON_IsArray(member) : !cJSON_IsObject(member))
		json_set(settings, key, is_array ? cJSON_CreateArray() : cJSON_CreateObject());
	return json_get(settings, key);
}

static cJSON *find_variable(const cJSON *settings, const char *name, size_t length)
{
	cJSON *item, *found = NULL;

	cJSON_ArrayForEach(
		item, json_get(settings, "Env")) if (cJSON_IsString(item) &&
						     !strncmp(item->valuestring, name, length) &&
						     item->valuestring[length] == '=') found = item;
	return found;
}

static void set_variable(cJSON *settings, const char *assignment)
{
	cJSON *variables = ensure(settings, "Env", true);
	cJSON *old = find_variable(settings, assignment, strcspn(assignment, "="));

	if (old)
		cJSON_ReplaceItemViaPointer(variables, old, cJSON_CreateString(assignment));
	else
		json_append_string(variables, assignment);
}

static void expose(cJSON *settings, unsigned int port, const char *protocol)
{
	scoped_memory char *key = memory_printf("%u/%s", port, protocol);

	json_set(ensure(settings, "ExposedPorts", false), key, cJSON_CreateObject());
}

static void expose_zones_ports(cJSON *settings, const struct zone_config *config)
{
	struct published_ports published = egress_list_ports(config);
	struct port_range range;
	struct error ignored;

	for (size_t i = 0; i < published.count; i++)
		expose(settings, published.each[i].inside.zone_port,
		       port_protocol(published.each[i].inside.is_udp));
	for_each(text, config->exposed_ports) {
		port_range_parse(*text, &range, &ignored);
		for (unsigned int port = range.first; port <= range.last; port++)
			expose(settings, port, port_protocol(range.is_udp));
	}
}

static void set_words(cJSON *settings, const char *key, const char *const *words, size_t count)
{
	cJSON_DeleteItemFromObjectCaseSensitive(settings, key);
	if (count)
		json_set(settings, key, cJSON_CreateStringArray(words, (int)count));
}

cJSON *image_config_of_zone(const struct zone_config *config, const struct image *image)
{
	const struct process_config *process = &config->process;
	cJSON *settings = cJSON_IsObject(image->config) ? cJSON_Duplicate(image->config, true)
							: cJSON_CreateObject();

	for_each(assignment, process->env)
		set_variable(settings, *assignment);
	if (config->entrypoint.each)
		set_words(settings, "Entrypoint", config->entrypoint.each,
			  config->entrypoint.count);
	if (config->entrypoint.each || process->command.count)
		set_words(settings, "Cmd", process->command.each, process->command.count);
	if (*process->user)
		json_set_string(settings, "User", process->user);
	if (*process->workdir)
		json_set_string(settings, "WorkingDir", process->workdir);
	for_each(label, config->labels)
		json_set_string(ensure(settings, "Labels", false), label->key, label->value);
	if (config->stop_signal) {
		scoped_memory char *number = memory_printf("%d", (int)config->stop_signal);

		json_set_string(settings, "StopSignal", number);
	}
	expose_zones_ports(settings, config);
	health_add_to_image(&config->healthcheck, settings);
	return settings;
}

/* The cursor is past a '$'. */
static int expand(const cJSON *settings, const char **cursor, struct byte_queue *word,
		  struct error *error)
{
	bool has_braces = **cursor == '{';
	const char *name = *cursor + has_braces;
	size_t length = strspn(name, NAME_CHARACTERS);
	const cJSON *variable = find_variable(settings, name, length);
	const char *value = !length ? "$" : variable ? variable->valuestring + length + 1 : "";

	if (has_braces && (!length || name[length] != '}'))
		return error_set(error, ENOTSUP, "only $NAME and ${NAME} are supported");
	if (word->length + strlen(value) > MAX_WORD_BYTES)
		return error_set(error, E2BIG, "it is too long once its variables are filled in");
	byte_queue_append(word, value, strlen(value));
	*cursor = name + length + has_braces;
	return 0;
}

/* Reads up to one of the ends that is not quoted, as a shell would, and past any blanks after it.
 */
static char *take_word(const cJSON *settings, const char **cursor, const char *ends,
		       struct error *error)
{
	__attribute__((cleanup(byte_queue_clear))) struct byte_queue word = {0};
	char quote = 0;

	while (**cursor && (quote || !strchr(ends, **cursor))) {
		char next = *(*cursor)++;

		if (quote ? next == quote : next == '"' || next == '\'')
			quote = quote ? 0 : next;
		else if (next == '\\' && **cursor &&
			 (!quote || (quote == '"' && strchr("\"$\\", **cursor))))
			byte_queue_append(&word, (*cursor)++, 1);
		else if (next != '$' || quote == '\'')
			byte_queue_append(&word, &next, 1);
		else if (expand(settings, cursor, &word, error))
			return NULL;
	}
	if (quote) {
		error_set(error, EINVAL, "a quotation is not closed");
		return NULL;
	}
	*cursor += strspn(*cursor, BLANKS);
	byte_queue_append(&word, "", 1);
	return memory_printf("%s", byte_queue_front(&word));
}

/* NULL unless the text is a JSON array of strings. */
static cJSON *parse_array(const char *text)
{
	cJSON *array = *text == '[' ? json_parse(text, &(struct error){0}) : NULL, *item;

	cJSON_ArrayForEach(item, array) if (!cJSON_IsString(item))
	{
		cJSON_Delete(array);
		return NULL;
	}
	return array;
}

static int change_command(cJSON *settings, const char *key, const char *text, struct error *error)
{
	(void)error;
	json_set(settings, key,
		 parse_array(text)
			 ?: cJSON_CreateStringArray((const char *[]){"/bin/sh", "-c", text}, 3));
	return 0;
}

/* "A=1 B=2", or "A all the rest". No pair sees the variables that its own line sets. */
static int change_pairs(cJSON *settings, const char *key, const char *text, struct error *error)
{
	scoped_json cJSON *before = cJSON_Duplicate(settings, true);
	bool is_variable = !strcmp(key, "Env");

	for (bool is_first = true; *text; is_first = false) {
		scoped_memory char *name = take_word(before, &text, "=" BLANKS, error);
		bool is_single = *text != '=';

		if (!name)
			return -1;
		if (!*name || (is_single && (!is_first || !*text)) ||
		    (is_variable && strchr(name, '=')))
			return error_set(error, EINVAL, "give NAME=VALUE");
		text += !is_single;

		scoped_memory char *value =
			take_word(before, &text, is_single ? "" : BLANKS, error);

		if (!value)
			return -1;

		scoped_memory char *assignment = memory_printf("%s=%s", name, value);

		if (is_variable)
			set_variable(settings, assignment);
		else
			json_set_string(ensure(settings, key, false), name, value);
	}
	return 0;
}

static int change_text(cJSON *settings, const char *key, const char *text, struct error *error)
{
	scoped_memory char *word = take_word(settings, &text, "", error);

	if (!word || (!strcmp(key, "StopSignal") && names_signal(word, error) < 0))
		return -1;

	const char *old = json_string(settings, key, "");
	bool is_relative = !strcmp(key, "WorkingDir") && *word != '/';
	scoped_memory char *joined = memory_printf("%s/%s", strcmp(old, "/") ? old : "", word);

	json_set_string(settings, key, is_relative ? joined : word);
	return 0;
}

static int change_ports(cJSON *settings, const char *key, const char *text, struct error *error)
{
	(void)key;
	while (*text) {
		scoped_memory char *word = take_word(settings, &text, BLANKS, error);
		char *protocol = word;
		uint16_t port;

		if (!word || port_parse(strsep(&protocol, "/"), &port, error))
			return -1;
		if (protocol && strcmp(protocol, "tcp") != 0 && strcmp(protocol, "udp") != 0)
			return error_set(error, EINVAL, "give PORT, PORT/tcp or PORT/udp");
		expose(settings, port, protocol ?: "tcp");
	}
	return 0;
}

static int change_volumes(cJSON *settings, const char *key, const char *text, struct error *error)
{
	scoped_json cJSON *paths = parse_array(text);
	cJSON *volumes = ensure(settings, key, false), *item;

	cJSON_ArrayForEach(item, paths) json_set(volumes, item->valuestring, cJSON_CreateObject());
	while (!paths && *text) {
		scoped_memory char *path = take_word(settings, &text, BLANKS, error);

		if (!path)
			return -1;
		json_set(volumes, path, cJSON_CreateObject());
	}
	return json_get(volumes, "") ? error_set(error, EINVAL, "a volume needs a path") : 0;
}

static const struct instruction {
	const char *name, *key;
	int (*apply)(cJSON *settings, const char *key, const char *text, struct error *error);
} instructions[] = {
	{"CMD", "Cmd", change_command},		{"ENTRYPOINT", "Entrypoint", change_command},
	{"ENV", "Env", change_pairs},		{"EXPOSE", "ExposedPorts", change_ports},
	{"LABEL", "Labels", change_pairs},	{"STOPSIGNAL", "StopSignal", change_text},
	{"USER", "User", change_text},		{"VOLUME", "Volumes", change_volumes},
	{"WORKDIR", "WorkingDir", change_text},
};

static const struct instruction *find_instruction(const char *name, size_t length)
{
	for (size_t i = 0; i < ARRAY_LENGTH(instructions); i++)
		if (length == strlen(instructions[i].name) &&
		    !strncasecmp(name, instructions[i].name, length))
			return &instructions[i];
	return NULL;
}

int image_config_change(cJSON *settings, const char *line, bool *sets_command, struct error *error)
{
	const char *name = line + strspn(line, BLANKS);
	size_t length = strcspn(name, "=" BLANKS);
	const struct instruction *instruction = find_instruction(name, length);
	/* Podman also takes "CMD=sh". */
	const char *rest = name + length + (name[length] == '=');
	scoped_memory char *text = memory_printf("%s", rest + strspn(rest, BLANKS));

	if (!instruction)
		return error_set(
			error, ENOTSUP,
			"the change '%.*s' is not supported; use CMD, ENTRYPOINT, ENV, EXPOSE, LABEL, STOPSIGNAL, USER, VOLUME or WORKDIR",
			length < 40 ? (int)length : 40, name);
	for (char *end = text + strlen(text); end > text && strchr(BLANKS, end[-1]);)
		*--end = '\0';
	if (!*text || strchr(text, '\n'))
		return error_set(error, EINVAL, "the change %s needs a value, on one line",
				 instruction->name);
	if (instruction->apply(settings, instruction->key, text, error))
		return error_wrap(error, "the change %s", instruction->name);
	*sets_command |= !strcmp(instruction->key, "Cmd");
	/* The old arguments were meant for the old entry point. */
	if (!strcmp(instruction->key, "Entrypoint") && !*sets_command)
		cJSON_DeleteItemFromObjectCaseSensitive(settings, "Cmd");
	return 0;
}
