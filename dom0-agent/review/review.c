#include "review/review.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/memory.h"
#include "base/printable.h"
#include "base/scope.h"
#include "protocol/config_keys.h"

static int open_resolving(int folder, const char *path, int flags, uint64_t resolve)
{
	struct open_how how = {.flags = (unsigned int)flags | O_NOFOLLOW | O_CLOEXEC,
			       .resolve = RESOLVE_NO_SYMLINKS | resolve};

	return (int)syscall(SYS_openat2, folder, path, &how, sizeof(how));
}

int review_open_beneath(const struct source *source, const char *path, int flags)
{
	return open_resolving(source->fd, path, flags, RESOLVE_BENEATH);
}

bool review_is_within(const char *top, const char *path)
{
	size_t length = strcmp(top, "/") ? strlen(top) : 0;

	return !length || (!strncmp(path, top, length) && (!path[length] || path[length] == '/'));
}

bool review_is_named(const struct review *review, uint32_t mount, const char *path)
{
	for_each(scope, review->scopes)
		if (scope->mount == mount && review_is_within(scope->path, path))
			return true;
	return false;
}

int review_compare_items(const void *left, const void *right)
{
	const struct item *one = left, *other = right;

	return (int)one->mount - (int)other->mount ?: strcmp(one->path, other->path);
}

struct item *review_find(const struct review *review, uint32_t mount, const char *path)
{
	return review->items.count
		       ? bsearch(&(struct item){mount, .path = (char *)path}, review->items.each,
				 review->items.count, sizeof(struct item), review_compare_items)
		       : NULL;
}

char *review_name(const struct review *review, const struct item *item)
{
	const char *top = review->sources[item->mount].path;
	scoped_memory char *whole = memory_printf("%s/%s", top[1] ? top : "", item->path);
	size_t room = strlen(whole) * PRINTABLE_ESCAPE_BYTES + 1;
	char *name = memory_zeroed(room);

	printable_copy(name, room, whole);
	return name;
}

void review_remark(const struct review *review, const struct item *item, const char *kind,
		   const char *text)
{
	scoped_memory char *name = review_name(review, item);

	(void)fprintf(stderr, "alcove: %s: %s: %s\n", kind, name, text);
}

static void add_scope(struct review *review, size_t mount, const char *path)
{
	review->scopes.each = memory_resize(review->scopes.each,
					    (review->scopes.count + 1) * sizeof(struct scope));
	review->scopes.each[review->scopes.count++] =
		(struct scope){(uint32_t)mount, memory_printf("%s", path + (*path == '/'))};
}

/* Without ".", ".." and needless slashes, and by the text alone: its end may not exist yet. */
static char *make_absolute(const char *folder, const char *path)
{
	scoped_memory char *copy = memory_printf("%s/%s", *path == '/' ? "" : folder, path);
	char *tidy = memory_zeroed(strlen(copy) + 2);

	for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
		if (!strcmp(part, ".."))
			*(strrchr(tidy, '/') ?: tidy) = '\0';
		else if (*part && strcmp(part, ".") != 0)
			stpcpy(stpcpy(tidy + strlen(tidy), "/"), part);
	}
	return tidy;
}

/* Returns whether the path is in a source, or has one in it. */
static bool add_scopes(struct review *review, const char *path, bool is_in_zone)
{
	size_t before = review->scopes.count;

	for (size_t i = 0; i < review->source_count; i++) {
		const char *top = is_in_zone ? review->sources[i].target : review->sources[i].path;

		if (review_is_within(top, path))
			add_scope(review, i, path + strlen(top));
		else if (!is_in_zone && review_is_within(path, top))
			add_scope(review, i, "");
	}
	return review->scopes.count > before;
}

/* A source's own path has no link in it, and the user's way there may. */
static bool add_scopes_through_links(struct review *review, const char *path)
{
	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');

		scoped_memory char *start = memory_printf("%.*s", (int)(end - path), path);
		scoped_memory char *real = realpath(start, NULL);
		scoped_memory char *whole = real ? memory_printf("%s%s", real, end) : NULL;

		if (whole && add_scopes(review, whole, false))
			return true;
	}
	return false;
}

static int find_scopes(struct review *review, const char *given, struct error *error)
{
	scoped_memory char *here = getcwd(NULL, 0);
	scoped_memory char *path = make_absolute(here ?: "", given);
	scoped_memory char *from_top = make_absolute(review->sources->path, given);

	if (*given &&
	    (add_scopes(review, path, false) || add_scopes_through_links(review, path) ||
	     (*given == '/' ? add_scopes(review, path, true)
			    : review->source_count == 1 && add_scopes(review, from_top, false))))
		return 0;
	return error_set(error, EINVAL, "'%.200s' is in none of the zone's review mounts", given);
}

int review_open(struct review *review, const cJSON *job, struct error *error)
{
	*review = (struct review){.action = (enum review_action)json_integer(job, "action", 0),
				  .is_whole = !json_first(job, "paths"),
				  .spool = -1};
	(void)snprintf(review->draft_name, sizeof(review->draft_name), REVIEW_DRAFT_PREFIX "%.12s",
		       json_string(job, "id", ""));
	for (const cJSON *each = json_first(job, "reviews");
	     each && review->source_count < ALCOVE_MAX_REVIEWS; each = each->next) {
		const char *path = json_string(each, "source", "");
		int fd = open_resolving(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);

		if (fd < 0)
			return error_from_errno(error, "cannot open %s", path);
		if (review->is_whole)
			add_scope(review, review->source_count, "");
		review->sources[review->source_count++] = (struct source){
			path, json_string(each, "target", "/"), json_first(each, "covered"), fd};
	}
	for (const cJSON *each = json_first(job, CONFIG_KEY(hide)); each; each = each->next)
		if (hide_add(&review->hidden, each->valuestring, error))
			return -1;
	for (const cJSON *each = json_first(job, "paths"); each; each = each->next)
		if (find_scopes(review, each->valuestring, error))
			return -1;
	return 0;
}

void review_close(struct review *review)
{
	for_each_item(item, review) {
		free(item->path);
		free(item->target);
	}
	for_each(scope, review->scopes)
		free(scope->path);
	for (size_t i = 0; i < review->source_count; i++)
		close(review->sources[i].fd);
	free(review->items.each);
	free(review->scopes.each);
	hide_free(&review->hidden);
	scope_close(&review->spool);
}
