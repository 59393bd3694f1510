#include "review/compare.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/scope.h"
#include "review/hazards.h"

static uint64_t nanoseconds(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

/* What lies behind a link of the host's is not at that path. */
static int look(const struct review *review, struct item *item)
{
	scoped_fd int fd = review_open_beneath(&review->sources[item->mount], item->path, O_PATH);
	struct stat status = {0};

	if (fd < 0 ? errno != ENOENT && errno != ENOTDIR && errno != ELOOP : fstat(fd, &status))
		return -1;
	item->host = (typeof(item->host)){status.st_mode, status.st_ino, (uint64_t)status.st_size,
					  nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
	return 0;
}

/* Not by its ctime, which moves when another of its names is replaced. */
bool compare_still_holds(const struct review *review, const struct item *item)
{
	struct item now = *item;

	return !look(review, &now) && now.host.inode == item->host.inode &&
	       (S_ISDIR(now.host.mode) ||
		(now.host.size == item->host.size && now.host.mtime_ns == item->host.mtime_ns));
}

static mode_t plain_mode(mode_t mode)
{
	return S_ISLNK(mode) ? S_IFLNK : mode & (S_IFMT | ACCESSPERMS);
}

mode_t compare_wanted_mode(const struct item *item)
{
	mode_t mode = item->mode;

	return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) ? plain_mode(mode) : 0;
}

static bool matches(const struct review *review, const struct item *item, unsigned int flags)
{
	struct hide_place place;

	return hide_walk(&review->hidden, &place, item->path,
			 flags | (S_ISDIR(item->mode) ? HIDE_FOLDER : 0)) ||
	       hide_walk(&review->hidden, &place, item->path,
			 flags | (S_ISDIR(item->host.mode) ? HIDE_FOLDER : 0));
}

/* Each folder says for itself whether it folds case. */
static bool folds_case(const struct review *review, const struct item *item)
{
	scoped_fd int folder = review_open_beneath(&review->sources[item->mount],
						   item->parent ? item->parent->path : ".", O_PATH);

	return folder >= 0 && file_folds_case(folder, basename(item->path));
}

static const char *find_reason_to_leave(const struct review *review, const struct item *item)
{
	for (const cJSON *each = review->sources[item->mount].covered; each; each = each->next)
		if (review_is_within(each->valuestring, item->path) ||
		    (!strcasecmp(each->valuestring, item->path) && folds_case(review, item)))
			return "";
	if (item->parent && item->parent->left_out)
		return "";
	if (matches(review, item, 0) ||
	    (matches(review, item, HIDE_ANY_CASE) && folds_case(review, item)))
		return "it is hidden";
	if (!strncasecmp(basename(item->path), REVIEW_DRAFT_PREFIX, strlen(REVIEW_DRAFT_PREFIX)))
		return "Alcove needs that name";
	if (item->mode && !compare_wanted_mode(item) &&
	    (!item->host.mode || (item->mode & S_IFMT) == (item->host.mode & S_IFMT)))
		return "it is a socket, a pipe or a device";
	return NULL;
}

/* Returns 1 if they are the same, 0 if not, or -1 with errno. */
static int has_same_contents(const struct review *review, const struct item *item)
{
	static char bytes[ALCOVE_REVIEW_PIECE_BYTES];
	scoped_hasher struct hasher hasher = {0};

	if (item->size != item->host.size)
		return 0;

	scoped_fd int fd = review_open_beneath(&review->sources[item->mount], item->path,
					       item->target ? O_PATH : O_RDONLY | O_NONBLOCK);
	ssize_t length = -1;

	hasher_start(&hasher);
	if (item->target && (length = readlinkat(fd, "", bytes, PATH_MAX)) > 0)
		hasher_add(&hasher, bytes, (size_t)length);
	while (!item->target && fd >= 0 && (length = read(fd, bytes, sizeof(bytes))) > 0)
		hasher_add(&hasher, bytes, (size_t)length);

	struct digest digest = hasher_finish(&hasher);

	return length < 0 ? -1 : digest_equals(&digest, &item->digest);
}

static bool is_base_known(const struct item *item)
{
	return item->base.mode != ALCOVE_BASE_UNKNOWN;
}

static int find_status(const struct review *review, struct item *item)
{
	mode_t wanted = compare_wanted_mode(item), present = plain_mode(item->host.mode);
	int is_same = wanted == present;

	/* The overlay copied this folder's mode, and it is the host that has changed it since. */
	if (S_ISDIR(wanted) && S_ISDIR(present) && is_base_known(item))
		is_same |= wanted == plain_mode(item->base.mode);
	if (is_same && wanted && !S_ISDIR(wanted))
		is_same = has_same_contents(review, item);
	if (!is_same)
		item->status = (char)(!present ? 'A' : wanted ? 'M' : 'D');
	return is_same < 0 ? -1 : 0;
}

static const char *find_conflict(const struct item *item)
{
	const struct alcove_review_base *base = &item->base;
	bool had_file = is_base_known(item) && base->mode && !S_ISDIR(base->mode);

	if (!item->host.mode)
		return had_file && !S_ISDIR(item->mode) ? "the host has deleted it" : NULL;
	if (S_ISDIR(item->host.mode) && S_ISDIR(item->mode))
		return is_base_known(item) && S_ISDIR(base->mode) &&
				       plain_mode(base->mode) != plain_mode(item->host.mode)
			       ? "the host has changed its mode"
			       : NULL;
	if (is_base_known(item) && !base->mode)
		return "the host has made it too";
	if (S_ISDIR(item->host.mode))
		return had_file ? "the host has made it a folder" : NULL;
	return item->host.ctime_ns > base->since_ns ||
			       (is_base_known(item) && item->host.ctime_ns != base->ctime_ns)
		       ? "the host has changed it"
		       : NULL;
}

/* Returns -1 with errno. */
static long count_entries(const struct review *review, const struct item *item)
{
	int fd = review_open_beneath(&review->sources[item->mount], item->path, O_DIRECTORY);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	long count = 0;

	if (!folder)
		return -1;
	for (const struct dirent *entry; (entry = readdir(folder));)
		count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
	closedir(folder);
	return count;
}

static bool leads_to_cover(const struct review *review, const struct item *item)
{
	for (const cJSON *each = review->sources[item->mount].covered; each; each = each->next)
		if (review_is_within(item->path, each->valuestring))
			return true;
	return false;
}

/* Once all that is within it has been judged. Nothing is deleted that no line names. */
static int judge_folder(const struct review *review, struct item *item)
{
	if (item->status && S_ISDIR(item->host.mode) && !S_ISDIR(item->mode)) {
		long count = count_entries(review, item);

		if (count < 0)
			return -1;
		if (count != item->deletions_within && item->status == 'D')
			item->status = 0;
		if ((item->is_blocked = count != item->deletions_within && item->status))
			item->conflict = "the host has files in it that the zone did not delete";
	}
	if (item->status == 'A' && S_ISDIR(item->mode) && !item->changes_within &&
	    leads_to_cover(review, item)) {
		item->status = 0;
		item->left_out = "";
	}
	if (item->status &&
	    (S_ISDIR(item->mode) || (item->is_chosen && review->action == REVIEW_SHOW)))
		item->hazard = hazards_find(review, item);
	item->is_implied = item->changes_within && item->status != 'M' && !item->hazard;
	return 0;
}

/* Applying a file needs the zone's folders above it, and bringing one back needs the host's. */
static void pass_to_parent(const struct review *review, const struct item *item)
{
	struct item *parent = item->parent;

	if (!parent || !item->status)
		return;
	parent->changes_within++;
	parent->deletions_within += item->status == 'D';
	if (item->is_chosen && review->action == REVIEW_DISCARD)
		parent->is_chosen |= item->host.mode && !S_ISDIR(parent->mode);
	else if (item->is_chosen)
		parent->is_chosen |= item->mode && !S_ISDIR(parent->host.mode);
}

static int fail(const struct review *review, const struct item *item, struct error *error)
{
	int code = errno;
	scoped_memory char *name = review_name(review, item);

	errno = code;
	return error_from_errno(error, "cannot read %s", name);
}

int compare_with_host(struct review *review, struct error *error)
{
	for_each_item(item, review) {
		bool may_exist = !item->parent || S_ISDIR(item->parent->host.mode);

		if (may_exist && !(item->parent && item->parent->left_out) && look(review, item))
			return fail(review, item, error);
		if (!(item->left_out = find_reason_to_leave(review, item)) &&
		    find_status(review, item))
			return fail(review, item, error);
		item->conflict = item->status ? find_conflict(item) : NULL;
	}
	for_each_item_backwards(item, review) {
		if (judge_folder(review, item))
			return fail(review, item, error);
		pass_to_parent(review, item);
	}
	return 0;
}
