#include "cli/views/zone_document.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/views/images.h"
#include "cli/views/phrases.h"
#include "cli/views/zones.h"
#include "protocol/config_keys.h"

#define NEVER "0001-01-01T00:00:00Z"
#define DEFAULT_SHM_BYTES (64 << 20)
#define NO_ADDRESS                                                                                 \
	"dom0 cannot reach a zone by an address; publish a port with -p, and see 'alcove port'"

static void set_map(cJSON *object, const char *key, cJSON *members)
{
	json_set(object, key, value_map(members));
	cJSON_Delete(members);
}

static cJSON *add_object(cJSON *array)
{
	cJSON *object = cJSON_CreateObject();

	cJSON_AddItemToArray(array, object);
	return object;
}

static cJSON *describe_health(const cJSON *zone)
{
	if (!json_string(zone, "health", NULL))
		return cJSON_CreateNull();

	cJSON *health = cJSON_CreateObject();

	phrase_copy_string(health, "Status", zone, "health");
	phrase_copy_number(health, "FailingStreak", zone, "failing_streak");

	cJSON *log = json_ensure_array(health, "Log");

	for (const cJSON *probe = json_first(zone, "probes"); probe; probe = probe->next) {
		cJSON *entry = add_object(log);

		phrase_copy_string(entry, "Start", probe, "started");
		phrase_copy_string(entry, "End", probe, "finished");
		phrase_copy_number(entry, "ExitCode", probe, "exit_code");
		phrase_copy_string(entry, "Output", probe, "output");
	}
	return health;
}

static void add_state(cJSON *state, const cJSON *zone)
{
	const char *status = zone_docker_state(zone);

	json_set_string(state, "Status", status);
	json_set_bool(state, "Running",
		      zone_has_workload(zone) || json_is_true(zone, "restarting"));
	json_set_bool(state, "Paused", !strcmp(status, "paused"));
	phrase_copy_bool(state, "Restarting", zone, "restarting");
	json_set_bool(state, "OOMKilled", !strcmp(json_string(zone, "reason", ""), "oom"));
	json_set_bool(state, "Dead", false);
	phrase_copy_number(state, "Pid", zone, "vmm_pid");
	phrase_copy_number(state, "ExitCode", zone, "exit_code");
	phrase_copy_string(state, "Error", zone, "message");
	json_set_string(state, "StartedAt", json_string(zone, "started", NEVER));
	json_set_string(state, "FinishedAt", json_string(zone, "finished", NEVER));
	json_set(state, "Health", describe_health(zone));
}

/* The zone's own, and then those of the image's that they leave alone. */
static cJSON *merge_variables(const cJSON *config, const cJSON *settings)
{
	scoped_json cJSON *all =
		cJSON_Duplicate(json_get(config, CONFIG_KEY(env)), true) ?: cJSON_CreateArray();

	for (const cJSON *theirs = json_first(settings, "Env"); cJSON_IsString(theirs);
	     theirs = theirs->next) {
		const cJSON *own = json_first(config, CONFIG_KEY(env));

		while (cJSON_IsString(own) && strncmp(own->valuestring, theirs->valuestring,
						      strcspn(own->valuestring, "=") + 1) != 0)
			own = own->next;
		if (!own)
			json_append_string(all, theirs->valuestring);
	}
	return value_list_or_nil(all);
}

static cJSON *describe_check(const cJSON *check)
{
	const char *const durations[][2] = {{"Interval", "interval_ms"},
					    {"Timeout", CONFIG_KEY(timeout_ms)},
					    {"StartPeriod", "start_period_ms"},
					    {"StartInterval", "start_interval_ms"}};
	cJSON *fields = cJSON_CreateObject();

	json_set(fields, "Test", value_list_or_nil(json_get(check, "test")));
	for (size_t i = 0; i < ARRAY_LENGTH(durations); i++)
		json_set(fields, durations[i][0],
			 cJSON_CreateNumber(json_number(check, durations[i][1], 0) * NS_PER_MS));
	phrase_copy_number(fields, "Retries", check, "retries");
	return fields;
}

static void override_string(cJSON *fields, const char *field, const cJSON *config, const char *key)
{
	if (*json_string(config, key, ""))
		phrase_copy_string(fields, field, config, key);
}

