#include "cli/run_options.h"

#include <stddef.h>

#include "cli/detach_keys.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "protocol/config_keys.h"

/* clang-format off */
#define DETACH_KEYS_OPTION \
	{"detach-keys", 0, "KEYS", "detach_keys", value_string, \
	 "Keys that leave a terminal (default " DETACH_KEYS_DEFAULT ")", true}

#define SIG_PROXY_OPTION \
	{"sig-proxy", 0, NULL, "sig_proxy", NULL, "Pass signals on (default true)", true}

#define PROCESS_OPTIONS \
	{"interactive", 'i', NULL, CONFIG_KEY(interactive), NULL, \
	 "Keep standard input open", false}, \
	{"tty", 't', NULL, CONFIG_KEY(tty), NULL, "Give the command a terminal", false}, \
	{"env", 'e', "NAME[=VALUE]", CONFIG_KEY(env), value_env, \
	 "Set a variable, or pass yours on", false}, \
	{"env-file", 0, "FILE", "env_file", value_env_file, "Read variables, one a line", true}, \
	{"user", 'u', "USER[:GROUP]", CONFIG_KEY(user), value_string, "Run as this user", false}, \
	{"workdir", 'w', "DIR", CONFIG_KEY(workdir), value_string, "Start in this directory", false}

#define CONTAINER_OPTIONS \
	{"name", 0, "NAME", CONFIG_KEY(name), value_string, "Name the zone", false}, \
	{"rm", 0, NULL, CONFIG_KEY(auto_remove), NULL, "Remove the zone when it ends", false}, \
	{"entrypoint", 0, "PROGRAM", CONFIG_KEY(entrypoint), value_entrypoint, \
	 "Replace the image's entry point", false}, \
	{"hostname", 'h', "NAME", CONFIG_KEY(hostname), value_string, "Set the host name", false}, \
	{"add-host", 0, "NAME:IP", CONFIG_KEY(extra_hosts), value_list, \
	 "Add a line to /etc/hosts; host-gateway is dom0", false}, \
	{"init", 0, NULL, CONFIG_KEY(init), NULL, \
	 "Have PID 1 reap orphans and pass signals on", false}, \
	{"label", 'l', "KEY[=VALUE]", CONFIG_KEY(labels), value_pair, "Label the zone", false}, \
	{"read-only", 0, NULL, CONFIG_KEY(read_only), NULL, "Make the root read-only", false}, \
	{"volume", 'v', "SOURCE:PATH[:FLAGS]", CONFIG_KEY(mounts), value_mount, \
	 "Mount a volume or a host path; the flags are ro, idmap and review", false}, \
	{"hide", 0, "PATTERN", CONFIG_KEY(hide), value_list, \
	 "Keep this out of all host directories, as in .gitignore", false}, \
	{"tmpfs", 0, "PATH[:OPTIONS]", CONFIG_KEY(tmpfs), value_list, "Mount a tmpfs", false}, \
	{"shm-size", 0, "SIZE", CONFIG_KEY(shm_bytes), value_size, \
	 "Size /dev/shm (default 64m)", false}, \
	{"ulimit", 0, "NAME=SOFT[:HARD]", CONFIG_KEY(ulimits), value_ulimit, \
	 "Set a limit", false}, \
	{"sysctl", 0, "NAME=VALUE", CONFIG_KEY(sysctls), value_pair, \
	 "Tune the zone's kernel", false}, \
	{"cap-add", 0, "NAME", CONFIG_KEY(cap_add), value_list, \
	 "Add a capability, or ALL", false}, \
	{"cap-drop", 0, "NAME", CONFIG_KEY(cap_drop), value_list, \
	 "Drop a capability, or ALL", false}, \
	{"privileged", 0, NULL, CONFIG_KEY(privileged), NULL, \
	 "Give every privilege, inside the zone's own kernel", false}, \
	{"security-opt", 0, "OPTION", CONFIG_KEY(seccomp), value_security, \
	 "seccomp=unconfined, seccomp=FILE or no-new-privileges", false}, \
	{"pids-limit", 0, "N", CONFIG_KEY(pids_limit), value_integer, \
	 "Limit the processes", false}, \
	{"restart", 0, "POLICY", CONFIG_KEY(restart), value_restart, \
	 "no, on-failure[:N], always or unless-stopped", false}, \
	{"stop-signal", 0, "SIGNAL", CONFIG_KEY(stop_signal), value_string, \
	 "What 'stop' sends", false}, \
	{"stop-timeout", 0, "SECONDS", CONFIG_KEY(stop_timeout), value_integer, \
	 "How long 'stop' waits (default 10)", false}, \
	{"pull", 0, "WHEN", CONFIG_KEY(pull), value_string, \
	 "missing (default), always or never", false}

