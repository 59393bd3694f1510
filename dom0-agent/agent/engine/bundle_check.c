#include "agent/engine/bundle_check.h"

#include <errno.h>
#include <string.h>

#include "agent/model/seccomp_profile.h"
#include "agent/model/words.h"
#include "base/pattern.h"

/* clang-format off */
#define ID_RANGE FIELD_INTEGER, .max = UINT32_MAX - 1
#define ANY_NUMBER FIELD_NUMBER, .min = -0x1p63, .max = 0x1p64
#define STRINGS FIELD_STRING, .shape = FIELD_LIST
#define PATHS FIELD_STRING, FIELD_LIST, .check = check_path
/* clang-format on */

#define NO_USER_NAMESPACE "a zone has a kernel of its own in place of a user namespace"
#define NO_HOST_HARDWARE "a zone has no share in the host's devices"
#define NO_SCHEDULING "Alcove sets no scheduling policy; let the command set its own"

static int check_path(const char *path, struct error *error)
{
	return *path == '/' ? 0
			    : error_set(error, EINVAL, "'%.200s' must be an absolute path", path);
}

static int check_version(const char *version, struct error *error)
{
	if (strncmp(version, "1.", 2) != 0)
		return error_set(error, ENOTSUP, "version '%.20s' is not supported; 1.x is",
				 version);
	return 0;
}

static int check_cgroup_file(const char *name, struct error *error)
{
	if (!pattern_matches("^(cpu|cpuset|memory|pids|hugetlb)\\.[A-Za-z0-9_.]+$", name))
		return error_set(error, ENOTSUP,
				 "'%.64s' is not a file of cpu, cpuset, memory or pids", name);
	return 0;
}

static const struct field user_fields[] = {
	{"uid", ID_RANGE},
	{"gid", ID_RANGE},
	{"umask", FIELD_INTEGER, .max = 0777},
	{"additionalGids", ID_RANGE, .shape = FIELD_LIST},
	{0},
};

static const struct field capability_fields[] = {
	{"bounding", STRINGS},	  {"effective", STRINGS}, {"permitted", STRINGS},
	{"inheritable", STRINGS}, {"ambient", STRINGS},	  {0},
};

static const struct field rlimit_fields[] = {
	{"type", FIELD_STRING, .is_required = true},
	{"soft", FIELD_NUMBER, .is_required = true, .max = 0x1p64},
	{"hard", FIELD_NUMBER, .is_required = true, .max = 0x1p64},
	{0},
};

static const struct field process_fields[] = {
	{"args", STRINGS, .is_required = true},
	{"env", FIELD_STRING, FIELD_LIST, .check = words_check_variable},
	{"cwd", FIELD_STRING, .is_required = true, .check = check_path},
	{"terminal", .type = FIELD_BOOL},
	{"user", FIELD_OBJECT, .members = user_fields},
	{"capabilities", FIELD_OBJECT, .members = capability_fields},
	{"rlimits", FIELD_OBJECT, FIELD_LIST, .members = rlimit_fields},
	{"noNewPrivileges", .type = FIELD_BOOL},
	{"oomScoreAdj", FIELD_INTEGER, .min = -1000, .max = 1000},
	{"scheduler", .refusal = NO_SCHEDULING},
	{"ioPriority", .refusal = NO_SCHEDULING},
	{"execCPUAffinity", .refusal = NO_SCHEDULING},
	{0},
};

static const struct field memory_fields[] = {
	{"limit", ANY_NUMBER},
	{"reservation", ANY_NUMBER},
	{"disableOOMKiller", .refusal = "cgroup v2 cannot do without it"},
	{0},
};

static const struct field cpu_fields[] = {
	{"shares", FIELD_INTEGER, .max = UINT32_MAX},
	{"quota", ANY_NUMBER},
	{"period", FIELD_INTEGER, .max = UINT32_MAX},
	{"burst", ANY_NUMBER},
	{"idle", FIELD_INTEGER, .max = 1},
	{"cpus", .type = FIELD_STRING},
	{"mems", .type = FIELD_STRING},
	{"realtimeRuntime", .refusal = NO_SCHEDULING},
	{"realtimePeriod", .refusal = NO_SCHEDULING},
	{0},
};

static const struct field pids_fields[] = {{"limit", ANY_NUMBER}, {0}};

static const struct field resource_fields[] = {
	{"memory", FIELD_OBJECT, .members = memory_fields},
	{"cpu", FIELD_OBJECT, .members = cpu_fields},
	{"pids", FIELD_OBJECT, .members = pids_fields},
	{"devices", FIELD_OBJECT, .shape = FIELD_LIST},
	{"unified", FIELD_STRING, FIELD_MAP, .check = check_cgroup_file},
	{"blockIO", .refusal = NO_HOST_HARDWARE},
	{"network", .refusal = "cgroup v2 has no network classes or priorities"},
	{"rdma", .refusal = NO_HOST_HARDWARE},
	{0},
};

static const char *const namespace_types[] = {"pid", "network", "mount", "ipc",
					      "uts", "cgroup",	"time",	 NULL};

static const struct field namespace_fields[] = {
	{"type", FIELD_STRING, .is_required = true, .choices = namespace_types},
	{"path", .type = FIELD_STRING},
	{0},
};

static const struct field device_fields[] = {
	{"type", FIELD_STRING, .is_required = true},
	{"path", FIELD_STRING, .is_required = true, .check = check_path},
	{"major", ID_RANGE},
	{"minor", ID_RANGE},
	{"fileMode", ID_RANGE},
	{"uid", ID_RANGE},
	{"gid", ID_RANGE},
	{0},
};

