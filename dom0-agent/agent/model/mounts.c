#include "agent/model/mounts.h"

#include <stdio.h>

#include "agent/model/words.h"
#include "base/digest.h"
#include "base/memory.h"
#include "base/scope.h"
#include "policy/hide.h"
#include "protocol/share.h"
#include "protocol/vmm_start.h"

#define STEM_LENGTH 48
#define VOLUME_KEY "volume"
#define SOURCE_KEY "source"
#define TARGET_KEY "target"

const struct field mounts_fields[] = {
	{VOLUME_KEY, INTO(struct zone_mount, volume), .check = words_check_name},
	{SOURCE_KEY, INTO(struct zone_mount, source), .check = words_check_workdir},
	{TARGET_KEY, INTO(struct zone_mount, target), .is_required = true,
	 .check = words_check_workdir},
	{"read_only", INTO(struct zone_mount, read_only)},
	{"idmap", INTO(struct zone_mount, idmap)},
	{"review", INTO(struct zone_mount, review)},
	{0},
};

/* Drops ".", ".." and needless slashes. The root comes out empty. */
static char *tidy_path(const char *path, size_t length)
{
	scoped_memory char *copy = memory_printf("%.*s", (int)length, path);
	char *tidy = memory_zeroed(length + 2), *rest = copy;

	for (const char *part; (part = strsep(&rest, "/"));) {
		char *slash = strrchr(tidy, '/');

		if (!strcmp(part, "..") && slash)
			*slash = '\0';
		else if (*part && strcmp(part, ".") != 0 && strcmp(part, "..") != 0)
			stpcpy(stpcpy(tidy + strlen(tidy), "/"), part);
	}
	return tidy;
}

static bool is_same_path(const char *tidy, const char *path, size_t length)
{
	scoped_memory char *other = tidy_path(path, length);

	return !strcmp(tidy, other);
}

static int check_mount(const struct zone_config *config, const struct zone_mount *mount,
		       struct error *error)
{
	scoped_memory char *target = tidy_path(mount->target, strlen(mount->target));
	const char *volume = mount->volume, *source = mount->source;

	if (!*target)
		return error_set(error, EINVAL, "nothing can be mounted on /");
	if (source && (volume || !*source))
		return error_set(error, EINVAL, "%s needs either a volume or a source", target);
	if (!source && mount->idmap)
		return error_set(error, EINVAL, "idmap is for host directories, not the volume %s",
				 volume ?: target);
	if (mount->review && (!source || mount->read_only))
		return error_set(error, EINVAL, "%s: review is for host directories, without ro",
				 target);
	if (!source && !volume && mount->read_only)
		return error_set(error, EINVAL, "the anonymous volume %s cannot be read-only",
				 target);
	for_each(other, config->mounts) {
		if (other > mount && is_same_path(target, other->target, strlen(other->target)))
			return error_set(error, EINVAL, "two things are mounted on %s", target);
		if (other > mount && volume && !strcmp(volume, other->volume ?: ""))
			return error_set(error, EINVAL, "the volume %s is mounted twice", volume);
	}
	return 0;
}

int mounts_count_volumes(const struct zone_config *config)
{
	int count = 0;

	for_each(mount, config->mounts)
		count += !mount->source;
	return count;
}

/* Returns the rest of the path, from a slash on, if it lies beneath top. */
static const char *path_beneath(const char *top, const char *path)
{
	size_t length = strcmp(top, "/") != 0 ? strlen(top) : 0;

	return !strncmp(path, top, length) && path[length] == '/' && path[length + 1]
		       ? path + length
		       : NULL;
}

/* One that is written as a whole path would hide nothing, in silence. */
static int check_pattern(const struct zone_config *config, const char *pattern, struct error *error)
{
	for_each(mount, config->mounts) {
		const char *tops[] = {mount->source, mount->target};

		for (size_t i = 0; mount->source && i < ARRAY_LENGTH(tops); i++)
			if (tops[i][1] && path_beneath(tops[i], pattern))
				return error_set(
					error, EINVAL,
					"'%.200s' would count from the top of %.200s; write '%.200s', or '.%.200s' if that is meant",
					pattern, mount->source, path_beneath(tops[i], pattern),
					pattern);
	}
	return 0;
}

static int check_workspaces(const struct zone_config *config, struct error *error)
{
	size_t reviews = 0;

	for_each(mount, config->mounts)
		reviews += mount->review;
	if (reviews > ALCOVE_MAX_REVIEWS || config->hide.count > HIDE_MAX_PATTERNS)
		return error_set(error, EINVAL,
				 "a zone can review %d directories, and hide %d patterns",
				 ALCOVE_MAX_REVIEWS, HIDE_MAX_PATTERNS);
	for_each(pattern, config->hide)
		if (check_pattern(config, *pattern, error))
			return error_wrap(error, "%s", CONFIG_KEY(hide));
	return 0;
}

