#include "agent/model/seccomp_profile.h"

#include <pthread.h>
#include <seccomp.h>
#include <string.h>

#include "agent/model/words.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/pattern.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "base/units.h"
#include "policy/names.h"

#define CACHED_PROFILES 8
#define ARGUMENTS 6

struct constant {
	const char *name;
	uint32_t value;
};

static const struct constant actions[] = {
	{"SCMP_ACT_KILL", SCMP_ACT_KILL},
	{"SCMP_ACT_KILL_THREAD", SCMP_ACT_KILL_THREAD},
	{"SCMP_ACT_KILL_PROCESS", SCMP_ACT_KILL_PROCESS},
	{"SCMP_ACT_TRAP", SCMP_ACT_TRAP},
	{"SCMP_ACT_ERRNO", SCMP_ACT_ERRNO(0)},
	{"SCMP_ACT_TRACE", SCMP_ACT_TRACE(0)},
	{"SCMP_ACT_ALLOW", SCMP_ACT_ALLOW},
	{"SCMP_ACT_LOG", SCMP_ACT_LOG},
	{0},
};

static const struct constant operators[] = {
	{"SCMP_CMP_NE", SCMP_CMP_NE},
	{"SCMP_CMP_LT", SCMP_CMP_LT},
	{"SCMP_CMP_LE", SCMP_CMP_LE},
	{"SCMP_CMP_EQ", SCMP_CMP_EQ},
	{"SCMP_CMP_GE", SCMP_CMP_GE},
	{"SCMP_CMP_GT", SCMP_CMP_GT},
	{"SCMP_CMP_MASKED_EQ", SCMP_CMP_MASKED_EQ},
	{0},
};

static const struct constant flags[] = {
	{"SECCOMP_FILTER_FLAG_TSYNC", SECCOMP_FILTER_FLAG_TSYNC},
	{"SECCOMP_FILTER_FLAG_LOG", SECCOMP_FILTER_FLAG_LOG},
	{"SECCOMP_FILTER_FLAG_SPEC_ALLOW", SECCOMP_FILTER_FLAG_SPEC_ALLOW},
	{0},
};

const struct field seccomp_profile_argument_fields[] = {
	{"index", FIELD_INTEGER, .is_required = true, .max = 5},
	{"value", FIELD_NUMBER, .is_required = true, .max = 0x1p64},
	{"valueTwo", FIELD_NUMBER, .max = 0x1p64},
	{"op", FIELD_STRING, .is_required = true},
	{0},
};

/* Engines give nearly every container the same profile, whose compiling takes longer than a start.
 */
static struct {
	cJSON *profile;
	struct spec compiled;
} cache[CACHED_PROFILES];
static size_t cache_uses;
/* libseccomp has global state too. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

#define ZONE_KERNEL_VERSION "6.12"
#define STRINGS FIELD_STRING, .shape = FIELD_LIST

static int look_up(const struct constant *table, const char *name, uint32_t *value,
		   struct error *error)
{
	while (table->name && strcmp(table->name, name) != 0)
		table++;
	*value = table->value;
	return table->name ? 0 : error_set(error, ENOTSUP, "'%.64s' is not supported", name);
}

static int read_action(const cJSON *object, const char *key, const char *errno_key,
		       uint32_t *action, struct error *error)
{
	if (look_up(actions, json_string(object, key, ""), action, error))
		return -1;
	if (*action == SCMP_ACT_ERRNO(0) || *action == SCMP_ACT_TRACE(0))
		*action |= (uint32_t)json_integer(object, errno_key, EPERM);
	return 0;
}

/* JSON's numbers are doubles here, which round all 64 bits set up to the next power of two. */
static int read_datum(const cJSON *argument, const char *key, scmp_datum_t *datum,
		      struct error *error)
{
	double value = json_number(argument, key, 0);

	*datum = value >= 0x1p64 ? UINT64_MAX : (scmp_datum_t)value;
	if (value >= 0x1p53 && value < 0x1p64)
		return error_set(error, ENOTSUP,
				 "an argument's value must be below 2^53, or 2^64-1");
	return 0;
}

static int read_condition(const cJSON *argument, struct scmp_arg_cmp *condition,
			  struct error *error)
{
	uint32_t comparison;

	if (look_up(operators, json_string(argument, "op", ""), &comparison, error))
		return -1;
	*condition = (struct scmp_arg_cmp){.arg = (unsigned int)json_integer(argument, "index", 0),
					   .op = comparison};
	return read_datum(argument, "value", &condition->datum_a, error) ||
			       read_datum(argument, "valueTwo", &condition->datum_b, error)
		       ? -1
		       : 0;
}