static cJSON *describe_config(const cJSON *zone, const cJSON *config)
{
	const cJSON *settings = json_get(zone, "image_config");
	const cJSON *entrypoint = json_get(config, CONFIG_KEY(entrypoint));
	const cJSON *timeout = json_get(config, CONFIG_KEY(stop_timeout));
	cJSON *fields = image_settings(settings);

	phrase_copy_string(fields, "Hostname", config, CONFIG_KEY(hostname));
	phrase_copy_string(fields, "Domainname", config, CONFIG_KEY(domain_name));
	phrase_copy_bool(fields, "Tty", config, CONFIG_KEY(tty));
	phrase_copy_bool(fields, "OpenStdin", config, CONFIG_KEY(interactive));
	phrase_copy_string(fields, "Image", zone, "image");
	override_string(fields, "User", config, CONFIG_KEY(user));
	override_string(fields, "WorkingDir", config, CONFIG_KEY(workdir));
	override_string(fields, "StopSignal", config, CONFIG_KEY(stop_signal));
	json_set(fields, "StopTimeout", cJSON_Duplicate(timeout, false) ?: cJSON_CreateNull());
	json_set(fields, "Env", merge_variables(config, settings));
	if (entrypoint)
		json_set(fields, "Entrypoint", value_list_or_nil(entrypoint));
	if (entrypoint || json_first(config, CONFIG_KEY(command)))
		json_set(fields, "Cmd", value_list_or_nil(json_get(config, CONFIG_KEY(command))));
	if (json_get(config, CONFIG_KEY(healthcheck)))
		json_set(fields, "Healthcheck",
			 describe_check(json_get(config, CONFIG_KEY(healthcheck))));
	set_map(fields, "ExposedPorts", zone_exposed_ports(zone));
	json_set(fields, "Labels", value_map(json_get(zone, "labels")));
	return fields;
}

/* Takes over the object, in which each published port gets its list. */
static cJSON *add_bindings(cJSON *ports, const cJSON *zone)
{
	for (const cJSON *port = json_first(zone, "ports"); port; port = port->next) {
		scoped_memory char *key = zone_port_inside(port);
		int64_t number = json_integer(port, "host_port", 0);

		if (!cJSON_IsArray(json_get(ports, key)))
			json_set(ports, key, cJSON_CreateArray());

		cJSON *binding = add_object(json_get(ports, key));

		phrase_copy_string(binding, "HostIp", port, "host_address");
		json_set(binding, "HostPort",
			 number ? phrase_format("%" PRId64, number) : cJSON_CreateString(""));
	}
	return ports;
}

static void add_host_mounts(cJSON *host, const cJSON *config)
{
	scoped_json cJSON *binds = cJSON_CreateArray();
	cJSON *tmpfs = cJSON_CreateObject();

	for (const cJSON *mount = json_first(config, CONFIG_KEY(mounts)); mount;
	     mount = mount->next)
		cJSON_AddItemToArray(binds,
				     phrase_format("%s:%s%s",
						   json_string(mount, "source",
							       json_string(mount, "volume", "")),
						   json_string(mount, "target", ""),
						   json_is_true(mount, "read_only") ? ":ro" : ""));
	for (const cJSON *each = json_first(config, CONFIG_KEY(tmpfs)); cJSON_IsString(each);
	     each = each->next) {
		scoped_memory char *path = memory_printf("%s", each->valuestring);
		char *options = path;

		strsep(&options, ":");
		json_set_string(tmpfs, path, options ?: "");
	}
	json_set(host, "Binds", value_list_or_nil(binds));
	set_map(host, "Tmpfs", tmpfs);
}

static void add_host_config(cJSON *host, const cJSON *zone, const cJSON *config)
{
	const char *const flags[][2] = {{"AutoRemove", CONFIG_KEY(auto_remove)},
					{"Init", CONFIG_KEY(init)},
					{"Privileged", CONFIG_KEY(privileged)},
					{"PublishAllPorts", CONFIG_KEY(publish_all)},
					{"ReadonlyRootfs", CONFIG_KEY(read_only)}};
	const char *const lists[][2] = {{"CapAdd", CONFIG_KEY(cap_add)},
					{"CapDrop", CONFIG_KEY(cap_drop)},
					{"ExtraHosts", CONFIG_KEY(extra_hosts)},
					{"GroupAdd", CONFIG_KEY(extra_groups)}};
	scoped_json cJSON *networks = zone_networks(zone);
	cJSON *restart = json_ensure_object(host, "RestartPolicy");

	json_set_string(restart, "Name", json_string(config, CONFIG_KEY(restart), "no"));
	phrase_copy_number(restart, "MaximumRetryCount", config, CONFIG_KEY(max_restarts));
	for (size_t i = 0; i < ARRAY_LENGTH(flags); i++)
		phrase_copy_bool(host, flags[i][0], config, flags[i][1]);
	for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
		json_set(host, lists[i][0], value_list_or_nil(json_get(config, lists[i][1])));
	add_host_mounts(host, config);
	json_set_string(host, "NetworkMode", networks->child->valuestring);
	set_map(host, "PortBindings", add_bindings(cJSON_CreateObject(), zone));
	json_set(host, "Sysctls", value_map(json_get(config, CONFIG_KEY(sysctls))));
	json_set_string(host, "Runtime", "alcove");
	phrase_copy_number(host, "Memory", zone, "memory_bytes");
	json_set_integer(host, "NanoCpus",
			 (int64_t)(json_number(zone, "cpus", 0) * NS_PER_SECOND + 0.5));
	phrase_copy_number(host, "OomScoreAdj", config, CONFIG_KEY(oom_score));
	phrase_copy_number(host, "PidsLimit", config, CONFIG_KEY(pids_limit));
	json_set_integer(host, "ShmSize",
			 json_integer(config, CONFIG_KEY(shm_bytes), DEFAULT_SHM_BYTES));
}

