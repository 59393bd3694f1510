/*
 * The verbs that count dom0's disk and free it: system df, and each prune. What a prune chooses is
 * removed one by one and without force, so the agent still refuses whatever has come into use.
 */
#include <errno.h>
#include <string.h>

#include "base/scope.h"
#include "cli/client.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "cli/views/images.h"
#include "cli/views/phrases.h"
#include "cli/views/volumes.h"
#include "cli/views/zones.h"

#define scoped_pruning __attribute__((cleanup(pruning_release)))

struct pruning {
	struct filter filter;
	bool takes_all;
	const char *heading; /* Docker's, before the next that is removed; or NULL */
	double freed_bytes;
};

static void pruning_release(struct pruning *pruning)
{
	filter_release(&pruning->filter);
}

static const struct filter_key prune_keys[] = {
	{"label", .kind = FILTER_LABEL},
	{"label!", .kind = FILTER_NOT_LABEL},
	{"until", .kind = FILTER_BEFORE},
	{0},
};

static const struct filter everything;

static void note_removal(struct pruning *pruning, const cJSON *item, const char *size_key)
{
	if (pruning->heading)
		puts(pruning->heading);
	pruning->heading = NULL;
	pruning->freed_bytes += json_number(item, size_key, 0);
}

/* Returns 1, 0 for one that is gone or in use after all, or -1. */
static int try_removal(const char *method, const char *key, const char *name, struct error *error)
{
	scoped_json cJSON *params = cJSON_CreateObject();
	scoped_call struct call call = {0};

	json_set_string(params, key, name);
	if (!client_call(&call, method, params, error))
		return 1;
	if (error->code == EBUSY)
		verb_complain(error);
	return error->code == EBUSY || error->code == ESRCH ? 0 : -1;
}

static cJSON *list_zones(const struct filter *filter, struct error *error)
{
	scoped_json cJSON *params = cJSON_Parse("{\"all\":true,\"details\":true,\"size\":true}");

	return zones_select(params, filter, error);
}

/* A damaged zone is left for a person to look at, and an engine's for the engine. */
static bool is_prunable(const cJSON *zone)
{
	return !zone_has_workload(zone) && !json_is_true(zone, "restarting") &&
	       !json_string(zone, "damage", NULL) && *json_string(zone, "image_digest", "");
}

static int prune_zones(struct pruning *pruning, struct error *error)
{
	scoped_json cJSON *zones = list_zones(&pruning->filter, error);

	for (const cJSON *zone = zones ? zones->child : NULL; zone; zone = zone->next) {
		int removed = is_prunable(zone) ? try_removal("remove", "zone",
							      json_string(zone, "id", ""), error)
						: 0;

		if (removed < 0)
			return -1;
		if (removed) {
			note_removal(pruning, zone, "disk_used_bytes");
			puts(json_string(zone, "id", ""));
		}
	}
	return zones ? 0 : -1;
}

static int prune_volumes(struct pruning *pruning, struct error *error)
{
	scoped_json cJSON *volumes = volumes_select(&pruning->filter, error);

	for (const cJSON *volume = volumes ? volumes->child : NULL; volume; volume = volume->next) {
		bool is_chosen = !volume_is_used(volume) &&
				 (pruning->takes_all || json_is_true(volume, "anonymous"));
		int removed = is_chosen ? try_removal("volume.remove", "name",
						      json_string(volume, "name", ""), error)
					: 0;

		if (removed < 0)
			return -1;
		if (removed) {
			note_removal(pruning, volume, "used_bytes");
			puts(json_string(volume, "name", ""));
		}
	}
	return volumes ? 0 : -1;
}

static cJSON *list_snapshots(struct error *error)
{
	scoped_call struct call call = {0};

	return client_call(&call, "snapshot.list", NULL, error)
		       ? NULL
		       : cJSON_DetachItemFromObject(call.result, "snapshots");
}

/* The digests of the images that zones and snapshots use, as keys. */
static cJSON *find_used_images(struct error *error)
{
	scoped_json cJSON *zones = list_zones(&everything, error);
	scoped_json cJSON *snapshots = zones ? list_snapshots(error) : NULL;
	cJSON *used = snapshots ? cJSON_CreateObject() : NULL;

	for (const cJSON *each = used ? zones->child : NULL; each; each = each->next)
		json_set_bool(used, json_string(each, "image_digest", ""), true);
	for (const cJSON *each = used ? snapshots->child : NULL; each; each = each->next)
		json_set_bool(used, json_string(each, "image_digest", ""), true);
	return used;
}

