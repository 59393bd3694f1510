#include "init/review/export.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/review/settle.h"
#include "init/storage/stage.h"

/* Within two ticks of its last change, a file can change again and keep its times. */
#define RACY_US 20000
#define NO_STAMP UINT64_MAX

struct exported {
	struct verdict *verdicts;
	size_t count;
};

static char piece[ALCOVE_REVIEW_PIECE_BYTES];

static void put_piece(uint32_t length)
{
	(void)fwrite(&length, sizeof(length), 1, stdout);
	(void)fwrite(piece, 1, length, stdout);
}

/* No more than it had at first, since the workload may be making it grow. */
static int put_contents(int fd, const struct stat *status)
{
	ssize_t length = S_ISLNK(status->st_mode) ? readlinkat(fd, "", piece, PATH_MAX) : 0;

	if (length > 0)
		put_piece((uint32_t)length);
	for (off_t left = S_ISREG(status->st_mode) ? status->st_size : 0;
	     left && (length = read(fd, piece, MIN(sizeof(piece), (size_t)left))) > 0;
	     left = length == sizeof(piece) ? left - length : 0)
		put_piece((uint32_t)length);
	put_piece(0);
	return length < 0 ? -1 : 0;
}

static bool is_racy(const struct stat *status)
{
	return clock_realtime_ns() - layers_ctime_ns(status) < RACY_US * 1000ULL;
}

static bool has_contents(mode_t mode)
{
	return S_ISREG(mode) || S_ISLNK(mode);
}

/* Leaves the status of what it opened, which may be all zeroes by now. */
static int open_contents(const struct walk_step *step, struct stat *status)
{
	if (is_racy(status))
		usleep(RACY_US);

	scoped_fd int fd = layers_open(step->layer, step->path,
				       S_ISLNK(status->st_mode) ? O_PATH : O_RDONLY | O_NONBLOCK);

	if (fd < 0 && errno == ENOENT)
		*status = (struct stat){0};
	return fd < 0 || fstat(fd, status) ? -1 : take_fd(&fd);
}

static int put_entry(const struct walk_step *step, void *context, struct error *error)
{
	struct exported *exported = context;
	struct stat status = step->view;
	scoped_fd int fd = has_contents(status.st_mode) ? open_contents(step, &status) : -1;
	struct alcove_review_entry entry = {(uint32_t)(step->layers - all_layers.each),
					    status.st_mode, (uint32_t)strlen(step->path),
					    .base = step->base};

	if (!(exported->count & (exported->count - 1)))
		exported->verdicts = memory_resize(
			exported->verdicts, (2 * exported->count + 1) * sizeof(struct verdict));
	exported->verdicts[exported->count++] = (struct verdict){
		memory_printf("%s", step->path),
		.stamp = fd >= 0 && is_racy(&status) ? NO_STAMP : settle_stamp(step, &status)};
	(void)fwrite(&entry, sizeof(entry), 1, stdout);
	(void)fputs(step->path, stdout);
	if (has_contents(status.st_mode) && (fd < 0 || put_contents(fd, &status)))
		return error_from_errno(error, "cannot read %s", step->path);
	return ferror(stdout) ? error_set(error, EPIPE, "the client has left") : 0;
}

static int take_verdicts(struct exported *mounts, struct error *error)
{
	for (struct exported *each = mounts; each < mounts + all_layers.count; each++)
		for (size_t i = 0; i < each->count; i++)
			if (fread(&each->verdicts[i].kind, 1, 1, stdin) != 1)
				return 0;
	for (size_t i = 0; i < all_layers.count; i++)
		if (settle_mount(&all_layers.each[i], mounts[i].verdicts, mounts[i].count, error))
			return -1;
	return 0;
}

/* The walk misses a folder that is moved from before it to behind it, so prepare twice. */
static int put_mount(const struct layers *layers, struct exported *exported, bool is_for_apply,
		     struct error *error)
{
	if ((is_for_apply && settle_prepare(layers, error)) ||
	    walk_changes(layers, put_entry, exported, error))
		return -1;
	return is_for_apply ? settle_prepare(layers, error) : 0;
}

int export_run(bool takes_verdicts, bool is_for_apply, struct error *error)
{
	static struct exported mounts[ALCOVE_MAX_REVIEWS];
	static char buffer[2 * ALCOVE_REVIEW_PIECE_BYTES];

	(void)setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
	(void)fwrite(&(uint32_t){ALCOVE_REVIEW_VERSION}, sizeof(uint32_t), 1, stdout);
	/* A store through a mapping moves a file's times only if the page was clean. */
	if (takes_verdicts && all_layers.count)
		syncfs(all_layers.each->upper);
	for (size_t i = 0; i < all_layers.count; i++)
		if (put_mount(&all_layers.each[i], &mounts[i], is_for_apply, error))
			return -1;
	(void)fwrite(&(struct alcove_review_entry){0}, sizeof(struct alcove_review_entry), 1,
		     stdout);
	if (fflush(stdout))
		return error_from_errno(error, "cannot send the changes");
	return takes_verdicts ? take_verdicts(mounts, error) : 0;
}

static bool have_same_contents(const struct walk_step *step)
{
	bool is_link = S_ISLNK(step->view.st_mode);
	scoped_fd int one = layers_open(step->layer, step->path, is_link ? O_PATH : O_RDONLY);
	scoped_fd int other =
		layers_open(step->layers->lower, step->path, is_link ? O_PATH : O_RDONLY);
	const size_t half = sizeof(piece) / 2;

	for (;;) {
		ssize_t length =
			is_link ? readlinkat(one, "", piece, half) : read(one, piece, half);
		ssize_t same = is_link ? readlinkat(other, "", piece + half, half)
				       : read(other, piece + half, half);

		if (length < 0 || length != same || memcmp(piece, piece + half, (size_t)length))
			return false;
		if (!length || is_link)
			return true;
	}
}

static int find_mount_point(const struct stage_mount *wanted, void *path, struct error *error)
{
	size_t length = strlen(path);

	(void)error;
	return -(!strncmp(wanted->path, path, length) && strchr("/", wanted->path[length]));
}

static int find_change(const struct walk_step *step, void *container, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/%s", step->layers->target, step->path);

	/* Init made it, to mount something there. */
	if (!step->lower.st_mode && stage_each_mount(container, find_mount_point, path, error))
		return 0;
	if (step->view.st_mode != step->lower.st_mode)
		return 1;
	return has_contents(step->view.st_mode) &&
	       (step->view.st_size != step->lower.st_size || !have_same_contents(step));
}

bool export_conclude(const struct spec *container)
{
	bool is_unchanged = all_layers.count;
	struct error ignored;

	for_each(layers, all_layers) {
		bases_note(layers, 0);
		is_unchanged = is_unchanged &&
			       !walk_changes(layers, find_change, (void *)container, &ignored);
	}
	return is_unchanged;
}
