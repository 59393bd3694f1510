#include "share/fs/hiding.h"

#include <errno.h>
#include <limits.h>
#include <linux/fuse.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "share/fs/descriptors.h"
#include "share/fs/settings.h"

#define UNLINKED_SUFFIX " (deleted)"

struct hide_rules hiding_rules;

/* With the names as they are spelt, and in any case. */
struct places {
	struct hide_place exact, folded;
};

static char root[PATH_MAX];
static uint64_t recent_folder;
static struct places recent;

void hiding_forget_paths(void)
{
	recent_folder = 0;
}

void hiding_stop(void)
{
	hide_free(&hiding_rules);
	*root = '\0';
}

static bool read_path(int fd, char path[PATH_MAX])
{
	ssize_t length = fd < 0 ? -1 : readlinkat(AT_FDCWD, fd_path(fd).text, path, PATH_MAX);

	if (length < 0 || length == PATH_MAX)
		return false;
	path[length] = '\0';
	return true;
}

/* Returns its path from the top of its source, or NULL if it is not beneath the tree's root. */
static char *find_path(struct node *node, char path[PATH_MAX])
{
	if ((!*root && !read_path(settings.root_fd, root)) || !read_path(node_fd(node), path))
		return NULL;

	size_t length = root[1] ? strlen(root) : 0;

	if (strncmp(path, root, length) != 0 || path[length] != '/' || !path[length + 1])
		return NULL;

	char *end = strchrnul(path + length + 1, '/');

	return end + !!*end;
}

static bool applies_to(const struct node *node)
{
	return hiding_rules.count && node->source && node_id(node) != FUSE_ROOT_ID;
}

static const struct places *places_of(struct node *folder)
{
	char whole[PATH_MAX];

	if (recent_folder == node_id(folder))
		return &recent;

	const char *path = find_path(folder, whole);

	recent_folder = node_id(folder);
	hide_walk(&hiding_rules, &recent.exact, path ?: "", HIDE_FOLDER);
	hide_walk(&hiding_rules, &recent.folded, path ?: "", HIDE_FOLDER | HIDE_ANY_CASE);
	/* One that cannot be reached gives an error of its own. */
	recent.exact.is_hidden |= !path && node_fd(folder) >= 0;
	return &recent;
}

bool hiding_hides_node(struct node *node)
{
	char whole[PATH_MAX];
	struct hide_place place;

	if (!applies_to(node) || node_fd(node) < 0)
		return false;
	if (S_ISDIR(node->type))
		return places_of(node)->exact.is_hidden;

	char *path = find_path(node, whole);
	char *suffix = path ? strstr(path, UNLINKED_SUFFIX) : NULL;

	if (suffix && !strcmp(suffix, UNLINKED_SUFFIX))
		*suffix = '\0';
	return !path || hide_walk(&hiding_rules, &place, path, 0);
}

static struct places step(struct node *folder, const char *name, bool is_folder)
{
	struct places places = *places_of(folder);
	unsigned int flags = is_folder ? HIDE_FOLDER : 0;

	hide_step(&hiding_rules, &places.exact, name, flags);
	hide_step(&hiding_rules, &places.folded, name, flags | HIDE_ANY_CASE);
	return places;
}

static bool would_hide(struct node *folder, const char *name, bool is_folder)
{
	struct places places = step(folder, name, is_folder);

	return places.exact.is_hidden ||
	       (places.folded.is_hidden && file_folds_case(node_fd(folder), name));
}

static bool is_a_folder(struct node *folder, const char *name)
{
	struct statx status;

	return !statx(node_fd(folder), name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_TYPE,
		      &status) &&
	       S_ISDIR(status.stx_mode);
}

bool hiding_hides_name(struct node *folder, const char *name)
{
	if (!applies_to(folder))
		return false;

	bool as_file = would_hide(folder, name, false);

	return as_file != (as_file != would_hide(folder, name, true) && is_a_folder(folder, name));
}

bool hiding_bars_name(struct node *folder, const char *name, bool is_folder)
{
	return applies_to(folder) &&
	       (would_hide(folder, name, is_folder) || hiding_hides_name(folder, name));
}

/* After EXDEV, mv copies what it can see. */
int hiding_check_move(struct node *from, const char *name, struct node *to, const char *new_name)
{
	if (!applies_to(from) || !applies_to(to))
		return 0;

	bool is_folder = is_a_folder(from, name);

	if (hiding_hides_name(from, name))
		return ENOENT;
	if (hiding_bars_name(to, new_name, is_folder))
		return EACCES;
	if (!is_folder)
		return 0;

	struct places before = step(from, name, true), after = step(to, new_name, true);
	bool is_alike = hide_is_same_place(&hiding_rules, &before.exact, &after.exact) &&
			(hide_is_same_place(&hiding_rules, &before.folded, &after.folded) ||
			 !file_folds_case(node_fd(from), name));

	return is_alike ? 0 : EXDEV;
}