static int add_calls(scmp_filter_ctx filter, uint32_t action, const cJSON *name,
		     const struct scmp_arg_cmp *conditions, unsigned int count, struct error *error)
{
	for (; name; name = name->next) {
		int number = seccomp_syscall_resolve_name(name->valuestring);

		/* Profiles list the calls of newer kernels too. */
		if (number == __NR_SCMP_ERROR)
			continue;
		errno = -seccomp_rule_add_array(filter, action, number, count, conditions);
		if (errno && errno != EEXIST)
			return error_from_errno(error, "cannot add a rule for %s",
						name->valuestring);
	}
	return 0;
}

static int add_rule(scmp_filter_ctx filter, uint32_t default_action, const cJSON *rule,
		    struct error *error)
{
	size_t most = (size_t)cJSON_GetArraySize(json_get(rule, "args"));
	scoped_memory struct scmp_arg_cmp *conditions =
		memory_zeroed((most + 1) * sizeof(*conditions));
	unsigned int count = 0, seen[ARGUMENTS] = {0};
	bool are_alternatives = false;
	uint32_t action;

	if (read_action(rule, "action", "errnoRet", &action, error))
		return -1;
	if (action == default_action)
		return 0;
	for (const cJSON *argument = json_first(rule, "args"); argument;
	     argument = argument->next) {
		if (read_condition(argument, &conditions[count], error))
			return -1;
		/* As in runc: two conditions on one argument cannot both be tested. */
		are_alternatives |= seen[conditions[count++].arg]++;
	}
	if (!are_alternatives)
		return add_calls(filter, action, json_first(rule, "names"), conditions, count,
				 error);
	for (unsigned int i = 0; i < count; i++)
		if (add_calls(filter, action, json_first(rule, "names"), &conditions[i], 1, error))
			return -1;
	return 0;
}

static int export(scmp_filter_ctx filter, const cJSON *profile, struct spec *compiled,
		  struct error *error)
{
	scoped_fd int file = spawn_memory_file(NULL, 0, error);
	uint32_t all = 0, flag;
	size_t length;

	for (const cJSON *name = json_first(profile, "flags"); name; name = name->next) {
		if (look_up(flags, name->valuestring, &flag, error))
			return -1;
		all |= flag;
	}
	if (file < 0 || seccomp_export_bpf(filter, file) || lseek(file, 0, SEEK_SET))
		return error_set(error, EINVAL, "it does not compile");

	scoped_memory char *program = file_read_fd(file, MIB, &length, error);
	scoped_memory char *prefix = memory_printf("%u ", all);

	if (program)
		spec_add_bytes(compiled, ALCOVE_SPEC_SECCOMP, prefix, program, length);
	return program ? 0 : -1;
}

static int compile(const cJSON *profile, struct spec *compiled, struct error *error)
{
	uint32_t default_action;
	int result = 0;

	if (read_action(profile, "defaultAction", "defaultErrnoRet", &default_action, error))
		return -1;

	scmp_filter_ctx filter = seccomp_init(default_action);

	/* No other architecture can run in a zone. */
	if (json_has_string(json_first(profile, "architectures"), "SCMP_ARCH_X86"))
		seccomp_arch_add(filter, SCMP_ARCH_X86);
	if (json_has_string(json_first(profile, "architectures"), "SCMP_ARCH_X32"))
		seccomp_arch_add(filter, SCMP_ARCH_X32);
	for (const cJSON *rule = json_first(profile, "syscalls"); rule && !result;
	     rule = rule->next)
		result = add_rule(filter, default_action, rule, error);
	if (!result)
		result = export(filter, profile, compiled, error);
	seccomp_release(filter);
	return result;
}

static const struct spec *find_or_compile(const cJSON *profile, struct error *error)
{
	struct spec compiled = {0};

	for (size_t i = 0; i < ARRAY_LENGTH(cache); i++)
		if (cJSON_Compare(cache[i].profile, profile, true))
			return &cache[i].compiled;
	if (compile(profile, &compiled, error))
		return NULL;

	size_t oldest = cache_uses++ % ARRAY_LENGTH(cache);

	cJSON_Delete(cache[oldest].profile);
	spec_free(&cache[oldest].compiled);
	cache[oldest].profile = cJSON_Duplicate(profile, true);
	cache[oldest].compiled = compiled;
	return &cache[oldest].compiled;
}

int seccomp_profile_add(const cJSON *profile, struct spec *spec, struct error *error)
{
	pthread_mutex_lock(&lock);

	const struct spec *compiled = find_or_compile(profile, error);

	if (compiled)
		spec_add(spec, ALCOVE_SPEC_SECCOMP, spec_find(compiled, ALCOVE_SPEC_SECCOMP));
	pthread_mutex_unlock(&lock);
	return compiled ? 0 : error_wrap(error, "seccomp");
}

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
