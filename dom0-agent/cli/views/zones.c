#include "cli/views/zones.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "cli/client.h"
#include "cli/views/images.h"
#include "cli/views/phrases.h"
#include "protocol/config_keys.h"

#define SHORT_COMMAND_CHARACTERS 20
#define SHORT_MOUNT_CHARACTERS 15

static bool is_in_state(const cJSON *zone, const char *state)
{
	return !strcmp(json_string(zone, "state", ""), state);
}

const char *zone_docker_state(const cJSON *zone)
{
	if (json_is_true(zone, "restarting"))
		return "restarting";
	if (json_string(zone, "reason", NULL))
		return "exited";
	return is_in_state(zone, "suspended") ? "paused" : json_string(zone, "state", "");
}

bool zone_has_workload(const cJSON *zone)
{
	return is_in_state(zone, "running") || is_in_state(zone, "paused") ||
	       is_in_state(zone, "suspended");
}

cJSON *zone_networks(const cJSON *zone)
{
	cJSON *names = cJSON_CreateArray();

	for (const cJSON *each = json_first(zone, CONFIG_KEY(networks)); each; each = each->next)
		json_append_string(names, json_string(each, "name", ""));
	if (!names->child)
		json_append_string(names, json_string(json_get(zone, "config"), CONFIG_KEY(network),
						      "gateway"));
	return names;
}

char *zone_port_inside(const cJSON *port)
{
	return memory_printf("%" PRId64 "/%s", json_integer(port, "port", 0),
			     json_string(port, "protocol", ""));
}

char *zone_port_outside(const cJSON *port)
{
	const char *address = json_string(port, "host_address", "");

	return memory_printf(strchr(address, ':') ? "[%s]:%" PRId64 : "%s:%" PRId64, address,
			     json_integer(port, "host_port", 0));
}

#define PORT_KEYS (2 * (UINT16_MAX + 1))

/* Each port has two places: for TCP, and then for UDP. */
static void mark_ports(bool *marks, const char *text)
{
	struct port_range range;
	struct error ignored;

	if (!text || port_range_parse(text, &range, &ignored))
		return;
	for (size_t port = range.first; port <= range.last; port++)
		marks[2 * port + range.is_udp] = true;
}

cJSON *zone_exposed_ports(const cJSON *zone)
{
	scoped_memory bool *marks = memory_zeroed(PORT_KEYS);
	cJSON *ports = cJSON_CreateObject();

	for (const cJSON *port = json_first(json_get(zone, "image_config"), "ExposedPorts"); port;
	     port = port->next)
		mark_ports(marks, port->string);
	for (const cJSON *port = json_first(json_get(zone, "config"), CONFIG_KEY(exposed_ports));
	     port; port = port->next)
		mark_ports(marks, port->valuestring);
	for (const cJSON *port = json_first(zone, "ports"); port; port = port->next) {
		scoped_memory char *inside = zone_port_inside(port);

		mark_ports(marks, inside);
	}
	for (const bool *mark = marks;
	     (mark = memchr(mark, true, (size_t)(marks + PORT_KEYS - mark))); mark++) {
		scoped_memory char *key = memory_printf("%td/%s", (mark - marks) / 2,
							port_protocol((mark - marks) % 2));

		cJSON_AddObjectToObject(ports, key);
	}
	return ports;
}

char *zone_ports_text(const cJSON *zone)
{
	scoped_json cJSON *texts = cJSON_CreateArray(), *unpublished = zone_exposed_ports(zone);

	if (!zone_has_workload(zone))
		return memory_zeroed(1);
	for (const cJSON *port = json_first(zone, "ports"); port; port = port->next) {
		scoped_memory char *inside = zone_port_inside(port),
				   *outside = zone_port_outside(port);

		cJSON_AddItemToArray(texts, phrase_format("%s->%s", outside, inside));
		cJSON_DeleteItemFromObject(unpublished, inside);
	}
	for (const cJSON *port = unpublished->child; port; port = port->next)
		json_append_string(texts, port->string);
	return phrase_join(texts->child, ", ");
}

