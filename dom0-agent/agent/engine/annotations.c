#include "agent/engine/annotations.h"

#include "agent/engine/bundle.h"
#include "agent/engine/sizing.h"
#include "agent/model/config.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/oci_bundle.h"

#define OURS "io.alcove."

typedef int annotation_reader(cJSON *config, const char *key, const char *text,
			      struct error *error);

static int read_word(cJSON *config, const char *key, const char *text, struct error *error)
{
	(void)error;
	json_set_string(config, key, text);
	return 0;
}

/* Not split at spaces, which a method-and-path rule has. */
static int read_list(cJSON *config, const char *key, const char *text, struct error *error)
{
	(void)error;
	while (*(text += strspn(text, ", \t\r\n"))) {
		size_t length = strcspn(text, ",\n");

		while (strchr(" \t\r", text[length - 1]))
			length--;

		scoped_memory char *item = memory_printf("%.*s", (int)length, text);

		json_append_string(json_ensure_array(config, key), item);
		text += length;
	}
	return 0;
}

static int read_json(cJSON *config, const char *key, const char *text, struct error *error)
{
	cJSON *value = json_parse(text, error);

	if (value)
		json_set(config, key, value);
	return value ? 0 : -1;
}

static int read_size(cJSON *config, const char *key, const char *text, struct error *error)
{
	size_t length = strlen(text);
	/* Kubernetes writes "512Mi". */
	scoped_memory char *size =
		memory_printf("%s%s", text, length && text[length - 1] == 'i' ? "B" : "");
	uint64_t bytes;

	if (units_parse_size(size, &bytes, error))
		return -1;
	json_set_integer(config, key, (int64_t)bytes);
	return 0;
}

static int read_count(cJSON *config, const char *key, const char *text, struct error *error)
{
	int64_t count;

	if (units_parse_integer(text, &count, error))
		return -1;
	json_set_integer(config, key, count);
	return 0;
}

static const struct {
	const char *name, *key;
	annotation_reader *read;
	bool grants_authority;
} known[] = {
	{OURS "network", CONFIG_KEY(network), read_word, true},
	{OURS "allow", CONFIG_KEY(allow), read_list, true},
	{OURS "secrets", CONFIG_KEY(secrets), read_list, true},
	{OURS "policy", CONFIG_KEY(policy), read_json, true},
	/* Any workload can ask its Workload API for any audience. */
	{OURS "audience", CONFIG_KEY(audiences), read_list, false},
	{OURS "memory", CONFIG_KEY(memory_bytes), read_size, false},
	{OURS "cpus", CONFIG_KEY(cpus), read_count, false},
};

/* Podman names itself so, and adds an image's own annotations to those of its user. */
static bool may_be_from_image(const cJSON *annotations)
{
	return json_get(annotations, "io.container.manager");
}

static int apply(cJSON *config, const cJSON *annotations, const cJSON *annotation,
		 struct error *error)
{
	for (size_t i = 0; i < ARRAY_LENGTH(known); i++) {
		if (strcmp(known[i].name, annotation->string) != 0)
			continue;
		if (known[i].grants_authority && may_be_from_image(annotations))
			return error_set(
				error, EACCES,
				"under this engine an image could have set it; use containerd, or 'alcove run'");
		return known[i].read(config, known[i].key, annotation->valuestring, error);
	}
	return error_set(error, EINVAL,
			 "there is no such annotation; 'alcove-oci features' lists them");
}

static cJSON *describe_engine(const cJSON *bundle, struct engine_place place)
{
	const cJSON *annotations = json_get(bundle, "annotations");
	const char *namespace = json_string(annotations, OCI_CRI "sandbox-namespace", NULL);
	const char *pod = json_string(annotations, OCI_CRI "sandbox-name", NULL);
	cJSON *engine = cJSON_CreateObject();

	json_set_string(engine, "cgroup", place.cgroup);
	if (oci_asks_for_gateway(bundle))
		json_set_integer(engine, "listening_pid", place.stand_in);
	json_set_bool(engine, "has_host_tree",
		      oci_is_sandbox(bundle) || bundle_mounts_need_host(bundle));
	if (namespace && pod && !may_be_from_image(annotations)) {
		json_set_string(engine, "namespace", namespace);
		json_set_string(engine, "pod", pod);
	}
	return engine;
}

struct zone_config *annotations_make_config(const cJSON *bundle, const char *name,
					    struct engine_place place,
					    const struct alcove_host_info *info,
					    struct error *error)
{
	const cJSON *annotations = json_get(bundle, "annotations");
	scoped_json cJSON *config = cJSON_CreateObject();

	json_set_string(config, CONFIG_KEY(image),
			json_string(json_get(bundle, "root"), "path", ""));
	json_set(config, CONFIG_KEY(command),
		 cJSON_Duplicate(json_get(json_get(bundle, "process"), "args"), true));
	json_set(config, CONFIG_KEY(engine), describe_engine(bundle, place));
	json_set_bool(config, CONFIG_KEY(auto_remove), true);
	sizing_set(config, bundle, place.cgroup, info);
	for (const cJSON *each = json_first(bundle, "annotations"); each; each = each->next) {
		if (strncmp(each->string, OURS, strlen(OURS)) != 0 ||
		    !apply(config, annotations, each, error))
			continue;
		error_wrap(error, "annotation %.64s", each->string);
		return NULL;
	}
	if (!json_get(config, CONFIG_KEY(network)))
		json_set_string(config, CONFIG_KEY(network),
				oci_asks_for_gateway(bundle) ? "gateway" : "engine");
	if (name)
		json_set_string(config, CONFIG_KEY(name), name);
	return config_decode(config, error);
}
