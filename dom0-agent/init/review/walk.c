#include "init/review/walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>

#include "base/scope.h"

struct walk {
	const struct layers *layers;
	struct bases bases;
	walk_visitor *visit;
	void *context;
	struct error *error;
};

/* NOLINTBEGIN(misc-no-recursion): bounded by PATH_MAX */
static int visit_path(struct walk *walk, const struct walk_step *parent, const char *path,
		      bool if_deleted);

static int visit_names(struct walk *walk, const struct walk_step *step, int layer, bool if_deleted)
{
	struct dirent **names = NULL;
	int count = scandirat(layer, step->path, &names, NULL, NULL), result = 0;

	if (count < 0 && errno != ENOENT && errno != ENOTDIR)
		return error_from_errno(walk->error, "cannot list %s", step->path);
	for (int i = 0; i < count; free(names[i++])) {
		const char *name = names[i]->d_name;
		scoped_memory char *path = layers_join(step->path, name);

		if (!result && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
			result = visit_path(walk, step, path, if_deleted);
	}
	free(names);
	return result;
}

static int visit_children(struct walk *walk, const struct walk_step *step)
{
	const struct layers *layers = walk->layers;
	int result = 0;

	if (step->is_merged)
		return visit_names(walk, step, layers->upper, false);
	if (S_ISDIR(step->view.st_mode))
		result = visit_names(walk, step, step->layer, false);
	if (!result && S_ISDIR(step->lower.st_mode))
		result = visit_names(walk, step, layers->lower, true);
	return result;
}

static bool is_merged(const struct walk_step *step)
{
	if (step->is_within || !S_ISDIR(step->view.st_mode) || !S_ISDIR(step->lower.st_mode))
		return false;

	scoped_fd int upper = layers_open(step->layers->upper, step->path, O_DIRECTORY);

	return upper >= 0 && !layers_is_opaque(upper);
}

static bool is_tied(const struct walk_step *step)
{
	if (!S_ISDIR(step->upper.st_mode))
		return false;

	scoped_fd int folder = layers_open(step->layers->upper, step->path, O_DIRECTORY);

	return fgetxattr(folder, LAYERS_REDIRECT, NULL, 0) > 0 &&
	       fgetxattr(folder, LAYERS_OPAQUE, NULL, 0) <= 0;
}

/* What is in use stays stale if the host has replaced or deleted its original, as apply does. */
static int look_in_zone(struct walk_step *step)
{
	const struct layers *layers = step->layers;

	step->layer = layers->view;
	if (layers_stat(layers->upper, step->path, &step->upper))
		return -1;
	step->is_tied = is_tied(step);
	step->is_in_tie |= step->is_tied;
	if (!layers_stat(layers->view, step->path, &step->view))
		return 0;
	/* The upper layer lacks what a tie shows, which would pass for deleted. */
	if (errno != ESTALE ||
	    (step->is_in_tie && (!step->upper.st_mode || S_ISDIR(step->upper.st_mode))))
		return -1;

	bool is_whiteout = S_ISCHR(step->upper.st_mode) && !step->upper.st_rdev;

	step->layer = layers->upper;
	step->view = is_whiteout ? (struct stat){0} : step->upper;
	return 0;
}

static int visit_path(struct walk *walk, const struct walk_step *parent, const char *path,
		      bool if_deleted)
{
	struct walk_step step = {walk->layers, path, .is_within = !parent->is_merged,
				 .is_in_tie = parent->is_in_tie};
	uint32_t parent_base = parent->base.mode;
	/* Init notes nothing beneath a folder that the host lacked, even once the host has one. */
	step.has_folders_base =
		step.is_within || (parent_base != ALCOVE_BASE_UNKNOWN && !S_ISDIR(parent_base));

	if (look_in_zone(&step) ||
	    (S_ISDIR(parent->lower.st_mode) && layers_stat(step.layers->lower, path, &step.lower)))
		return error_from_errno(walk->error, "cannot look at %s", path);
	if (if_deleted && step.view.st_mode)
		return 0;
	step.is_merged = is_merged(&step);
	step.base =
		bases_find(&walk->bases, path,
			   step.has_folders_base ? parent->base.since_ns : walk->bases.moment_ns);
	if (step.has_folders_base && step.base.mode == ALCOVE_BASE_UNKNOWN && !parent_base)
		step.base.mode = 0;
	return walk->visit(&step, walk->context, walk->error) ?: visit_children(walk, &step);
}
/* NOLINTEND(misc-no-recursion) */

int walk_changes(const struct layers *layers, walk_visitor *visit, void *context,
		 struct error *error)
{
	struct walk walk = {layers, .visit = visit, .context = context, .error = error};
	struct walk_step top = {layers, ".", .lower.st_mode = S_IFDIR, .is_merged = true,
				.base.mode = S_IFDIR};

	bases_load(layers, &walk.bases);

	int result = visit_children(&walk, &top);

	bases_free(&walk.bases);
	return result;
}
