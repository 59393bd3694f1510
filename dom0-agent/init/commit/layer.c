/*
 * The workload's own view is not read, since the layer with the zone's CA is part of it. So this
 * follows the marks of Linux's "Overlay Filesystem" itself. OCI has no way to rename a folder: one
 * that was renamed is opaque, and comes with all that it shows of the image.
 */
#include "init/commit/layer.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/hard_links.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/review/layers.h"
#include "init/trust/traces.h"
#include "protocol/tar_writer.h"

#define WHITEOUT_PREFIX ".wh."
#define OPAQUE_MARKER ".wh..wh..opq"

struct walk {
	const struct layer_plan *plan;
	FILE *output;
	struct hard_links links;
	struct error *error;
};

struct folder {
	const char *path;
	const char *origin; /* the image's folder that shows through it, or NULL */
	bool has_upper;
	bool is_in_place; /* the new image starts with the old one's contents here */
};

/* One of the two layers' files. */
struct source {
	int layer;
	const char *path;
	struct stat status;
};

static int fail_to_read(const struct walk *walk, const char *path)
{
	return error_from_errno(walk->error, "cannot read /%.200s", path);
}

static void write_marker(const struct walk *walk, const char *folder, const char *name)
{
	scoped_memory char *path = layers_join(folder, name);

	tar_write_header(walk->output,
			 &(struct tar_entry){.path = path, .status.st_mode = S_IFREG});
}

/* A workload that is not frozen may have cut the file short, and the header has its size. */
static int copy_contents(const struct walk *walk, int fd, off_t size)
{
	static char chunk[65536];

	for (off_t done = 0; done < size && !ferror(walk->output);) {
		size_t wanted =
			size - done < (off_t)sizeof(chunk) ? (size_t)(size - done) : sizeof(chunk);
		ssize_t length = pread(fd, chunk, wanted, done);

		if (length < 0)
			return -1;
		if (!length)
			memset(chunk, 0, wanted);
		done += (off_t)fwrite(chunk, 1, (size_t)length ?: wanted, walk->output);
	}
	return 0;
}

static bool remove_ca(const struct walk *walk, int fd, off_t size, struct byte_queue *rest)
{
	if (!walk->plan->certificate.length || size > TRACES_MAX_STORE_BYTES)
		return false;

	struct error ignored;
	size_t length;
	scoped_memory char *bytes = file_read_fd(fd, TRACES_MAX_STORE_BYTES, &length, &ignored);

	return bytes && traces_remove((struct span){(uint8_t *)bytes, length},
				      walk->plan->certificate, rest);
}

/* Returns whether the contents are to follow. */
static bool write_header(struct walk *walk, const struct source *source, struct tar_entry *entry)
{
	const struct linked_file *linked =
		hard_links_meet(&walk->links, &source->status, entry->path);

	if (linked && linked->meetings > 1)
		entry->first_path = linked->first_path;
	tar_write_header(walk->output, entry);
	return !entry->first_path;
}

static int write_regular(struct walk *walk, const struct source *source, struct tar_entry *entry)
{
	scoped_fd int fd = layers_open(source->layer, source->path, O_RDONLY | O_NONBLOCK);
	scoped_bytes struct byte_queue rest = {0};

	if (fd < 0)
		return errno == ENOENT ? 0 : fail_to_read(walk, entry->path);

	bool had_ca = remove_ca(walk, fd, source->status.st_size, &rest);

	if (had_ca)
		entry->status.st_size = (off_t)rest.length;
	if ((had_ca && !rest.length) || !write_header(walk, source, entry))
		return 0;
	if (had_ca)
		(void)fwrite(byte_queue_front(&rest), 1, rest.length, walk->output);
	else if (copy_contents(walk, fd, entry->status.st_size))
		return fail_to_read(walk, entry->path);
	tar_write_padding(walk->output, (uint64_t)entry->status.st_size);
	return 0;
}

static int write_entry(struct walk *walk, const char *path, const struct source *source)
{
	static char target[PATH_MAX];
	scoped_xattr_list struct xattr_list xattrs = {0};
	struct tar_entry entry = {.path = path, .status = source->status};
	bool is_link = S_ISLNK(source->status.st_mode);
	ssize_t length =
		is_link ? readlinkat(source->layer, source->path, target, PATH_MAX - 1) : 0;

	if (length < 0 ||
	    xattr_list_read(&xattrs, (struct xattr_holder){source->layer, source->path}))
		return errno == ENOENT ? 0 : fail_to_read(walk, path);
	target[length] = '\0';
	entry.target = target;
	entry.xattrs = xattrs;
	if (S_ISREG(source->status.st_mode))
		return write_regular(walk, source, &entry);
	if (!walk->plan->certificate.length || !traces_is_own_name(target))
		write_header(walk, source, &entry);
	return 0;
}

bool layer_leaves_out(const struct layer_plan *plan, const char *path)
{
	for_each(other, plan->left_out)
		if (!strcmp(*other, path))
			return true;
	return plan->certificate.length && traces_is_own_name(path);
}

