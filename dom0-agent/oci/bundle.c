#include "oci/bundle.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/memory.h"
#include "base/scope.h"
#include "protocol/api.h"
#include "protocol/oci_bundle.h"

static int resolve(cJSON *object, const char *key, const char *folder, struct stat *file,
		   struct error *error)
{
	const char *given = json_string(object, key, "");
	scoped_memory char *path =
		*given == '/' ? memory_printf("%s", given) : memory_printf("%s/%s", folder, given);
	scoped_memory char *real = realpath(path, NULL);

	if (!*given)
		return error_set(error, EINVAL, "'%s' is missing", key);
	if (!real || stat(real, file))
		return errno == ENOENT ? error_set(error, ENOENT, "%s does not exist", path)
				       : error_from_errno(error, "%s", path);
	json_set_string(object, key, real);
	return 0;
}

static int resolve_bind(cJSON *mount, const char *folder, struct error *error)
{
	struct stat file = {0};
	struct statvfs memory;

	if (resolve(mount, "source", folder, &file, error))
		return -1;

	const char *source = json_string(mount, "source", "");

	if (!S_ISDIR(file.st_mode) && !S_ISREG(file.st_mode))
		return error_set(
			error, ENOTSUP,
			"%s is a socket, pipe or device, which does not reach into another kernel",
			source);
	if (oci_mount_is_engine_shm(mount) && !statvfs(source, &memory)) {
		scoped_memory char *size =
			memory_printf("size=%lu", memory.f_blocks * memory.f_frsize);

		json_append_string(json_ensure_array(mount, "options"), size);
	}
	return 0;
}

static int resolve_all(cJSON *bundle, const char *folder, struct error *error)
{
	const cJSON *mounts = json_get(bundle, "mounts");
	struct stat root = {0};

	if (!cJSON_IsObject(bundle))
		return error_set(error, EINVAL, "config.json must hold a JSON object");
	if (resolve(json_get(bundle, "root"), "path", folder, &root, error))
		return error_wrap(error, "rootfs");
	if (!S_ISDIR(root.st_mode))
		return error_set(error, ENOTDIR, "rootfs: it is not a directory");
	for (cJSON *mount = mounts ? mounts->child : NULL; mount; mount = mount->next)
		if (oci_mount_is_bind(mount) && resolve_bind(mount, folder, error))
			return error_wrap(error, "mounts: %s",
					  json_string(mount, "destination", ""));
	return 0;
}

/* Docker asks for the host's network by a path, where others leave the namespace out. */
static void drop_own_network(cJSON *bundle)
{
	cJSON *list = json_get(json_get(bundle, "linux"), "namespaces");
	struct stat own, named;

	for (cJSON *each = list ? list->child : NULL; each; each = each->next) {
		if (strcmp(json_string(each, "type", ""), "network") != 0 ||
		    stat(json_string(each, "path", ""), &named) ||
		    stat("/proc/self/ns/net", &own) || named.st_dev != own.st_dev ||
		    named.st_ino != own.st_ino)
			continue;
		cJSON_Delete(cJSON_DetachItemViaPointer(list, each));
		return;
	}
}

cJSON *bundle_read(const char *folder, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/config.json", folder);
	cJSON *bundle = json_read_file(AT_FDCWD, path, API_MAX_REQUEST_BYTES / 2, error);

	drop_own_network(bundle);
	if (!bundle || !resolve_all(bundle, folder, error))
		return bundle;
	cJSON_Delete(bundle);
	return NULL;
}

const char *bundle_namespace_path(const cJSON *bundle, const char *type)
{
	for (const cJSON *each = json_first(json_get(bundle, "linux"), "namespaces"); each;
	     each = each->next)
		if (!strcmp(json_string(each, "type", ""), type))
			return json_string(each, "path", "");
	return NULL;
}