int mounts_check(const struct zone_config *config, struct error *error)
{
	int volumes = mounts_count_volumes(config);

	if (volumes > ALCOVE_MAX_VOLUMES || (int)config->mounts.count - volumes > MOUNTS_MAX_SHARES)
		return error_set(error, EINVAL,
				 "a zone can have %d volumes and %d host directories",
				 ALCOVE_MAX_VOLUMES, MOUNTS_MAX_SHARES);
	for_each(mount, config->mounts)
		if (check_mount(config, mount, error))
			return error_wrap(error, "%s", CONFIG_KEY(mounts));
	return check_workspaces(config, error);
}

static struct anonymous_name with_check(const char *stem)
{
	scoped_memory char *text = memory_printf("anonymous-volume-v1 %.*s", STEM_LENGTH, stem);
	struct digest check = digest_of(text, strlen(text));
	struct anonymous_name name;

	(void)snprintf(name.text, sizeof(name.text), "%.*s%.*s", STEM_LENGTH, stem,
		       ANONYMOUS_NAME_LENGTH - STEM_LENGTH, digest_hex(&check));
	return name;
}

struct anonymous_name anonymous_name(const char *zone_id, int number)
{
	scoped_memory char *text = memory_printf("%s %d", zone_id, number);
	struct digest stem = digest_of(text, strlen(text));

	return with_check(digest_hex(&stem));
}

bool anonymous_is_name(const char *name)
{
	return strlen(name) == ANONYMOUS_NAME_LENGTH && !strcmp(with_check(name).text, name);
}

static bool is_covered(const struct zone_config *given, const cJSON *document, const char *tidy)
{
	for (const cJSON *mount = json_first(document, CONFIG_KEY(mounts)); mount;
	     mount = mount->next)
		if (!strcmp(tidy, json_string(mount, TARGET_KEY, "")))
			return true;
	for_each(tmpfs, given->tmpfs)
		if (is_same_path(tidy, *tmpfs, strcspn(*tmpfs, ":")))
			return true;
	return false;
}

/* volumes counts the anonymous ones so far. */
static int complete_mount(const struct zone_mount *given, const struct new_zone *zone, int *volumes,
			  cJSON *mount, struct error *error)
{
	scoped_memory char *target = tidy_path(given->target, strlen(given->target));
	scoped_memory char *source =
		given->source ? zone->resolve_source(given->source, error) : NULL;

	json_set_string(mount, TARGET_KEY, target);
	if (source)
		json_set_string(mount, SOURCE_KEY, source);
	else if (given->source)
		return -1;
	else if (!given->volume)
		json_set_string(mount, VOLUME_KEY, anonymous_name(zone->id, (*volumes)++).text);
	return 0;
}

int mounts_complete(const struct zone_config *given, const struct new_zone *zone, cJSON *document,
		    struct error *error)
{
	const cJSON *mounts = json_get(document, CONFIG_KEY(mounts));
	int room = ALCOVE_MAX_VOLUMES - mounts_count_volumes(given), volumes = 0;

	for (int i = 0; i < (int)given->mounts.count; i++)
		if (complete_mount(&given->mounts.each[i], zone, &volumes,
				   cJSON_GetArrayItem(mounts, i), error))
			return -1;
	for (const cJSON *path = json_first(zone->image->config, "Volumes"); path && path->string;
	     path = path->next) {
		scoped_memory char *target = tidy_path(path->string, strlen(path->string));

		if (is_covered(given, document, target))
			continue;
		if (!*target)
			return error_set(error, EINVAL,
					 "the image's VOLUME: nothing can be mounted on /");
		if (!room--)
			return error_set(
				error, EINVAL,
				"a zone can have %d volumes, and the image's VOLUME %.200s would be one more; mount a host directory or a tmpfs there",
				ALCOVE_MAX_VOLUMES, target);

		cJSON *mount = cJSON_CreateObject();

		cJSON_AddItemToArray(json_ensure_array(document, CONFIG_KEY(mounts)), mount);
		complete_mount(&(struct zone_mount){.target = target}, zone, &volumes, mount,
			       error);
	}
	return 0;
}

struct spec_field {
	size_t rank; /* the length of its path */
	char *value;
};

static int compare_ranks(const void *left, const void *right)
{
	const struct spec_field *one = left, *other = right;

	return (one->rank > other->rank) - (one->rank < other->rank);
}

/* PATH[:OPTIONS], with Docker's defaults before the options. */
static struct spec_field describe_tmpfs(const char *description)
{
	const char *colon = strchrnul(description, ':');
	scoped_memory char *path = tidy_path(description, (size_t)(colon - description));
	scoped_memory char *options = memory_printf("%s", colon + !!*colon);

	/* A space would end them. The kernel refuses such an option either way. */
	for (char *space = options; (space = strchr(space, ' '));)
		*space = '_';
	return (struct spec_field){strlen(path),
				   memory_printf("tmpfs " MOUNTS_INERT ",mode=1777,%s tmpfs %.*s",
						 options, (int)(colon - description), description)};
}

static struct spec_field describe_mount(const struct zone_mount *mount, int counts[3])
{
	static const char *const types[] = {"volume", "bind", "review"};
	int type = mount->volume ? 0 : 1 + mount->review;