/* An image can hold no socket, and what one has replaced is gone all the same. */
bool layer_hides_only(const struct stat *upper)
{
	return (S_ISCHR(upper->st_mode) && !upper->st_rdev) || S_ISSOCK(upper->st_mode);
}

char *layer_find_origin(const struct layer_plan *plan, const char *parent_origin, const char *path)
{
	static char redirect[PATH_MAX];
	scoped_fd int fd = layers_open(plan->upper, path, O_DIRECTORY);
	ssize_t length = fgetxattr(fd, "trusted.overlay.redirect", redirect, sizeof(redirect) - 1);

	if (fgetxattr(fd, "trusted.overlay.opaque", NULL, 0) > 0)
		return NULL;
	redirect[length > 0 ? length : 0] = '\0';
	if (*redirect == '/')
		return memory_printf("%s", redirect + 1);
	return parent_origin ? layers_join(parent_origin, *redirect ? redirect : basename(path))
			     : NULL;
}

/* NOLINTBEGIN(misc-no-recursion): bounded by PATH_MAX */
static int write_contents(struct walk *walk, const struct folder *folder);

static int write_tree(struct walk *walk, const struct folder *parent, const char *path,
		      const struct source *source)
{
	bool is_upper = source->layer == walk->plan->upper;

	if (!strncmp(basename(path), WHITEOUT_PREFIX, strlen(WHITEOUT_PREFIX)))
		return error_set(
			walk->error, EINVAL,
			"no image can hold /%.200s, whose name marks a deletion; rename it", path);
	if (write_entry(walk, path, source))
		return -1;
	if (ferror(walk->output))
		return error_set(walk->error, EPIPE, "the client has left");
	if (!S_ISDIR(source->status.st_mode))
		return 0;

	scoped_memory char *origin = is_upper ? layer_find_origin(walk->plan, parent->origin, path)
					      : memory_printf("%s", source->path);
	struct folder folder = {path, origin, is_upper,
				parent->is_in_place && origin && !strcmp(origin, path)};

	if (parent->is_in_place && !folder.is_in_place)
		write_marker(walk, path, OPAQUE_MARKER);
	return write_contents(walk, &folder);
}

static int write_name(struct walk *walk, const struct folder *folder, int layer, const char *name)
{
	const struct layer_plan *plan = walk->plan;
	scoped_memory char *path = layers_join(folder->path, name);
	scoped_memory char *origin = layers_join(folder->origin ?: ".", name);
	struct source upper = {.layer = plan->upper, .path = path};
	struct source lower = {.layer = plan->image, .path = origin};

	if (layer_leaves_out(plan, path))
		return 0;
	if ((folder->has_upper && layers_stat(upper.layer, path, &upper.status)) ||
	    (folder->origin && layers_stat(lower.layer, origin, &lower.status)))
		return fail_to_read(walk, path);
	if (layer == plan->image)
		return upper.status.st_mode ? 0 : write_tree(walk, folder, path, &lower);
	if (upper.status.st_mode && !layer_hides_only(&upper.status))
		return write_tree(walk, folder, path, &upper);
	if (upper.status.st_mode && lower.status.st_mode && folder->is_in_place) {
		scoped_memory char *whiteout = memory_printf(WHITEOUT_PREFIX "%s", name);

		write_marker(walk, folder->path, whiteout);
	}
	return 0;
}

static int write_names(struct walk *walk, const struct folder *folder, int layer, const char *path)
{
	/* Not through a link, which in an image may lead anywhere. */
	scoped_fd int fd = layers_open(layer, path, O_DIRECTORY);
	struct dirent **names = NULL;
	int count = fd < 0 ? -1 : scandirat(fd, ".", &names, NULL, NULL), result = 0;

	if (count < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
		return fail_to_read(walk, folder->path);
	close(take_fd(&fd));
	for (int i = 0; i < count; free(names[i++])) {
		const char *name = names[i]->d_name;

		if (!result && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
			result = write_name(walk, folder, layer, name);
	}
	free(names);
	return result;
}

static int write_contents(struct walk *walk, const struct folder *folder)
{
	if (folder->has_upper && write_names(walk, folder, walk->plan->upper, folder->path))
		return -1;
	if (folder->is_in_place || !folder->origin)
		return 0;
	return write_names(walk, folder, walk->plan->image, folder->origin);
}
/* NOLINTEND(misc-no-recursion) */

int layer_write(const struct layer_plan *plan, FILE *output, struct error *error)
{
	struct walk walk = {plan, output, .error = error};
	struct source top = {.layer = plan->upper, .path = "."};
	int result = fstat(plan->upper, &top.status) ? fail_to_read(&walk, "")
						     : write_entry(&walk, ".", &top);

	result = result ?: write_contents(&walk, &(struct folder){".", ".", true, !plan->is_whole});
	hard_links_free(&walk.links);
	if (!result && tar_write_end(output))
		return error_from_errno(error, "cannot send the zone's files");
	return result;
}