static cJSON *describe_status(const cJSON *zone)
{
	const char *state = zone_docker_state(zone), *health = json_string(zone, "health", NULL);
	struct phrase up = phrase_age(phrase_time_ms(zone, "started"));

	if (!strcmp(state, "created"))
		return cJSON_CreateString("Created");
	if (!zone_has_workload(zone))
		return phrase_format("%s (%" PRId64 ") %s ago",
				     strcmp(state, "exited") ? "Restarting" : "Exited",
				     json_integer(zone, "exit_code", 0),
				     phrase_age(phrase_time_ms(zone, "finished")).text);
	if (!strcmp(state, "paused"))
		return phrase_format("Up %s (%s)", up.text,
				     is_in_state(zone, "paused") ? "Paused" : "Suspended");
	if (health)
		return phrase_format("Up %s (%s%s)", up.text,
				     strcmp(health, "starting") ? "" : "health: ", health);
	return phrase_format("Up %s", up.text);
}

static void add_mounts(cJSON *row, const cJSON *zone, bool is_whole)
{
	scoped_json cJSON *names = cJSON_CreateArray();
	int volumes = 0;

	for (const cJSON *mount = json_first(json_get(zone, "config"), CONFIG_KEY(mounts)); mount;
	     mount = mount->next) {
		volumes += !json_get(mount, "source");
		cJSON_AddItemToArray(
			names,
			phrase_shorten(
				memory_printf("%s", json_string(mount, "source",
								json_string(mount, "volume", ""))),
				is_whole ? SIZE_MAX : SHORT_MOUNT_CHARACTERS));
	}
	json_set(row, "LocalVolumes", phrase_format("%d", volumes));
	json_set(row, "Mounts", phrase_shorten(phrase_join(names->child, ","), SIZE_MAX));
}

static cJSON *make_row(const cJSON *zone, bool is_whole)
{
	scoped_json cJSON *command = phrase_shorten(phrase_join(json_first(zone, "command"), " "),
						    is_whole ? SIZE_MAX : SHORT_COMMAND_CHARACTERS);
	scoped_json cJSON *networks = zone_networks(zone);
	double used = json_number(zone, "disk_used_bytes", 0);
	int64_t created_ms = phrase_time_ms(zone, "created");
	cJSON *row = cJSON_CreateObject();

	json_set(row, "Command", phrase_shorten(cJSON_PrintUnformatted(command), SIZE_MAX));
	json_set_string(row, "CreatedAt", phrase_date(created_ms).text);
	phrase_copy_string(row, "HealthStatus", zone, "health");
	json_set(row, "ID",
		 phrase_format("%.*s", is_whole ? INT32_MAX : SHORT_ID_LENGTH,
			       json_string(zone, "id", "")));
	phrase_copy_string(row, "Image", zone, "image");
	phrase_add_labels(row, json_get(zone, "labels"));
	add_mounts(row, zone, is_whole);
	phrase_copy_string(row, "Names", zone, "name");
	json_set(row, "Networks", phrase_shorten(phrase_join(networks->child, ","), SIZE_MAX));
	json_set(row, "Ports", phrase_shorten(zone_ports_text(zone), SIZE_MAX));
	json_set(row, "RunningFor", phrase_format("%s ago", phrase_age(created_ms).text));
	json_set(row, "Size",
		 phrase_format("%s (virtual %s)", phrase_size(used, 3).text,
			       phrase_size(used + json_number(zone, "image_bytes", 0), 3).text));
	json_set_string(row, "State", zone_docker_state(zone));
	json_set(row, "Status", describe_status(zone));
	return row;
}

static const struct heading headings[] = {
	{"Command", "COMMAND"},
	{"CreatedAt", "CREATED AT"},
	{"HealthStatus", "HEALTH STATUS"},
	{"ID", "CONTAINER ID"},
	{"Image", "IMAGE"},
	{"Label", NULL},
	{"Labels", "LABELS"},
	{"LocalVolumes", "LOCAL VOLUMES"},
	{"Mounts", "MOUNTS"},
	{"Names", "NAMES"},
	{"Networks", "NETWORKS"},
	{"Ports", "PORTS"},
	{"RunningFor", "CREATED"},
	{"Size", "SIZE"},
	{"State", "STATE"},
	{"Status", "STATUS"},
	{0},
};

const struct listing zone_listing = {
	headings,
	"{{.ID}}\t{{.Image}}\t{{.Command}}\t{{.RunningFor}}\t{{.Status}}\t{{.Ports}}\t{{.Names}}",
	make_row};

