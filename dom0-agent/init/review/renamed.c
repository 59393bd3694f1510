#include "init/review/renamed.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include "base/scope.h"

/* Any change of attributes, even none, makes the overlay take a copy. */
static int copy_up(const struct walk_step *step, void *has_ties, struct error *error)
{
	*(bool *)has_ties |= step->is_tied;
	if (!step->is_in_tie || !step->view.st_mode || step->upper.st_mode ||
	    !fchownat(step->layers->view, step->path, (uid_t)-1, (gid_t)-1, AT_SYMLINK_NOFOLLOW) ||
	    errno == ENOENT)
		return 0;
	return error_from_errno(error, "cannot copy %s to the zone's disk", step->path);
}

int renamed_copy(const struct layers *layers, struct error *error)
{
	bool has_ties = false;

	return walk_changes(layers, copy_up, &has_ties, error) ?: has_ties;
}

/* Linux follows no redirect of an opaque folder. */
static int make_opaque(const struct walk_step *step, void *unused, struct error *error)
{
	(void)unused;
	if (!step->is_tied)
		return 0;

	scoped_fd int folder = layers_open(step->layers->upper, step->path, O_DIRECTORY);

	return fsetxattr(folder, LAYERS_OPAQUE, "y", 1, 0)
		       ? error_from_errno(error, "cannot write %s to the zone's disk", step->path)
		       : 0;
}

int renamed_untie(const struct layers *layers, struct error *error)
{
	if (renamed_copy(layers, error) < 0 || walk_changes(layers, make_opaque, NULL, error))
		return -1;
	layers_forget(layers);
	return 0;
}