#define ZONE_OPTIONS \
	{"cpus", 0, "N", CONFIG_KEY(cpus), value_decimal, \
	 "CPUs, such as 2 or 0.5 (default 1)", false}, \
	{"memory", 'm', "SIZE", CONFIG_KEY(memory_bytes), value_size, \
	 "Memory (default 512m)", false}, \
	{"disk", 0, "SIZE", CONFIG_KEY(disk_bytes), value_size, \
	 "Writable disk (default 10g)", false}, \
	{"timeout", 0, "DURATION", CONFIG_KEY(timeout_ms), value_duration, \
	 "Kill the zone after this long, such as 90s or 1h", false}, \
	{"idle-suspend", 0, "DURATION", CONFIG_KEY(idle_suspend_ms), value_duration, \
	 "Suspend the zone when it has been idle this long, until it is wanted", false}, \
	{"kernel", 0, "FILE", CONFIG_KEY(kernel), value_path, "Boot this ELF vmlinux", false}, \
	{"cold", 0, NULL, CONFIG_KEY(cold), NULL, \
	 "Boot the kernel; do not copy a template", false}, \
	{"isolation", 0, "LEVEL", CONFIG_KEY(isolation), value_string, \
	 "shared, or dedicated cores and cache", false}, \
	{"rate", 0, "NAME=RATE", CONFIG_KEY(rates), value_rate, \
	 "Limit disk_operations or disk_bytes a second", false}, \
	{"network", 0, "NAME", CONFIG_KEY(network), value_network, \
	 "Join a private network; or none, for no network", false}, \
	{"network-alias", 0, "NAME", CONFIG_KEY(network_aliases), value_list, \
	 "Another name for it in its private networks", false}, \
	{"net-alias", 0, "NAME", CONFIG_KEY(network_aliases), value_list, NULL, false}, \
	{"allow", 0, "RULE", CONFIG_KEY(allow), value_list, \
	 "Let it reach HOST, *.DOMAIN, CIDR or public", false}, \
	{"ask", 0, "DURATION", CONFIG_KEY(ask_ms), value_duration, \
	 "Hold other connections this long, for 'allow' or 'deny'", false}, \
	{"secret", 0, "NAME[=ENV_NAME]", CONFIG_KEY(secrets), value_list, \
	 "Let it use a secret, through a placeholder", false}, \
	{"policy", 0, "FILE", CONFIG_KEY(policy), value_json_file, \
	 "Read rules, grants and limits from JSON", false}, \
	{"audience", 0, "NAME", CONFIG_KEY(audiences), value_list, \
	 "Address its identity token to this service", false}, \
	{"publish", 'p', "[[IP:]PORT:]PORT", CONFIG_KEY(publish), value_list, \
	 "Publish a port, on loopback by default", false}, \
	{"net", 0, "NAME", CONFIG_KEY(network), value_network, NULL, false}

#define HEALTH_OPTIONS \
	{"health-cmd", 0, "LINE", "test", value_health_command, \
	 "Check its health with this shell line", false}, \
	{"health-interval", 0, "DURATION", "interval_ms", value_health_duration, \
	 "Between checks (default 30s)", false}, \
	{"health-timeout", 0, "DURATION", CONFIG_KEY(timeout_ms), value_health_duration, \
	 "For one check (default 30s)", false}, \
	{"health-retries", 0, "N", "retries", value_health_count, \
	 "Failures in a row that make it unhealthy (default 3)", false}, \
	{"health-start-period", 0, "DURATION", "start_period_ms", value_health_duration, \
	 "For this long after a start, failures do not count", false}, \
	{"health-start-interval", 0, "DURATION", "start_interval_ms", value_health_duration, \
	 "Between checks in that period (default 5s)", false}, \
	{"no-healthcheck", 0, NULL, "test", value_no_health, "Turn the image's check off", false}