static char *resolve_time(const char *name, struct error *error)
{
	scoped_json cJSON *params = cJSON_CreateObject();
	scoped_call struct call call = {0};

	json_set_string(params, "zone", name);
	return client_call(&call, "inspect", params, error)
		       ? NULL
		       : memory_printf("%s", json_string(call.result, "created", ""));
}

/* As in Docker, an image that is not there matches nothing. */
static char *resolve_image(const char *name, struct error *error)
{
	scoped_json cJSON *image = image_fetch(name, error);

	return image || error->code == ESRCH
		       ? memory_printf("%s", json_string(image, "digest", "none"))
		       : NULL;
}

const struct filter_key zone_filter_keys[] = {
	{"ancestor", FILTER_EXACT, .resolve = resolve_image},
	{"before", FILTER_BEFORE, .resolve = resolve_time},
	{"exited", .kind = FILTER_INTEGER},
	{"expose", .kind = FILTER_PORTS},
	{"health", FILTER_EXACT, .choices = "starting, healthy, unhealthy, none"},
	{"id", .kind = FILTER_PREFIX},
	{"label", .kind = FILTER_LABEL},
	{"name", .kind = FILTER_REGEX},
	{"network", .kind = FILTER_EXACT},
	{"publish", .kind = FILTER_PORTS},
	{"since", FILTER_AFTER, .resolve = resolve_time},
	{"status", FILTER_EXACT,
	 .choices =
		 "created, restarting, running, removing, paused, exited, dead, suspended, shutoff, crashed"},
	{"volume", .kind = FILTER_EXACT},
	{0},
};

static void add_port_facts(cJSON *facts, const cJSON *zone)
{
	scoped_json cJSON *exposed = zone_exposed_ports(zone);

	for (const cJSON *port = exposed->child; port; port = port->next)
		json_append_string(json_ensure_array(facts, "expose"), port->string);
	for (const cJSON *port = json_first(zone, "ports"); port; port = port->next)
		cJSON_AddItemToArray(json_ensure_array(facts, "publish"),
				     phrase_format("%" PRId64 "/%s",
						   json_integer(port, "host_port", 0),
						   json_string(port, "protocol", "")));
}

static cJSON *make_facts(const cJSON *zone)
{
	const char *name = json_string(zone, "name", "");
	cJSON *facts = cJSON_CreateObject();

	phrase_copy_string(facts, "ancestor", zone, "image_digest");
	json_set_integer(facts, "created_ms", phrase_time_ms(zone, "created"));
	if (!strcmp(zone_docker_state(zone), "exited"))
		json_set(facts, "exited",
			 phrase_format("%" PRId64, json_integer(zone, "exit_code", 0)));
	json_set_string(facts, "health", json_string(zone, "health", "none"));
	phrase_copy_string(facts, "id", zone, "id");
	json_set(facts, "labels", value_map(json_get(zone, "labels")));
	/* Docker's names start with a slash, and patterns such as ^/web$ count on it. */
	json_append_string(json_ensure_array(facts, "name"), name);
	cJSON_AddItemToArray(json_get(facts, "name"), phrase_format("/%s", name));
	json_set(facts, "network", zone_networks(zone));
	json_append_string(json_ensure_array(facts, "status"), zone_docker_state(zone));
	json_append_string(json_get(facts, "status"), json_string(zone, "state", ""));
	for (const cJSON *mount = json_first(json_get(zone, "config"), CONFIG_KEY(mounts)); mount;
	     mount = mount->next) {
		json_append_string(json_ensure_array(facts, "volume"),
				   json_string(mount, "source", json_string(mount, "volume", "")));
		json_append_string(json_get(facts, "volume"), json_string(mount, "target", ""));
	}
	if (zone_has_workload(zone))
		add_port_facts(facts, zone);
	return facts;
}

cJSON *zones_select(const cJSON *params, const struct filter *filter, struct error *error)
{
	scoped_call struct call call = {0};

	if (client_call(&call, "list", params, error))
		return NULL;

	cJSON *zones = json_ensure_array(call.result, "zones");

	filter_apply(filter, zones, make_facts);
	return cJSON_DetachItemViaPointer(call.result, zones);
}
