#include "agent/mounts.h"

#include <string.h>
#include <sys/stat.h>

#include "agent/config.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/share.h"

const struct field mounts_fields[] = {
	{"volume", FIELD_STRING, .check = config_check_name},
	{"source", FIELD_STRING, .check = config_check_workdir},
	{"target", FIELD_STRING, .is_required = true, .check = config_check_workdir},
	{"read_only", .type = FIELD_BOOL},
	{"idmap", .type = FIELD_BOOL},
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

static char *tidy_target(const cJSON *mount)
{
	const char *target = json_string(mount, "target", "");

	return tidy_path(target, strlen(target));
}

static int check_against_later(const cJSON *mount, struct error *error)
{
	scoped_memory char *target = tidy_target(mount);
	const char *volume = json_string(mount, "volume", NULL);
	const char *source = json_string(mount, "source", NULL);

	if (!*target)
		return error_set(error, EINVAL, "nothing can be mounted on /");
	if (source && (volume || !*source))
		return error_set(error, EINVAL, "%s needs either a volume or a source", target);
	if (!source && json_is_true(mount, "idmap"))
		return error_set(error, EINVAL, "idmap is for host directories, not the volume %s",
				 volume ?: target);
	if (!source && !volume && json_is_true(mount, "read_only"))
		return error_set(error, EINVAL, "the anonymous volume %s cannot be read-only",
				 target);
	for (const cJSON *later = mount->next; later; later = later->next) {
		scoped_memory char *other = tidy_target(later);

		if (!strcmp(target, other))
			return error_set(error, EINVAL, "two things are mounted on %s", target);
		if (volume && !strcmp(volume, json_string(later, "volume", "")))
			return error_set(error, EINVAL, "the volume %s is mounted twice", volume);
	}
	return 0;
}

static bool is_same_path(const char *tidy, const char *path, size_t length)
{
	scoped_memory char *other = tidy_path(path, length);

	return !strcmp(tidy, other);
}

bool mounts_cover(const cJSON *config, const char *path)
{
	scoped_memory char *tidy = tidy_path(path, strlen(path));

	for (const cJSON *mount = json_first(config, "mounts"); mount; mount = mount->next) {
		const char *target = json_string(mount, "target", "");

		if (is_same_path(tidy, target, strlen(target)))
			return true;
	}
	for (const cJSON *tmpfs = json_first(config, "tmpfs"); tmpfs; tmpfs = tmpfs->next)
		if (is_same_path(tidy, tmpfs->valuestring, strcspn(tmpfs->valuestring, ":")))
			return true;
	return false;
}

int mounts_count_volumes(const cJSON *config)
{
	int count = 0;

	for (const cJSON *mount = json_first(config, "mounts"); mount; mount = mount->next)
		count += !json_get(mount, "source");
	return count;
}

int mounts_check(const cJSON *config, struct error *error)
{
	int volumes = mounts_count_volumes(config);
	int shares = cJSON_GetArraySize(json_get(config, "mounts")) - volumes;

	if (volumes > ALCOVE_MAX_VOLUMES || shares > MOUNTS_MAX_SHARES)
		return error_set(error, EINVAL,
				 "a zone can have %d volumes and %d host directories",
				 ALCOVE_MAX_VOLUMES, MOUNTS_MAX_SHARES);
	for (const cJSON *mount = json_first(config, "mounts"); mount; mount = mount->next)
		if (check_against_later(mount, error))
			return error_wrap(error, "mounts");
	return 0;
}

static int resolve_source(cJSON *mount, struct error *error)
{
	const char *source = json_string(mount, "source", "");
	scoped_memory char *real = realpath(source, NULL);
	struct stat file;

	if (!real || stat(real, &file))
		return error_from_errno(error, "cannot mount %s", source);
	if (!S_ISDIR(file.st_mode) && !S_ISREG(file.st_mode))
		return error_set(
			error, EINVAL,
			"cannot mount %s: sockets, pipes and devices do not reach into another kernel",
			source);
	json_set_string(mount, "source", real);
	return 0;
}

int mounts_resolve(cJSON *config, struct error *error)
{
	cJSON *mounts = json_get(config, "mounts");

	for (cJSON *mount = mounts ? mounts->child : NULL; mount; mount = mount->next) {
		scoped_memory char *target = tidy_target(mount);

		json_set_string(mount, "target", target);
		if (!json_get(mount, "volume") && resolve_source(mount, error))
			return -1;
	}
	return 0;
}

struct spec_field {
	size_t rank; /* the length of its path */
	enum alcove_spec_tag tag;
	char *value;
};

static int compare_ranks(const void *left, const void *right)
{
	const struct spec_field *one = left, *other = right;

	return (one->rank > other->rank) - (one->rank < other->rank);
}

static struct spec_field describe_tmpfs(const char *description)
{
	scoped_memory char *path = tidy_path(description, strcspn(description, ":"));

	return (struct spec_field){strlen(path), ALCOVE_SPEC_TMPFS,
				   memory_printf("%s", description)};
}

static struct spec_field describe_mount(const cJSON *mount, int *volumes, int *shares)
{
	const char *target = json_string(mount, "target", "");
	bool is_volume = json_get(mount, "volume");

	return (struct spec_field){strlen(target),
				   is_volume ? ALCOVE_SPEC_VOLUME : ALCOVE_SPEC_SHARE,
				   memory_printf("%d %d %s", (*(is_volume ? volumes : shares))++,
						 json_is_true(mount, "read_only"), target)};
}

void mounts_add_to_spec(const cJSON *config, bool with_tmpfs, struct spec *spec)
{
	int most = cJSON_GetArraySize(json_get(config, "mounts")) +
		   cJSON_GetArraySize(json_get(config, "tmpfs"));
	scoped_memory struct spec_field *fields = memory_zeroed((size_t)most * sizeof(*fields));
	int volumes = 0, shares = 0;
	size_t count = 0;

	for (const cJSON *item = json_first(config, "mounts"); item; item = item->next)
		fields[count++] = describe_mount(item, &volumes, &shares);
	for (const cJSON *item = json_first(config, "tmpfs"); item && with_tmpfs; item = item->next)
		fields[count++] = describe_tmpfs(item->valuestring);
	qsort(fields, count, sizeof(*fields), compare_ranks);
	for (size_t i = 0; i < count; i++) {
		spec_add(spec, fields[i].tag, fields[i].value);
		free(fields[i].value);
	}
}

static void add_share_words(cJSON *words, const cJSON *mount, int number, const char *beneath)
{
	scoped_memory char *place = memory_printf("%d%s", number, beneath);
	scoped_memory char *mode =
		memory_printf("%d", (json_is_true(mount, "read_only") ? SHARE_READ_ONLY : 0) |
					    (json_is_true(mount, "idmap") ? SHARE_IDMAP : 0));

	json_append_string(words, mode);
	json_append_string(words, json_string(mount, "source", ""));
	json_append_string(words, place);
}

/* Returns the rest of inner's path under the key, from a slash on, if it lies beneath outer's. */
static const char *path_beneath(const cJSON *outer, const cJSON *inner, const char *key)
{
	const char *top = json_string(outer, key, ""), *path = json_string(inner, key, "");
	size_t length = strcmp(top, "/") != 0 ? strlen(top) : 0;

	return !strncmp(path, top, length) && path[length] == '/' && path[length + 1]
		       ? path + length
		       : NULL;
}

/*
 * A read-only part of a writable directory, as in -v /src:/src -v /src/.git:/src/.git:ro, is made
 * read-only on the host's side too. Otherwise root in the zone could unmount it, and write.
 */
static void add_guards(cJSON *words, const cJSON *config, const cJSON *outer, int number)
{
	for (const cJSON *inner = json_first(config, "mounts"); inner; inner = inner->next) {
		const char *on_host = path_beneath(outer, inner, "source");

		if (on_host && json_is_true(inner, "read_only") &&
		    path_beneath(outer, inner, "target"))
			add_share_words(words, inner, number, on_host);
	}
}

cJSON *mounts_share_words(const cJSON *config)
{
	cJSON *words = cJSON_CreateArray();
	int number = 0;

	for (const cJSON *mount = json_first(config, "mounts"); mount; mount = mount->next) {
		if (json_get(mount, "volume"))
			continue;
		add_share_words(words, mount, number, "");
		if (!json_is_true(mount, "read_only"))
			add_guards(words, config, mount, number);
		number++;
	}
	return words;
}
