#include "oci/systemd.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <systemd/sd-bus.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"
#include "protocol/oci_bundle.h"

#define LIBRARY "libsystemd.so.0"
#define SD(function) ((typeof(&(function)))dlsym(library, #function))
#define SLICE_SUFFIX ".slice"
#define START_TIMEOUT_MS 30000
#define US_PER_SECOND 1000000ULL

/* "a-b.slice" lies in "a.slice". */
static char *path_of_slice(const char *slice)
{
	size_t length = strlen(slice) - strlen(SLICE_SUFFIX);
	char *path = memory_printf("%s", "");

	for (size_t end = 1; end <= length && *slice != '-'; end++) {
		if (end < length && slice[end] != '-')
			continue;

		scoped_memory char *above = path;

		path = memory_printf("%s/%.*s" SLICE_SUFFIX, above, (int)end, slice);
	}
	return path;
}

char *systemd_name_scope(cJSON *json, const char *wanted, struct error *error)
{
	scoped_memory char *copy =
		*wanted ? memory_printf("%s", wanted)
			: memory_printf(":alcove:%s", json_string(json, "id", ""));
	char *name = copy;
	const char *slice = strsep(&name, ":"), *prefix = strsep(&name, ":");

	slice = *slice ? slice : "system.slice";
	if (!name || strpbrk(wanted, " /") ||
	    strcmp(strrchr(slice, '.') ?: "", SLICE_SUFFIX) != 0) {
		error_set(
			error, EINVAL,
			"expected cgroupsPath to be of format \"slice:prefix:name\" for systemd cgroups, got \"%.200s\"",
			wanted);
		return NULL;
	}

	scoped_memory char *unit = memory_printf("%s-%s.scope", prefix, name),
			   *above = path_of_slice(slice);

	json_set_string(json, "unit", unit);
	json_set_string(json, "slice", slice);
	return memory_printf("%s/%s", above, unit);
}

/*
 * The arguments are as sd_bus_message_append() takes them. The library is loaded only now: it
 * brings six more with it, and an engine runs this program several times for each container.
 */
static int call_manager(struct error *error, const char *method, const char *types, ...)
{
	void *library = dlopen(LIBRARY, RTLD_LAZY);
	sd_bus_error failure = SD_BUS_ERROR_NULL;
	sd_bus *bus = NULL;
	va_list arguments;

	if (!library)
		return error_set(error, ENOENT, "systemd: %s", dlerror());

	int result = SD(sd_bus_open_system)(&bus);

	va_start(arguments, types);
	if (result >= 0)
		result = SD(sd_bus_call_methodv)(bus, "org.freedesktop.systemd1",
						 "/org/freedesktop/systemd1",
						 "org.freedesktop.systemd1.Manager", method,
						 &failure, NULL, types, arguments);
	va_end(arguments);
	if (result < 0)
		error_set(error, EIO, "systemd: %s: %s", method,
			  failure.message ?: strerror(-result));
	SD(sd_bus_error_free)(&failure);
	SD(sd_bus_close_unref)(bus);
	return result < 0 ? -1 : 0;
}

static bool is_in_scope(const cJSON *json, pid_t pid)
{
	scoped_memory char *path = memory_printf("/proc/%d/cgroup", pid);
	struct error ignored;
	scoped_memory char *text = file_read_text(AT_FDCWD, path, 64 * KIB, &ignored);

	return text && strstr(text, json_string(json, "unit", ""));
}

int systemd_start_scope(const cJSON *json, pid_t pid, struct error *error)
{
	const char *unit = json_string(json, "unit", "");
	uint64_t deadline_ms = clock_monotonic_ms() + START_TIMEOUT_MS;

	if (call_manager(error, "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", 5, "PIDs",
			 "au", 1, pid, "Slice", "s", json_string(json, "slice", ""), "Delegate",
			 "b", true, "DefaultDependencies", "b", false, "CollectMode", "s",
			 "inactive-or-failed", 0))
		return -1;
	/* The call only queues a job. */
	while (!is_in_scope(json, pid)) {
		if (clock_monotonic_ms() > deadline_ms)
			return error_set(error, ETIMEDOUT, "systemd has not started %s", unit);
		poll(NULL, 0, 1);
	}
	return 0;
}

static int set_number(const cJSON *json, const char *property, uint64_t value, struct error *error)
{
	return call_manager(error, "SetUnitProperties", "sba(sv)", json_string(json, "unit", ""),
			    true, 1, property, "t", value);
}

int systemd_note_limits(const cJSON *json, const cJSON *files, struct error *error)
{
	const char *weight = json_string(files, "cpu.weight", NULL),
		   *most = json_string(files, "cpu.max", NULL);

	if (weight && set_number(json, "CPUWeight", strtoull(weight, NULL, 10), error))
		return -1;
	if (!most)
		return 0;

	uint64_t quota = strtoull(most, NULL, 10),
		 period = strtoull(strchrnul(most, ' '), NULL, 10) ?: RESOURCES_CPU_PERIOD_US;

	return set_number(json, "CPUQuotaPerSecUSec",
			  quota ? quota * US_PER_SECOND / period : UINT64_MAX, error);
}
