#include "oci/pod.h"

#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "oci/bundle.h"
#include "oci/record.h"

static char *namespace_of(const cJSON *container, const char *name)
{
	return memory_printf("/proc/%d/ns/%s", (int)json_integer(container, "pid", 0), name);
}

static const cJSON *find_owner(const cJSON *container, const char *path, const char *name)
{
	for (; container; container = container->next) {
		scoped_memory char *own = namespace_of(container, name);

		if (!strcmp(own, path) && json_get(container, "zone") &&
		    !record_is(container, "stopped"))
			break;
	}
	return container;
}

static bool has_network_of(const cJSON *container, const char *path)
{
	scoped_memory char *own = namespace_of(container, "net");
	struct stat one, other;

	return !stat(own, &one) && !stat(path ?: "/proc/self/ns/net", &other) &&
	       one.st_ino == other.st_ino;
}

int pod_find(const cJSON *bundle, cJSON *params, struct error *error)
{
	static const struct {
		const char *type, *name;
	} shareable[] = {{"network", "net"}, {"pid", "pid"}, {"ipc", "ipc"}, {"uts", "uts"}};
	scoped_json cJSON *containers = NULL;
	const cJSON *sibling = NULL;

	for (size_t i = 0; i < ARRAY_LENGTH(shareable); i++) {
		const char *path = bundle_namespace_path(bundle, shareable[i].type);

		if (!path || strncmp(path, "/proc/", strlen("/proc/")) != 0)
			continue;
		containers = containers ?: records_list();

		const cJSON *owner = find_owner(containers->child, path, shareable[i].name);

		if (!owner)
			continue;
		if (sibling &&
		    !cJSON_Compare(json_get(sibling, "zone"), json_get(owner, "zone"), true))
			return error_set(error, ENOTSUP,
					 "a container cannot share namespaces with two zones");
		sibling = owner;
		json_set_string(params, "zone", json_string(owner, "zone", ""));
		json_set_integer(json_ensure_object(params, "joins"), shareable[i].type,
				 json_integer(owner, "process", 0));
	}
	if (sibling && !has_network_of(sibling, bundle_namespace_path(bundle, "network")))
		return error_set(
			error, ENOTSUP,
			"containers that share any namespace are in one zone, so they must share the network too");
	return 0;
}
