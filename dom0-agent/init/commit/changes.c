#include "init/commit/changes.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "init/review/layers.h"

struct walk {
	const struct layer_plan *plan;
	FILE *output;
	struct error *error;
};

struct place {
	struct place *parent;
	const char *path;
	char kind;	    /* 0 once it has been told */
	const char *origin; /* of a folder: the image's that shows through it, or NULL */
	bool has_upper;
	bool is_in_image; /* as a folder, and so with names that may have gone */
};

/* NOLINTBEGIN(misc-no-recursion): bounded by PATH_MAX */
static void tell(const struct walk *walk, struct place *place)
{
	if (!place->kind)
		return;
	tell(walk, place->parent);
	(void)fprintf(walk->output, "%c /%s%c", place->kind, place->path, '\0');
	place->kind = 0;
}

/* Init itself writes in such a folder, which is no change of the workload's. */
static bool holds_left_out(const struct layer_plan *plan, const char *path)
{
	for_each(other, plan->left_out)
		if (!strncmp(*other, path, strlen(path)) && (*other)[strlen(path)] == '/')
			return true;
	return false;
}

static bool differs_in_access(const struct stat *one, const struct stat *other)
{
	return one->st_mode != other->st_mode || one->st_uid != other->st_uid ||
	       one->st_gid != other->st_gid;
}

static int compare_folder(const struct walk *walk, struct place *folder);

static int compare_name(const struct walk *walk, struct place *folder, const char *name)
{
	const struct layer_plan *plan = walk->plan;
	scoped_memory char *path = layers_join(folder->path, name);
	scoped_memory char *beneath = layers_join(folder->origin ?: ".", name);
	struct stat upper = {0}, lower = {0}, before = {0};

	if (layer_leaves_out(plan, path))
		return 0;
	if ((folder->has_upper && layers_stat(plan->upper, path, &upper)) ||
	    (folder->origin && layers_stat(plan->image, beneath, &lower)) ||
	    (folder->is_in_image && layers_stat(plan->image, path, &before)))
		return error_from_errno(walk->error, "cannot read /%.200s", path);

	const struct stat *now = upper.st_mode ? &upper : &lower;
	bool is_gone = !now->st_mode || (upper.st_mode && layer_hides_only(&upper));
	struct place place = {folder, path,
			      is_gone	       ? 'D'
			      : before.st_mode ? 'C'
					       : 'A',
			      .has_upper = upper.st_mode, .is_in_image = S_ISDIR(before.st_mode)};

	if (is_gone ? before.st_mode
		    : !S_ISDIR(now->st_mode) || !holds_left_out(plan, path) ||
			      (before.st_mode && differs_in_access(now, &before)))
		tell(walk, &place);
	if (is_gone || !S_ISDIR(now->st_mode))
		return 0;

	scoped_memory char *origin = upper.st_mode ? layer_find_origin(plan, folder->origin, path)
						   : memory_printf("%s", beneath);

	place.origin = origin;
	return compare_folder(walk, &place);
}

struct names {
	struct dirent **each;
	size_t count;
};

static int add_names(struct names *all, int layer, const char *path)
{
	scoped_fd int fd = layers_open(layer, path, O_DIRECTORY);
	scoped_memory struct dirent **names = NULL;
	int count = fd < 0 ? -1 : scandirat(fd, ".", &names, NULL, NULL);

	if (count < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : -1;
	all->each = memory_resize(all->each, (all->count + (size_t)count + 1) * sizeof(void *));
	for (int i = 0; i < count; i++)
		all->each[all->count++] = names[i];
	return 0;
}

static int order_names(const void *left, const void *right)
{
	return strcmp((*(struct dirent *const *)left)->d_name,
		      (*(struct dirent *const *)right)->d_name);
}

/* Where the image shows through as it is, only the upper layer's names can differ. */
static int compare_folder(const struct walk *walk, struct place *folder)
{
	const struct layer_plan *plan = walk->plan;
	bool is_in_place = folder->origin && !strcmp(folder->origin, folder->path);
	struct names names = {0};
	const char *previous = ".";
	int result = 0;

	if ((folder->has_upper && add_names(&names, plan->upper, folder->path)) ||
	    (!is_in_place && folder->origin && add_names(&names, plan->image, folder->origin)) ||
	    (!is_in_place && folder->is_in_image && add_names(&names, plan->image, folder->path)))
		result = error_from_errno(walk->error, "cannot read /%.200s", folder->path);
	if (names.count)
		qsort(names.each, names.count, sizeof(void *), order_names);
	for (size_t i = 0; i < names.count && !result; previous = names.each[i++]->d_name) {
		const char *name = names.each[i]->d_name;

		if (strcmp(name, previous) != 0 && strcmp(name, ".") != 0 &&
		    strcmp(name, "..") != 0)
			result = compare_name(walk, folder, name);
	}
	while (names.count)
		free(names.each[--names.count]);
	free(names.each);
	return result;
}
/* NOLINTEND(misc-no-recursion) */

int changes_write(const struct layer_plan *plan, FILE *output, struct error *error)
{
	struct place top = {.path = ".", .origin = ".", .has_upper = true, .is_in_image = true};

	if (compare_folder(&(struct walk){plan, output, error}, &top))
		return -1;
	return fflush(output) ? error_from_errno(error, "cannot send the changes") : 0;
}