	return (struct spec_field){strlen(mount->target),
				   memory_printf("%s %s %d %s", types[type],
						 mount->read_only ? "ro" : "rw", counts[type]++,
						 mount->target)};
}

void mounts_add_to_spec(const struct zone_config *config, bool with_tmpfs, struct spec *spec)
{
	scoped_memory struct spec_field *fields =
		memory_zeroed((config->mounts.count + config->tmpfs.count) * sizeof(*fields));
	int counts[3] = {0};
	size_t count = 0;

	for_each(mount, config->mounts)
		fields[count++] = describe_mount(mount, counts);
	for_each(tmpfs, config->tmpfs)
		if (with_tmpfs)
			fields[count++] = describe_tmpfs(*tmpfs);
	qsort(fields, count, sizeof(*fields), compare_ranks);
	for (size_t i = 0; i < count; i++) {
		spec_add(spec, ALCOVE_SPEC_MOUNT, fields[i].value);
		free(fields[i].value);
	}
	for_each(mount, config->mounts)
		if (mount->idmap && !spec_find(spec, ALCOVE_SPEC_NAME_OWNER))
			spec_add(spec, ALCOVE_SPEC_NAME_OWNER, "");
}

static void add_words(cJSON *words, int mode, const char *source, const char *place)
{
	scoped_memory char *number = memory_printf("%d", mode);

	json_append_string(words, number);
	json_append_string(words, source);
	json_append_string(words, place);
}

static void add_share_words(cJSON *words, const struct zone_mount *mount, int number,
			    const char *beneath)
{
	scoped_memory char *place = memory_printf("%d%s", number, beneath);

	add_words(words,
		  (mount->read_only ? SHARE_READ_ONLY : 0) | (mount->idmap ? SHARE_IDMAP : 0) |
			  (mount->review ? SHARE_READ_ONLY | SHARE_REVIEW : 0),
		  mount->source, place);
}

/*
 * A read-only part of a writable directory, as in -v /src:/src -v /src/.git:/src/.git:ro, is made
 * read-only on the host's side too. Otherwise root in the zone could unmount it, and write.
 */
static void add_guards(cJSON *words, const struct zone_config *config,
		       const struct zone_mount *outer, int number)
{
	for_each(inner, config->mounts) {
		const char *on_host = path_beneath(outer->source, inner->source ?: "");

		if (on_host && inner->read_only && path_beneath(outer->target, inner->target))
			add_share_words(words, inner, number, on_host);
	}
}

static void add_cover(cJSON *words, const struct zone_mount *outer, int number, const char *path,
		      size_t length)
{
	scoped_memory char *target = tidy_path(path, length);
	const char *beneath = path_beneath(outer->target, target);

	if (!beneath)
		return;

	scoped_memory char *place = memory_printf("%d%s", number, beneath);

	add_words(words, SHARE_COVERED, "", place);
}

/* What the zone mounts within a host directory must keep hiding what the host has there. */
static void add_covers(cJSON *words, const struct zone_config *config,
		       const struct zone_mount *outer, int number)
{
	for_each(inner, config->mounts)
		add_cover(words, outer, number, inner->target, strlen(inner->target));
	for_each(tmpfs, config->tmpfs)
		add_cover(words, outer, number, *tmpfs, strcspn(*tmpfs, ":"));
}

cJSON *mounts_share_words(const struct zone_config *config, bool for_reviews)
{
	cJSON *words = cJSON_CreateArray();
	int number = 0;

	for_each(mount, config->mounts) {
		if (!mount->source || mount->review != for_reviews)
			continue;
		add_share_words(words, mount, number, "");
		if (!mount->read_only && !for_reviews)
			add_guards(words, config, mount, number);
		add_covers(words, config, mount, number++);
	}
	for_each(pattern, config->hide)
		if (number)
			add_words(words, SHARE_PATTERN, *pattern, "");
	return words;
}

static void note_covered(cJSON *covered, const struct zone_mount *outer, const char *path,
			 size_t length)
{
	scoped_memory char *target = tidy_path(path, length);
	const char *beneath = path_beneath(outer->target, target);

	if (beneath)
		json_append_string(covered, beneath + 1);
}

void mounts_describe_reviews(const struct zone_config *config, cJSON *object)
{
	for_each(pattern, config->hide)
		json_append_string(json_ensure_array(object, CONFIG_KEY(hide)), *pattern);
	for_each(mount, config->mounts) {
		if (!mount->review)
			continue;

		cJSON *review = cJSON_CreateObject(),
		      *covered = json_ensure_array(review, "covered");

		cJSON_AddItemToArray(json_ensure_array(object, "reviews"), review);
		json_set_string(review, SOURCE_KEY, mount->source);
		json_set_string(review, TARGET_KEY, mount->target);
		for_each(inner, config->mounts)
			note_covered(covered, mount, inner->target, strlen(inner->target));
		for_each(tmpfs, config->tmpfs)
			note_covered(covered, mount, *tmpfs, strcspn(*tmpfs, ":"));
	}
}