#define FURTHER_DOCKER_OPTIONS \
	{"mount", 0, "FIELDS", CONFIG_KEY(mounts), value_long_mount, \
	 "As -v or --tmpfs: type=bind,source=/HOST,target=/PATH,readonly", false}, \
	{"publish-all", 'P', NULL, CONFIG_KEY(publish_all), NULL, \
	 "Publish each exposed port on a free one", false}, \
	{"expose", 0, "PORTS", CONFIG_KEY(exposed_ports), value_list, \
	 "Name ports for -P, as the image's EXPOSE does", false}, \
	{"domainname", 0, "NAME", CONFIG_KEY(domain_name), value_string, \
	 "Set the domain name", false}, \
	{"group-add", 0, "GROUP", CONFIG_KEY(extra_groups), value_list, \
	 "Join this group too", false}, \
	{"label-file", 0, "FILE", CONFIG_KEY(labels), value_label_file, \
	 "Read labels, one a line", false}, \
	{"oom-score-adj", 0, "N", CONFIG_KEY(oom_score), value_integer, \
	 "Bias the OOM killer of the zone's kernel", false}, \
	{"storage-opt", 0, "OPTION", CONFIG_KEY(disk_bytes), value_storage, NULL, false}, \
	{"cidfile", 0, "FILE", "id_file", value_string, \
	 "Write the zone's id to this new file", true}, \
	PLATFORM_OPTION, \
	QUIET_OPTION, \
	HEALTH_OPTIONS

#define NO_SHARES "a zone's CPU time is a limit and not a share; use --cpus"
#define NO_PINNING "use --isolation dedicated for cores of its own"
#define NO_SWAP "a zone has no swap and no soft limit; use --memory"
#define NO_DEVICES "no device of the host's reaches a zone; --privileged opens its own"
#define NO_BLOCK_LIMITS "use --rate disk_bytes=SIZE or --rate disk_operations=N"
#define NO_NAMESPACES "a zone has its own kernel, so it shares no namespace; use 'alcove exec'"
#define NO_RESOLVER "a zone's gateway answers its DNS, as dom0 would; use --add-host"
#define NO_ADDRESS "a zone's address is not its own to choose; publish a port with -p"
#define NO_LOG_DRIVER "the log is kept for 'alcove logs', within the setting log_size"

#define REFUSED_LIMITS \
	REFUSED_OPTION("cpu-shares", 'c', NO_SHARES), \
	REFUSED_OPTION("cpu-period", 0, "give the quota over the period as --cpus"), \
	REFUSED_OPTION("cpu-quota", 0, "give the quota over the period as --cpus"), \
	REFUSED_OPTION("cpu-rt-period", 0, NO_PINNING), \
	REFUSED_OPTION("cpu-rt-runtime", 0, NO_PINNING), \
	REFUSED_OPTION("cpuset-cpus", 0, NO_PINNING), \
	REFUSED_OPTION("cpuset-mems", 0, NO_PINNING), \
	REFUSED_OPTION("memory-reservation", 0, NO_SWAP), \
	REFUSED_OPTION("memory-swap", 0, NO_SWAP), \
	REFUSED_OPTION("kernel-memory", 0, "--memory includes the zone's kernel"), \
	REFUSED_OPTION("blkio-weight", 0, NO_BLOCK_LIMITS)