static void add_mounts(cJSON *mounts, const cJSON *config)
{
	for (const cJSON *mount = json_first(config, CONFIG_KEY(mounts)); mount;
	     mount = mount->next) {
		bool is_bind = json_get(mount, "source"),
		     is_read_only = json_is_true(mount, "read_only");
		cJSON *fields = add_object(mounts);

		json_set_string(fields, "Type", is_bind ? "bind" : "volume");
		phrase_copy_string(fields, "Name", mount, "volume");
		phrase_copy_string(fields, "Source", mount, "source");
		phrase_copy_string(fields, "Destination", mount, "target");
		json_set_string(fields, "Driver", is_bind ? "" : "local");
		json_set_string(fields, "Mode", is_read_only ? "ro" : "");
		json_set_bool(fields, "RW", !is_read_only);
		json_set_string(fields, "Propagation", is_bind ? "rprivate" : "");
	}
}

static void refuse_addresses(cJSON *fields)
{
	for (const char *const *key = (const char *[]){"IPAddress", "MacAddress", "Gateway", NULL};
	     *key; key++)
		json_set(fields, *key, value_refused(NO_ADDRESS));
}

static void add_network_settings(cJSON *settings, const cJSON *zone)
{
	scoped_json cJSON *exposed = zone_exposed_ports(zone), *names = zone_networks(zone);
	cJSON *ports = cJSON_CreateObject(), *networks = cJSON_CreateObject();

	for (const cJSON *port = exposed->child; port && zone_has_workload(zone); port = port->next)
		cJSON_AddItemToObject(ports, port->string, value_list_or_nil(NULL));
	set_map(settings, "Ports", zone_has_workload(zone) ? add_bindings(ports, zone) : ports);
	refuse_addresses(settings);
	refuse_addresses(json_ensure_object(networks, names->child->valuestring));
	for (const cJSON *place = json_first(zone, CONFIG_KEY(networks)); place;
	     place = place->next) {
		cJSON *fields = json_ensure_object(networks, json_string(place, "name", ""));

		refuse_addresses(fields);
		phrase_copy_string(fields, "IPAddress", place, "address");
		json_set(fields, "Aliases", value_list_or_nil(json_get(place, "aliases")));
	}
	set_map(settings, "Networks", networks);
}

cJSON *zone_document(const cJSON *zone)
{
	const cJSON *config = json_get(zone, "config"), *program = json_first(zone, "command");
	cJSON *fields = cJSON_CreateObject();

	phrase_copy_string(fields, "Id", zone, "id");
	phrase_copy_string(fields, "Created", zone, "created");
	json_set_string(fields, "Path", cJSON_GetStringValue(program) ?: "");
	json_set(fields, "Args",
		 cJSON_Duplicate(json_get(zone, "command"), true) ?: cJSON_CreateArray());
	cJSON_DeleteItemFromArray(json_get(fields, "Args"), 0);
	add_state(json_ensure_object(fields, "State"), zone);
	phrase_copy_string(fields, "Image", zone, "image_digest");
	json_set(fields, "LogPath",
		 value_refused("a zone's log is no text file; use 'alcove logs'"));
	json_set(fields, "Name", phrase_format("/%s", json_string(zone, "name", "")));
	phrase_copy_number(fields, "RestartCount", zone, "restart_count");
	json_set_string(fields, "Platform", "linux");
	add_host_config(json_ensure_object(fields, "HostConfig"), zone, config);
	if (json_get(zone, "disk_used_bytes")) {
		phrase_copy_number(fields, "SizeRw", zone, "disk_used_bytes");
		json_set_integer(fields, "SizeRootFs",
				 json_integer(zone, "disk_used_bytes", 0) +
					 json_integer(zone, "image_bytes", 0));
	}
	add_mounts(json_ensure_array(fields, "Mounts"), config);
	json_set(fields, "Config", describe_config(zone, config));
	add_network_settings(json_ensure_object(fields, "NetworkSettings"), zone);
	return fields;
}
