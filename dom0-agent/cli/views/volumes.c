#include "cli/views/volumes.h"

#include <errno.h>
#include <string.h>

#include "cli/client.h"
#include "cli/views/phrases.h"

#define LOCAL "local"
#define NO_MOUNTPOINT                                                                              \
	"a volume is a disk that dom0 never mounts; use 'alcove cp' on a zone that has it"

static cJSON *make_row(const cJSON *volume, bool is_whole)
{
	cJSON *row = cJSON_CreateObject();

	(void)is_whole;
	json_set_string(row, "Driver", LOCAL);
	phrase_add_labels(row, json_get(volume, "labels"));
	json_set(row, "Links", phrase_format("%d", cJSON_GetArraySize(json_get(volume, "zones"))));
	json_set(row, "Mountpoint", value_refused(NO_MOUNTPOINT));
	phrase_copy_string(row, "Name", volume, "name");
	json_set_string(row, "Scope", LOCAL);
	json_set_string(row, "Size", phrase_size(json_number(volume, "used_bytes", 0), 4).text);
	return row;
}

static const struct heading headings[] = {
	{"Driver", "DRIVER"},
	{"Label", NULL},
	{"Labels", "LABELS"},
	{"Links", "LINKS"},
	{"Mountpoint", "MOUNTPOINT"},
	{"Name", "VOLUME NAME"},
	{"Scope", "SCOPE"},
	{"Size", "SIZE"},
	{0},
};

const struct listing volume_listing = {headings, "{{.Driver}}\t{{.Name}}", make_row};

const struct filter_key volume_filter_keys[] = {
	{"dangling", .kind = FILTER_BOOL},
	{"driver", .kind = FILTER_EXACT},
	{"label", .kind = FILTER_LABEL},
	{"name", .kind = FILTER_REGEX},
	{0},
};

bool volume_is_used(const cJSON *volume)
{
	return json_first(volume, "zones") || json_first(volume, "snapshots");
}

static cJSON *make_facts(const cJSON *volume)
{
	cJSON *facts = cJSON_CreateObject();

	json_set_integer(facts, "created_ms", phrase_time_ms(volume, "created"));
	json_set_string(facts, "dangling", volume_is_used(volume) ? "false" : "true");
	json_set_string(facts, "driver", LOCAL);
	json_set(facts, "labels", value_map(json_get(volume, "labels")));
	phrase_copy_string(facts, "name", volume, "name");
	return facts;
}

cJSON *volumes_select(const struct filter *filter, struct error *error)
{
	scoped_call struct call call = {0};

	if (client_call(&call, "volume.list", NULL, error))
		return NULL;

	cJSON *volumes = json_ensure_array(call.result, "volumes");

	filter_apply(filter, volumes, make_facts);
	return cJSON_DetachItemViaPointer(call.result, volumes);
}

static cJSON *make_document(const cJSON *volume)
{
	cJSON *fields = cJSON_CreateObject();

	json_set(fields, "CreatedAt", phrase_format("%.19sZ", json_string(volume, "created", "")));
	json_set_string(fields, "Driver", LOCAL);
	json_set(fields, "Labels", value_map(json_get(volume, "labels")));
	json_set(fields, "Mountpoint", value_refused(NO_MOUNTPOINT));
	phrase_copy_string(fields, "Name", volume, "name");
	json_set(fields, "Options", value_map(NULL));
	json_set_string(fields, "Scope", LOCAL);
	return fields;
}

cJSON *volume_fetch_document(const char *name, struct error *error)
{
	scoped_json cJSON *volumes = volumes_select(&(struct filter){0}, error);

	if (!volumes)
		return NULL;
	for (const cJSON *volume = volumes->child; volume; volume = volume->next)
		if (!strcmp(json_string(volume, "name", ""), name))
			return make_document(volume);
	error_set(error, ESRCH, "no such volume: '%s'; 'alcove volume ls' lists them", name);
	return NULL;
}