static bool has_later_name(const cJSON *image)
{
	for (const cJSON *other = image->next; other; other = other->next)
		if (!strcmp(json_string(other, "digest", ""), json_string(image, "digest", "")))
			return true;
	return false;
}

static void print_removed_image(const cJSON *image)
{
	scoped_json cJSON *id = image_id(image, false);

	printf("Removed %s (sha256:%s)\n", json_string(image, "name", "an unnamed image"),
	       id->valuestring);
}

/* The agent's own prune also frees what interrupted pulls have left. */
static int prune_unnamed_images(struct pruning *pruning, struct error *error)
{
	scoped_call struct call call = {0};

	if (client_call(&call, "image.prune", NULL, error))
		return -1;
	for (const cJSON *image = json_first(call.result, "images"); image; image = image->next) {
		note_removal(pruning, image, "size_bytes");
		print_removed_image(image);
	}
	return 0;
}

static int prune_images(struct pruning *pruning, struct error *error)
{
	if (!pruning->filter.terms.count && prune_unnamed_images(pruning, error))
		return -1;
	if (!pruning->filter.terms.count && !pruning->takes_all)
		return 0;

	scoped_json cJSON *used = find_used_images(error);
	scoped_json cJSON *images = used ? images_select(&pruning->filter, error) : NULL;

	for (const cJSON *image = images ? images->child : NULL; image; image = image->next) {
		const char *digest = json_string(image, "digest", ""),
			   *name = json_string(image, "name", NULL);
		bool is_chosen = !json_get(used, digest) && (pruning->takes_all || !name);
		int removed =
			is_chosen ? try_removal("image.remove", "name", name ?: digest, error) : 0;

		if (removed < 0)
			return -1;
		if (removed) {
			note_removal(pruning, has_later_name(image) ? NULL : image, "size_bytes");
			print_removed_image(image);
		}
	}
	return images ? 0 : -1;
}

/* Returns 1 to go on, 0 if the user said no, or -1. With no warning it does not ask. */
static int begin(struct pruning *pruning, const cJSON *options, const char *warning,
		 struct error *error)
{
	char answer[16] = "";

	pruning->takes_all = json_is_true(options, "all");
	if (filter_open(&pruning->filter, prune_keys, options, error))
		return -1;
	if (!warning || json_is_true(options, "force"))
		return 1;
	printf("WARNING! This will remove %s.\nAre you sure you want to continue? [y/N] ", warning);
	(void)fflush(stdout);
	if (!fgets(answer, sizeof(answer), stdin))
		putchar('\n');
	answer[strcspn(answer, "\r\n")] = '\0';
	return !strcasecmp(answer, "y");
}

static int prune_section(struct pruning *pruning, const char *heading,
			 int (*prune)(struct pruning *, struct error *), struct error *error)
{
	pruning->heading = heading;
	if (prune(pruning, error))
		return -1;
	if (!pruning->heading)
		putchar('\n');
	return 0;
}

static int print_total(const struct pruning *pruning)
{
	printf("Total reclaimed space: %s\n", phrase_size(pruning->freed_bytes, 4).text);
	return 0;
}

static int container_prune(struct invocation *invocation, struct error *error)
{
	scoped_pruning struct pruning pruning = {0};
	int go = begin(&pruning, invocation->local, "all stopped zones", error);

	if (go <= 0)
		return go;
	return prune_section(&pruning, "Deleted Containers:", prune_zones, error)
		       ?: print_total(&pruning);
}

static int image_prune(struct invocation *invocation, struct error *error)
{
	scoped_pruning struct pruning pruning = {0};
	int go = begin(&pruning, invocation->local,
		       json_is_true(invocation->local, "all")
			       ? "all images that no zone or snapshot uses"
			       : NULL,
		       error);

	return go <= 0 ? go : prune_images(&pruning, error);
}

static int volume_prune(struct invocation *invocation, struct error *error)
{
	scoped_pruning struct pruning pruning = {0};
	scoped_call struct call call = {0};

	if (begin(&pruning, invocation->local, NULL, error) < 0)
		return -1;
	if (pruning.filter.terms.count)
		return prune_volumes(&pruning, error);
	json_set_bool(invocation->params, "all", pruning.takes_all);
	if (client_call(&call, "volume.prune", invocation->params, error))
		return -1;
	for (const cJSON *each = json_first(call.result, "volumes"); each; each = each->next)
		puts(json_string(each, "name", ""));
	return 0;
}

