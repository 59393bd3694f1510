/*
 * The table of a zone's config: the one place that spells its keys. docs/api.md says what they
 * mean. A row makes the member of struct zone_config, and gives the agent the key's check and
 * default (agent/model/config.c, where the names in the rows are defined). Whoever writes a config
 * says CONFIG_KEY(name), so a key that is misspelt does not compile.
 *
 * ONE, LIST and MAP take the member's type, the key, and members of struct field.
 */
#ifndef ALCOVE_PROTOCOL_CONFIG_KEYS_H
#define ALCOVE_PROTOCOL_CONFIG_KEYS_H

/* clang-format off */
/* The params of an exec have these too. */
#define PROCESS_KEYS(ONE, LIST, MAP) \
	LIST(const char *, command) \
	LIST(const char *, env, .check = words_check_variable) \
	ONE(const char *, user, .default_text = "") \
	ONE(const char *, workdir, .check = words_check_workdir, .default_text = "") \
	ONE(bool, interactive) \
	ONE(bool, tty)

#define ZONE_KEYS(ONE, LIST, MAP) \
	ONE(const char *, image, .is_required = true, .check = words_check_image) \
	ONE(enum pull_policy, pull, .choices = pull_policies) \
	ONE(const char *, name, .check = words_check_name) \
	MAP(struct pair, labels) \
	LIST(const char *, entrypoint) \
	ONE(bool, init) \
	ONE(const char *, hostname, .check = words_check_hostname, .default_text = "") \
	ONE(const char *, domain_name, .check = words_check_dns_name) \
	LIST(const char *, extra_groups) \
	ONE(int64_t, oom_score, .min = -1000, .max = 1000) \
	LIST(const char *, extra_hosts, .check = words_check_hosts_entry) \
	ONE(bool, read_only) \
	LIST(const char *, tmpfs, .check = words_check_absolute) \
	LIST(struct zone_mount, mounts, .members = mounts_fields) \
	LIST(const char *, hide, .check = hide_check_pattern) \
	ONE(int64_t, shm_bytes, .min = 1, .max = UNITS_MAX) \
	MAP(struct ulimit, ulimits, .members = ulimit_fields, .check = words_check_rlimit) \
	MAP(struct pair, sysctls, .check = words_check_sysctl) \
	LIST(const char *, cap_add, .check = words_check_capability) \
	LIST(const char *, cap_drop, .check = words_check_capability) \
	ONE(bool, privileged) \
	ONE(enum seccomp_mode, seccomp, .choices = seccomp_modes) \
	ONE(const cJSON *, seccomp_profile) \
	ONE(bool, no_new_privileges) \
	ONE(int64_t, pids_limit, .min = -1, .max = MAX_PIDS) \
	ONE(double, cpus, .min = 0.01, .max = CONFIG_MAX_VCPUS, .default_number = 1) \
	ONE(uint64_t, memory_bytes, .max = UNITS_MAX, .default_number = CONFIG_DEFAULT_BYTES) \
	ONE(int64_t, disk_bytes, .max = UNITS_MAX, .default_number = CONFIG_UNSET) \
	ONE(uint64_t, timeout_ms, .max = UNITS_MAX) \
	ONE(uint64_t, idle_suspend_ms, .max = UNITS_MAX) \
	ONE(struct vmm_rates, rates, .members = rates_fields) \
	ONE(const char *, kernel, .check = words_check_absolute) \
	ONE(bool, cold) \
	ONE(enum network_mode, network, .choices = network_modes) \
	LIST(const char *, networks, .check = membership_check_network) \
	LIST(const char *, network_aliases, .check = membership_check_alias) \
	LIST(const char *, allow, .check = egress_check_rule) \
	ONE(uint64_t, ask_ms, .max = UNITS_MAX) \
	LIST(const char *, secrets, .check = wanted_secrets_check_option) \
	ONE(struct zone_policy, policy, .members = policy_fields) \
	LIST(const char *, publish, .check = egress_check_port) \
	ONE(bool, publish_all) \
	LIST(const char *, exposed_ports, .check = egress_check_exposed) \
	ONE(struct health_check, healthcheck, .members = health_fields) \
	ONE(enum isolation, isolation, .choices = isolation_levels) \
	LIST(const char *, audiences, .check = words_check_audience) \
	ONE(struct engine_config, engine, .members = engine_fields) \
	ONE(bool, auto_remove) \
	ONE(enum restart_policy, restart, .choices = restart_policies) \
	ONE(int64_t, max_restarts, .max = UNITS_MAX) \
	ONE(uint64_t, stop_signal, .parse = words_parse_signal) \
	ONE(int64_t, stop_timeout, .min = -1, .max = CONFIG_MAX_STOP_SECONDS, .default_number = 10)
/* clang-format on */

#define AS_CONFIG_KEY(type, key, ...) CONFIG_HAS_##key,

enum {
	PROCESS_KEYS(AS_CONFIG_KEY, AS_CONFIG_KEY, AS_CONFIG_KEY)
	ZONE_KEYS(AS_CONFIG_KEY, AS_CONFIG_KEY, AS_CONFIG_KEY)
};

#define CONFIG_KEY(key) (&#key[0 * CONFIG_HAS_##key])

#endif