#define MISSING_OPTIONS \
	REFUSED_LIMITS, \
	REFUSED_OPTION("cpu-count", 0, "use --cpus"), \
	REFUSED_OPTION("cpu-percent", 0, "use --cpus"), \
	REFUSED_OPTION("memory-swappiness", 0, NO_SWAP), \
	REFUSED_OPTION("oom-kill-disable", 0, "the zone's kernel would hang; raise --memory"), \
	REFUSED_OPTION("blkio-weight-device", 0, NO_BLOCK_LIMITS), \
	REFUSED_OPTION("device-read-bps", 0, NO_BLOCK_LIMITS), \
	REFUSED_OPTION("device-read-iops", 0, NO_BLOCK_LIMITS), \
	REFUSED_OPTION("device-write-bps", 0, NO_BLOCK_LIMITS), \
	REFUSED_OPTION("device-write-iops", 0, NO_BLOCK_LIMITS), \
	REFUSED_OPTION("io-maxbandwidth", 0, NO_BLOCK_LIMITS), \
	REFUSED_OPTION("io-maxiops", 0, NO_BLOCK_LIMITS), \
	REFUSED_OPTION("device", 0, NO_DEVICES), \
	REFUSED_OPTION("device-cgroup-rule", 0, NO_DEVICES), \
	REFUSED_OPTION("gpus", 0, NO_DEVICES), \
	REFUSED_OPTION("pid", 0, NO_NAMESPACES), \
	REFUSED_OPTION("ipc", 0, NO_NAMESPACES), \
	REFUSED_OPTION("uts", 0, NO_NAMESPACES), \
	REFUSED_OPTION("cgroupns", 0, NO_NAMESPACES), \
	REFUSED_OPTION("userns", 0, "a zone's users are its own; for files, use -v with :idmap"), \
	REFUSED_OPTION("cgroup-parent", 0, "the agent keeps zones' cgroups; use --cpus and -m"), \
	REFUSED_OPTION("dns", 0, NO_RESOLVER), \
	REFUSED_OPTION("dns-option", 0, NO_RESOLVER), \
	REFUSED_OPTION("dns-search", 0, NO_RESOLVER), \
	REFUSED_OPTION("ip", 0, NO_ADDRESS), \
	REFUSED_OPTION("ip6", 0, NO_ADDRESS), \
	REFUSED_OPTION("link-local-ip", 0, NO_ADDRESS), \
	REFUSED_OPTION("mac-address", 0, NO_ADDRESS), \
	REFUSED_OPTION("link", 0, "put both zones on one --network"), \
	REFUSED_OPTION("log-driver", 0, NO_LOG_DRIVER), \
	REFUSED_OPTION("log-opt", 0, NO_LOG_DRIVER), \
	REFUSED_OPTION("annotation", 0, "there is no runtime to pass it to; use --label"), \
	REFUSED_OPTION("runtime", 0, "Alcove is the runtime; --kernel changes the kernel"), \
	REFUSED_OPTION("use-api-socket", 0, "no socket reaches a zone; use --secret for keys"), \
	REFUSED_OPTION("volume-driver", 0, "volumes are local disks; mount a host directory"), \
	REFUSED_OPTION("volumes-from", 0, "a volume has one writer at a time; name each with -v")

const struct cli_option run_options[] = {
	{"detach", 'd', NULL, "detach", NULL, "Print the zone's id, and leave it running", true},
	PROCESS_OPTIONS,
	CONTAINER_OPTIONS,
	ZONE_OPTIONS,
	FURTHER_DOCKER_OPTIONS,
	{"attach", 'a', "STREAM", "streams", value_list, "Show only stdout, or stderr", true},
	DETACH_KEYS_OPTION,
	SIG_PROXY_OPTION,
	MISSING_OPTIONS,
	{0},
};

const struct cli_option create_options[] = {
	PROCESS_OPTIONS,
	CONTAINER_OPTIONS,
	ZONE_OPTIONS,
	FURTHER_DOCKER_OPTIONS,
	REFUSED_OPTION("attach", 'a', "'alcove start -a' shows both streams; redirect the other"),
	MISSING_OPTIONS,
	{0},
};

const struct cli_option start_options[] = {
	{"attach", 'a', NULL, "attach", NULL, "Show the output, and exit with its code", false},
	{"interactive", 'i', NULL, "stdin", NULL, "The same, and send standard input", false},
	REFUSED_OPTION("checkpoint", 0, "use 'alcove snapshot restore'"),
	REFUSED_OPTION("checkpoint-dir", 0, "use 'alcove snapshot restore'"),
	DETACH_KEYS_OPTION,
	{0},
};

const struct cli_option exec_options[] = {
	{"detach", 'd', NULL, "detach", NULL, "Leave it running, and drop its output", false},
	PROCESS_OPTIONS,
	{"timeout", 0, "DURATION", CONFIG_KEY(timeout_ms), value_duration,
	 "Kill it, and what it has started, after this long", false},
	REFUSED_OPTION("privileged", 0, "privileges are the whole zone's; give it to 'alcove run'"),
	DETACH_KEYS_OPTION,
	{0},
};

const struct cli_option update_options[] = {
	{"cpus", 0, "N", CONFIG_KEY(cpus), value_decimal,
	 "CPUs; a running zone keeps its number of vCPUs", false},
	{"memory", 'm', "SIZE", CONFIG_KEY(memory_bytes), value_size,
	 "Memory, of a zone that is not running", false},
	{"pids-limit", 0, "N", CONFIG_KEY(pids_limit), value_integer,
	 "Limit the processes; -1 is no limit", false},
	{"restart", 0, "POLICY", CONFIG_KEY(restart), value_restart,
	 "no, on-failure[:N], always or unless-stopped", false},
	REFUSED_LIMITS,
	{0},
};

const struct cli_option attach_options[] = {
	{"no-stdin", 0, NULL, "no_stdin", NULL, "Send no input", true},
	DETACH_KEYS_OPTION,
	SIG_PROXY_OPTION,
	{0},
};
/* clang-format on */