static int system_prune(struct invocation *invocation, struct error *error)
{
	bool takes_volumes = json_is_true(invocation->local, "volumes");
	bool takes_named = json_is_true(invocation->local, "all");
	scoped_json cJSON *warning =
		phrase_format("all stopped zones, and then all unused images%s%s",
			      takes_named ? "" : " that have no name",
			      takes_volumes ? ", and all unused anonymous volumes" : "");
	scoped_pruning struct pruning pruning = {0};
	int go = begin(&pruning, invocation->local, warning->valuestring, error);

	if (go <= 0)
		return go;
	/* As in Docker, --all is for images alone. */
	pruning.takes_all = false;
	if (prune_section(&pruning, "Deleted Containers:", prune_zones, error) ||
	    (takes_volumes && prune_section(&pruning, "Deleted Volumes:", prune_volumes, error)))
		return -1;
	pruning.takes_all = takes_named;
	return prune_section(&pruning, "Deleted Images:", prune_images, error)
		       ?: print_total(&pruning);
}

static cJSON *add_tally(cJSON *tallies, const char *type)
{
	cJSON *tally = cJSON_Parse(
		"{\"type\":0,\"count\":0,\"active\":0,\"size_bytes\":0,\"reclaimable_bytes\":0}");

	json_set_string(tally, "type", type);
	cJSON_AddItemToArray(tallies, tally);
	return tally;
}

static void add_to(cJSON *tally, const char *key, int64_t amount)
{
	json_set_integer(tally, key, json_integer(tally, key, 0) + amount);
}

static void count(cJSON *tally, int64_t bytes, bool is_active)
{
	add_to(tally, "count", 1);
	add_to(tally, "active", is_active);
	add_to(tally, "size_bytes", bytes);
	add_to(tally, "reclaimable_bytes", is_active ? 0 : bytes);
}

static int tally_all(cJSON *tallies, struct error *error)
{
	scoped_json cJSON *used = find_used_images(error);
	scoped_json cJSON *images = used ? images_select(&everything, error) : NULL;
	scoped_json cJSON *zones = images ? list_zones(&everything, error) : NULL;
	scoped_json cJSON *volumes = zones ? volumes_select(&everything, error) : NULL;
	scoped_json cJSON *snapshots = volumes ? list_snapshots(error) : NULL;

	if (!snapshots)
		return -1;

	cJSON *tally = add_tally(tallies, "Images");

	for (const cJSON *each = images->child; each; each = each->next)
		if (!has_later_name(each))
			count(tally, json_integer(each, "size_bytes", 0),
			      json_get(used, json_string(each, "digest", "")));
	tally = add_tally(tallies, "Containers");
	for (const cJSON *each = zones->child; each; each = each->next)
		count(tally, json_integer(each, "disk_used_bytes", 0), !is_prunable(each));
	tally = add_tally(tallies, "Local Volumes");
	for (const cJSON *each = volumes->child; each; each = each->next)
		count(tally, json_integer(each, "used_bytes", 0), volume_is_used(each));
	tally = add_tally(tallies, "Snapshots");
	for (const cJSON *each = snapshots->child; each; each = each->next)
		count(tally, json_integer(each, "state_bytes", 0), true);
	return 0;
}

static cJSON *make_tally_row(const cJSON *tally, bool is_whole)
{
	double size = json_number(tally, "size_bytes", 0),
	       unused = json_number(tally, "reclaimable_bytes", 0);
	cJSON *row = cJSON_CreateObject();

	(void)is_whole;
	json_set(row, "Active", phrase_format("%.0f", json_number(tally, "active", 0)));
	json_set(row, "Reclaimable",
		 size > 0 ? phrase_format("%s (%d%%)", phrase_size(unused, 4).text,
					  (int)(100 * unused / size))
			  : cJSON_CreateString("0B"));
	json_set_string(row, "Size", phrase_size(size, 4).text);
	json_set(row, "TotalCount", phrase_format("%.0f", json_number(tally, "count", 0)));
	phrase_copy_string(row, "Type", tally, "type");
	return row;
}

static const struct listing tally_listing = {
	(const struct heading[]){{"Active", "ACTIVE"},
				 {"Reclaimable", "RECLAIMABLE"},
				 {"Size", "SIZE"},
				 {"TotalCount", "TOTAL"},
				 {"Type", "TYPE"},
				 {0}},
	"{{.Type}}\t{{.TotalCount}}\t{{.Active}}\t{{.Size}}\t{{.Reclaimable}}",
	make_tally_row,
};