static const struct field syscall_fields[] = {
	{"names", STRINGS, .is_required = true},
	{"action", FIELD_STRING, .is_required = true},
	{"errnoRet", FIELD_INTEGER, .max = UINT16_MAX},
	{"args", FIELD_OBJECT, FIELD_LIST, .members = seccomp_profile_argument_fields},
	{0},
};

static const struct field seccomp_fields[] = {
	{"defaultAction", FIELD_STRING, .is_required = true},
	{"defaultErrnoRet", FIELD_INTEGER, .max = UINT16_MAX},
	{"architectures", STRINGS},
	{"flags", STRINGS},
	{"syscalls", FIELD_OBJECT, FIELD_LIST, .members = syscall_fields},
	{"listenerPath", .refusal = "a listener on the host cannot serve another kernel"},
	{0},
};

static const char *const propagations[] = {"private", "rprivate", "", NULL};

static const struct field linux_fields[] = {
	{"namespaces", FIELD_OBJECT, FIELD_LIST, .members = namespace_fields},
	{"devices", FIELD_OBJECT, FIELD_LIST, .members = device_fields},
	{"cgroupsPath", .type = FIELD_STRING},
	{"resources", FIELD_OBJECT, .members = resource_fields},
	{"sysctl", FIELD_STRING, FIELD_MAP, .check = words_check_sysctl},
	{"seccomp", FIELD_OBJECT, .members = seccomp_fields},
	{"rootfsPropagation", FIELD_STRING, .choices = propagations},
	{"maskedPaths", PATHS},
	{"readonlyPaths", PATHS},
	{"uidMappings", .refusal = NO_USER_NAMESPACE},
	{"gidMappings", .refusal = NO_USER_NAMESPACE},
	{"timeOffsets", .refusal = "a zone's clocks start with its kernel"},
	{"intelRdt",
	 .refusal = "only 'alcove run --isolation dedicated' gives a zone cache of its own"},
	{"personality", .refusal = "let the command set its own, with setarch"},
	{"memoryPolicy", .refusal = "a zone has one memory node"},
	{"netDevices", .refusal = NO_HOST_HARDWARE},
	{0},
};

static const struct field mount_fields[] = {
	{"destination", FIELD_STRING, .is_required = true},
	{"source", .type = FIELD_STRING},
	{"type", .type = FIELD_STRING},
	{"options", STRINGS},
	{"uidMappings", .refusal = NO_USER_NAMESPACE},
	{"gidMappings", .refusal = NO_USER_NAMESPACE},
	{0},
};

static const struct field hook_fields[] = {
	{"path", FIELD_STRING, .is_required = true, .check = check_path},
	{"args", STRINGS},
	{"env", STRINGS},
	{"timeout", FIELD_INTEGER, .min = 1, .max = INT32_MAX / 1000},
	{0},
};

static const struct field hooks_fields[] = {
	{"prestart", FIELD_OBJECT, FIELD_LIST, .members = hook_fields},
	{"createRuntime", FIELD_OBJECT, FIELD_LIST, .members = hook_fields},
	{"createContainer",
	 .refusal = "a program of the host cannot enter the namespaces of another kernel"},
	{"startContainer", FIELD_OBJECT, FIELD_LIST, .members = hook_fields},
	{"poststart", FIELD_OBJECT, FIELD_LIST, .members = hook_fields},
	{"poststop", FIELD_OBJECT, FIELD_LIST, .members = hook_fields},
	{0},
};

static const struct field root_fields[] = {
	{"path", FIELD_STRING, .is_required = true},
	{"readonly", .type = FIELD_BOOL},
	{0},
};

static const struct field bundle_fields[] = {
	{"ociVersion", FIELD_STRING, .is_required = true, .check = check_version},
	{"root", FIELD_OBJECT, .is_required = true, .members = root_fields},
	{"process", FIELD_OBJECT, .is_required = true},
	{"hostname", .type = FIELD_STRING},
	{"domainname", .type = FIELD_STRING},
	{"mounts", FIELD_OBJECT, FIELD_LIST, .members = mount_fields},
	{"hooks", FIELD_OBJECT, .members = hooks_fields},
	{"annotations", FIELD_STRING, .shape = FIELD_MAP},
	{"linux", FIELD_OBJECT, .is_required = true, .members = linux_fields},
	{"vm", .refusal = "Alcove chooses the zone's machine and kernel"},
	{0},
};

static int check_types_once(const cJSON *item, struct error *error)
{
	for (; item; item = item->next)
		for (const cJSON *later = item->next; later; later = later->next)
			if (cJSON_Compare(json_get(item, "type"), json_get(later, "type"), true))
				return error_set(error, EINVAL, "'%.40s' is given twice",
						 json_string(item, "type", ""));
	return 0;
}

int bundle_check_process(const cJSON *process, struct error *error)
{
	if (schema_check_known(process, process_fields, error) ||
	    check_types_once(json_first(process, "rlimits"), error))
		return error_wrap(error, "process");
	return json_first(process, "args")
		       ? 0
		       : error_set(error, EINVAL, "process: args must not be empty");
}

int bundle_check_resources(const cJSON *resources, struct error *error)
{
	return schema_check_known(resources, resource_fields, error);
}

int bundle_check(const cJSON *bundle, struct error *error)
{
	if (!strcmp(json_string(json_get(bundle, "annotations"), "io.container.manager", ""),
		    "cri-o"))
		return error_set(
			error, ENOTSUP,
			"CRI-O is not supported, since it makes a pod's namespaces on the host; use containerd");
	if (schema_check_known(bundle, bundle_fields, error) ||
	    bundle_check_process(json_get(bundle, "process"), error) ||
	    check_types_once(json_first(json_get(bundle, "linux"), "namespaces"), error))
		return error_wrap(error, "config.json");
	return 0;
}
