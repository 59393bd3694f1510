#include "agent/model/docker_profile.h"

#include <errno.h>
#include <seccomp.h>
#include <string.h>

#include "agent/model/seccomp_profile.h"
#include "agent/model/words.h"
#include "base/pattern.h"
#include "policy/names.h"

#define ZONE_KERNEL_VERSION "6.12"
#define STRINGS FIELD_STRING, .shape = FIELD_LIST

static int check_version(const char *text, struct error *error)
{
	if (!pattern_matches("^[0-9]+\\.[0-9]+$", text))
		return error_set(error, EINVAL, "'%.64s' is not a version like 4.8", text);
	return 0;
}

/* An unknown name is passed over as a newer kernel's, which one spelt like this cannot be. */
static int check_call(const char *name, struct error *error)
{
	if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")])
		return error_set(error, EINVAL, "'%.64s' is not a name like mkdir", name);
	return 0;
}

static const struct field condition_fields[] = {
	{"arches", STRINGS},
	{"caps", STRINGS, .check = words_check_capability},
	{"minKernel", FIELD_STRING, .check = check_version},
	{0},
};

/* Podman's profiles also give each error number by name. */
static const struct field rule_fields[] = {
	{"name", FIELD_STRING, .check = check_call},
	{"names", STRINGS, .check = check_call},
	{"action", FIELD_STRING, .is_required = true},
	{"errnoRet", FIELD_INTEGER, .max = UINT16_MAX},
	{"errno", .type = FIELD_STRING},
	{"args", FIELD_OBJECT, FIELD_LIST, .members = seccomp_profile_argument_fields},
	{"includes", FIELD_OBJECT, .members = condition_fields},
	{"excludes", FIELD_OBJECT, .members = condition_fields},
	{"comment", .type = FIELD_STRING},
	{0},
};

static const struct field architecture_fields[] = {
	{"architecture", FIELD_STRING, .is_required = true},
	{"subArchitectures", STRINGS},
	{0},
};

static const struct field profile_fields[] = {
	{"defaultAction", FIELD_STRING, .is_required = true},
	{"defaultErrnoRet", FIELD_INTEGER, .max = UINT16_MAX},
	{"defaultErrno", .type = FIELD_STRING},
	{"architectures", STRINGS},
	{"archMap", FIELD_OBJECT, FIELD_LIST, .members = architecture_fields},
	{"flags", STRINGS},
	{"syscalls", FIELD_OBJECT, FIELD_LIST, .members = rule_fields},
	{"comment", .type = FIELD_STRING},
	{"listenerPath", .refusal = "a listener on the host cannot serve another kernel"},
	{0},
};

/* Go writes null for what is absent. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as cJSON lets a value be. */
static void drop_nulls(cJSON *value)
{
	cJSON *next;

	for (cJSON *member = value->child; member; member = next) {
		next = member->next;
		if (cJSON_IsNull(member) && cJSON_IsObject(value))
			cJSON_Delete(cJSON_DetachItemViaPointer(value, member));
		else
			drop_nulls(member);
	}
}

/* Counts the parts of "includes" or "excludes" that are so, or those that are not. */
static int count_conditions(const cJSON *conditions, uint64_t capabilities, bool is_so)
{
	const cJSON *arches = json_first(conditions, "arches");
	const char *version = json_string(conditions, "minKernel", NULL);
	struct error ignored;
	int count = (arches && json_has_string(arches, "amd64") == is_so) +
		    (version && (strverscmp(ZONE_KERNEL_VERSION, version) >= 0) == is_so);

	for (const cJSON *name = json_first(conditions, "caps"); name; name = name->next)
		count += (bool)(capabilities & names_capability(name->valuestring, &ignored)) ==
			 is_so;
	return count;
}

static bool lets_through(const cJSON *object, const char *key)
{
	return pattern_matches("^SCMP_ACT_(ALLOW|LOG)$", json_string(object, key, ""));
}

/* Passing over an unknown name is safe, unless it leaves open what the rule was to close. */
static int check_names(const cJSON *profile, const cJSON *rule, struct error *error)
{
	if (!lets_through(profile, "defaultAction") || lets_through(rule, "action"))
		return 0;
	for (const cJSON *name = json_first(rule, "names"); name; name = name->next)
		if (seccomp_syscall_resolve_name(name->valuestring) == __NR_SCMP_ERROR)
			return error_set(error, EINVAL, "'%.64s' is not a known system call",
					 name->valuestring);
	return 0;
}

static int select_rules(cJSON *profile, uint64_t capabilities, struct error *error)
{
	cJSON *rules = json_ensure_array(profile, "syscalls"), *next;

	for (cJSON *rule = rules->child; rule; rule = next) {
		const char *name = json_string(rule, "name", "");

		next = rule->next;
		if (!*name == !json_first(rule, "names"))
			return error_set(error, EINVAL, "a rule needs either 'name' or 'names'");
		if (*name)
			json_append_string(json_ensure_array(rule, "names"), name);
		if (count_conditions(json_get(rule, "includes"), capabilities, false) ||
		    count_conditions(json_get(rule, "excludes"), capabilities, true))
			cJSON_Delete(cJSON_DetachItemViaPointer(rules, rule));
		else if (check_names(profile, rule, error))
			return -1;
	}
	return 0;
}

static int select_architectures(cJSON *profile, struct error *error)
{
	const cJSON *entry = json_first(profile, "archMap");

	if (entry && json_first(profile, "architectures"))
		return error_set(error, EINVAL, "give either 'architectures' or 'archMap'");
	for (; entry; entry = entry->next)
		if (!strcmp(json_string(entry, "architecture", ""), "SCMP_ARCH_X86_64") &&
		    json_get(entry, "subArchitectures"))
			json_set(profile, "architectures",
				 cJSON_Duplicate(json_get(entry, "subArchitectures"), true));
	return 0;
}

int docker_profile_add(const cJSON *profile, uint64_t capabilities, struct spec *spec,
		       struct error *error)
{
	scoped_json cJSON *plain = cJSON_Duplicate(profile, true);

	drop_nulls(plain);
	if (schema_check(plain, profile_fields, error) || select_architectures(plain, error) ||
	    select_rules(plain, capabilities, error))
		return error_wrap(error, "seccomp");
	return seccomp_profile_add(plain, spec, error);
}