static int print_section(const char *title, const struct listing *listing, const char *format,
			 const cJSON *items, struct error *error)
{
	scoped_json cJSON *options = cJSON_CreateObject();
	scoped_layout struct layout layout = {0};

	json_set_string(options, "format", format);
	printf("%s space usage:\n\n", title);
	return layout_open(&layout, options, listing, error)
		       ?: layout_print_all(&layout, items->child, stdout, error);
}

static int print_each_item(struct error *error)
{
	scoped_json cJSON *images = images_select(&everything, error);
	scoped_json cJSON *zones = images ? list_zones(&everything, error) : NULL;
	scoped_json cJSON *volumes = zones ? volumes_select(&everything, error) : NULL;

	if (!volumes || print_section("Images", &image_listing, "table", images, error) ||
	    print_section("\nContainers", &zone_listing,
			  "table {{.ID}}\t{{.Image}}\t{{.Command}}\t{{.LocalVolumes}}\t{{.Size}}\t"
			  "{{.RunningFor}}\t{{.Status}}\t{{.Names}}",
			  zones, error))
		return -1;
	return print_section("\nLocal Volumes", &volume_listing,
			     "table {{.Name}}\t{{.Links}}\t{{.Size}}", volumes, error);
}

static int disk_free(struct invocation *invocation, struct error *error)
{
	cJSON *options = invocation->local;
	bool is_plain = !*json_string(options, "format", "") && !json_is_true(options, "json");
	scoped_json cJSON *tallies = cJSON_CreateArray();
	scoped_layout struct layout layout = {0};

	if (json_is_true(options, "verbose"))
		return is_plain
			       ? print_each_item(error)
			       : error_set(
					 error, ENOTSUP,
					 "-v has only its tables; give the format to 'ps -as', 'images' or 'volume ls'");
	if (is_plain)
		json_set_string(options, "format", "table");
	if (layout_open(&layout, options, &tally_listing, error) || tally_all(tallies, error))
		return -1;
	if (layout.template)
		return layout_print_all(&layout, tallies->child, stdout, error);
	verb_print_json(tallies);
	return 0;
}

/* clang-format off */
#define ALL_OPTION(help) {"all", 'a', NULL, "all", NULL, help, true}
#define PRUNE_OPTIONS \
	{"force", 'f', NULL, "force", NULL, "Do not ask first", true}, \
	FILTER_OPTION(0, "Only by label, label! or until")
/* clang-format on */

static const struct cli_option container_options[] = {PRUNE_OPTIONS, {0}};
static const struct cli_option image_options[] = {
	ALL_OPTION("Remove named images too, after asking"), PRUNE_OPTIONS, {0}};
static const struct cli_option volume_options[] = {
	ALL_OPTION("Remove named volumes too"), PRUNE_OPTIONS, {0}};

static const struct cli_option system_options[] = {
	ALL_OPTION("Remove named images too"),
	{"volumes", 0, NULL, "volumes", NULL, "Remove anonymous volumes too", true},
	PRUNE_OPTIONS,
	{0},
};

static const struct cli_option free_options[] = {
	{"verbose", 'v', NULL, "verbose", NULL, "List each image, zone and volume", true},
	FORMAT_OPTION(0),
	JSON_OPTION,
	{0},
};

const struct verb space_verbs[] = {
	{
		.name = "container prune",
		.summary = "Remove the zones that are stopped",
		.examples = "alcove container prune -f --filter until=24h\n",
		.options = container_options,
		.run = container_prune,
	},
	{
		.name = "image prune",
		.summary = "Free the space of images that have no name and no zone",
		.examples = "alcove image prune\n",
		.options = image_options,
		.run = image_prune,
	},
	{
		.name = "volume prune",
		.summary = "Remove the anonymous volumes that no zone or snapshot uses",
		.examples = "alcove volume prune\n",
		.options = volume_options,
		.run = volume_prune,
	},
	{
		.name = "system prune",
		.summary = "Remove stopped zones, and then images that have no name and no zone",
		.examples = "alcove system prune -f --volumes\n",
		.options = system_options,
		.run = system_prune,
	},
	{
		.name = "system df",
		.summary = "Show what images, zones, volumes and snapshots take of dom0's disk",
		.examples = "alcove system df -v\n",
		.options = free_options,
		.run = disk_free,
	},
	{0},
};
