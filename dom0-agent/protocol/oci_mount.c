#include "protocol/oci_mount.h"

#include <string.h>

bool oci_mount_has_option(const cJSON *mount, const char *option)
{
	return json_has_string(json_first(mount, "options"), option);
}

bool oci_mount_is_bind(const cJSON *mount)
{
	return !strcmp(json_string(mount, "type", ""), "bind") ||
	       oci_mount_has_option(mount, "bind") || oci_mount_has_option(mount, "rbind");
}

bool oci_mount_is_recursive(const cJSON *mount)
{
	return oci_mount_has_option(mount, "rbind");
}

bool oci_mount_is_read_only(const cJSON *mount)
{
	bool is_read_only = false;

	for (const cJSON *item = json_first(mount, "options"); item; item = item->next) {
		const char *option = cJSON_GetStringValue(item) ?: "";

		if (!strcmp(option, "ro") || !strcmp(option, "rro") || !strcmp(option, "rw"))
			is_read_only = strcmp(option, "rw") != 0;
	}
	return is_read_only;
}

bool oci_mount_is_engine_shm(const cJSON *mount)
{
	const char *source = json_string(mount, "source", "");

	return oci_mount_is_bind(mount) &&
	       !strcmp(json_string(mount, "destination", ""), "/dev/shm") &&
	       strcmp(source, "/dev/shm") != 0 && !strcmp(strrchr(source, '/') ?: "", "/shm");
}
