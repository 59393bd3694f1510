#include "agent/anonymous.h"

#include <alcove/init.h>
#include <stdio.h>
#include <string.h>

#include "agent/mounts.h"
#include "base/digest.h"
#include "base/memory.h"
#include "base/scope.h"

#define STEM_LENGTH 48

static struct anonymous_name with_check(const char *stem)
{
	scoped_memory char *text = memory_printf("anonymous-volume-v1 %.*s", STEM_LENGTH, stem);
	struct digest check = digest_of(text, strlen(text));
	struct anonymous_name name;

	(void)snprintf(name.text, sizeof(name.text), "%.*s%.*s", STEM_LENGTH, stem,
		       ANONYMOUS_NAME_LENGTH - STEM_LENGTH, digest_hex(&check));
	return name;
}

struct anonymous_name anonymous_name(const char *zone_id, int number)
{
	scoped_memory char *text = memory_printf("%s %d", zone_id, number);
	struct digest stem = digest_of(text, strlen(text));

	return with_check(digest_hex(&stem));
}

bool anonymous_is_name(const char *name)
{
	return strlen(name) == ANONYMOUS_NAME_LENGTH && !strcmp(with_check(name).text, name);
}

static int add_for_image(cJSON *config, const char *path, struct error *error)
{
	scoped_memory char *target = memory_printf("%s%s", *path == '/' ? "" : "/", path);

	if (mounts_cover(config, target))
		return 0;
	if (mounts_count_volumes(config) == ALCOVE_MAX_VOLUMES)
		return error_set(
			error, EINVAL,
			"a zone can have %d volumes, and the image's VOLUME %.200s would be one more; mount a host directory or a tmpfs there",
			ALCOVE_MAX_VOLUMES, target);

	cJSON *mount = cJSON_CreateObject();

	json_set_string(mount, "target", target);
	cJSON_AddItemToArray(json_ensure_array(config, "mounts"), mount);
	return mounts_check(config, error) ? error_wrap(error, "the image's VOLUME") : 0;
}

int anonymous_add_volumes(cJSON *config, const cJSON *image, const char *zone_id,
			  struct error *error)
{
	int number = 0;
	cJSON *mount;

	for (const cJSON *path = json_first(image, "Volumes"); path; path = path->next)
		if (path->string && add_for_image(config, path->string, error))
			return -1;
	cJSON_ArrayForEach(mount, json_get(config, "mounts")) if (!json_get(mount, "volume") &&
								  !json_get(mount, "source"))
		json_set_string(mount, "volume", anonymous_name(zone_id, number++).text);
	return 0;
}
