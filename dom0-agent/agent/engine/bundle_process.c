/* The "process" of a bundle or of an exec. bundle.h declares these. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "agent/engine/bundle.h"
#include "agent/workload.h"
#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "policy/names.h"

#define RLIMIT_PREFIX "RLIMIT_"

static void add_user(const cJSON *user, struct spec *spec)
{
	scoped_memory char *groups = memory_printf("%s", "");

	spec_add_format(spec, ALCOVE_SPEC_USER, "%" PRId64 ":%" PRId64,
			json_integer(user, "uid", 0), json_integer(user, "gid", 0));
	for (const cJSON *gid = json_first(user, "additionalGids"); gid; gid = gid->next) {
		scoped_memory char *before = groups;

		groups = memory_printf("%s%.0f ", before, gid->valuedouble);
	}
	spec_add(spec, ALCOVE_SPEC_GROUPS, groups);
	if (cJSON_IsNumber(json_get(user, "umask")))
		spec_add_format(spec, ALCOVE_SPEC_UMASK, "%" PRId64,
				json_integer(user, "umask", 0));
}

/* The OCI specification has a runtime go on without those that it does not know. */
static uint64_t capability_set(const cJSON *sets, const char *key)
{
	struct error ignored;
	uint64_t set = 0;

	for (const cJSON *name = json_first(sets, key); name; name = name->next)
		set |= names_capability(name->valuestring, &ignored);
	return set;
}

static int64_t limit_value(const cJSON *limit, const char *key)
{
	double value = json_number(limit, key, 0);

	return value >= 0x1p63 ? -1 : (int64_t)value;
}

static int add_rlimit(const cJSON *limit, struct spec *spec, struct error *error)
{
	const char *type = json_string(limit, "type", "");
	bool has_prefix = !strncmp(type, RLIMIT_PREFIX, strlen(RLIMIT_PREFIX));
	scoped_memory char *name =
		memory_printf("%s", has_prefix ? type + strlen(RLIMIT_PREFIX) : "");

	for (char *letter = name; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);

	int resource = names_rlimit(name, error);

	if (resource < 0)
		return error_set(error, EINVAL, "process: rlimits: there is no limit '%.40s'",
				 type);
	spec_add_format(spec, ALCOVE_SPEC_RLIMIT, "%d %" PRId64 " %" PRId64, resource,
			limit_value(limit, "soft"), limit_value(limit, "hard"));
	return 0;
}

int bundle_describe_process(const cJSON *process, const cJSON *params, struct spec *spec,
			    struct error *error)
{
	const cJSON *sets = json_get(process, "capabilities");
	struct alcove_window window = workload_window(params);

	workload_add_each(spec, ALCOVE_SPEC_ARG, json_first(process, "args"));
	workload_add_each(spec, ALCOVE_SPEC_ENV, json_first(process, "env"));
	spec_add(spec, ALCOVE_SPEC_EXACT_ENV, "");
	spec_add(spec, ALCOVE_SPEC_CWD, json_string(process, "cwd", "/"));
	add_user(json_get(process, "user"), spec);
	if (cJSON_IsObject(sets))
		spec_add_format(spec, ALCOVE_SPEC_CAPABILITY_SETS,
				"%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64,
				capability_set(sets, "bounding"), capability_set(sets, "effective"),
				capability_set(sets, "permitted"),
				capability_set(sets, "inheritable"),
				capability_set(sets, "ambient"));
	spec_add_format(spec, ALCOVE_SPEC_NO_NEW_PRIVILEGES, "%d",
			json_is_true(process, "noNewPrivileges"));
	if (cJSON_IsNumber(json_get(process, "oomScoreAdj")))
		spec_add_format(spec, ALCOVE_SPEC_OOM_SCORE, "%" PRId64,
				json_integer(process, "oomScoreAdj", 0));
	if (json_is_true(params, "stdin"))
		spec_add(spec, ALCOVE_SPEC_STDIN, "");
	if (json_is_true(process, "terminal"))
		spec_add_format(spec, ALCOVE_SPEC_TERMINAL, "%u %u", window.rows, window.columns);
	for (const cJSON *limit = json_first(process, "rlimits"); limit; limit = limit->next)
		if (add_rlimit(limit, spec, error))
			return -1;
	return 0;
}

uint32_t bundle_stream_flags(const cJSON *params)
{
	const cJSON *process =
		json_get(params, "settings") ?: json_get(json_get(params, "bundle"), "process");

	if (!json_is_true(params, "stdin"))
		return VMM_BOUND;
	return VMM_BOUND | VMM_STDIN | (json_is_true(process, "terminal") ? 0 : VMM_STDIN_ONCE);
}
