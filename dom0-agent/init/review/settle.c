#include "init/review/settle.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/review/drop.h"
#include "init/review/renamed.h"
#include "init/system.h"

#define WORKLOAD_CGROUP SYSTEM_CGROUPS "/1"
_Static_assert(ALCOVE_MAIN_PROCESS == 1, "the cgroup's name");
#define FREEZE_TIMEOUT_MS 5000

struct settling {
	const struct layers *layers;
	const struct verdict *verdicts;
	size_t verdict_count;
	struct place *places; /* in the walk's order */
	size_t count;
};

uint64_t settle_stamp(const struct walk_step *step, const struct stat *status)
{
	/* What happens within a folder is judged by itself. */
	if (S_ISDIR(status->st_mode) || !status->st_mode)
		return status->st_mode;
	/* In the view, a copy has its original's number only until the overlay forgets it. */
	return layers_ctime_ns(status) ^ step->upper.st_ino << 40;
}

static int compare_verdicts(const void *one, const void *other)
{
	return strcmp(((const struct verdict *)one)->path, ((const struct verdict *)other)->path);
}

/* NULL unless it was applied or discarded. */
static const struct verdict *find_verdict(const struct settling *settling, char *path)
{
	const struct verdict *verdict =
		bsearch(&(struct verdict){.path = path}, settling->verdicts,
			settling->verdict_count, sizeof(*verdict), compare_verdicts);

	return verdict && verdict->kind != ALCOVE_REVIEW_KEEP ? verdict : NULL;
}

static int note_place(const struct walk_step *step, void *context, struct error *error)
{
	struct settling *settling = context;
	struct place place = {memory_printf("%s", step->path),
			      step->view,
			      step->lower,
			      step->base,
			      step->is_merged,
			      .is_tied = step->is_tied};
	scoped_memory char *folder = memory_printf("%s", step->path);
	const struct verdict *verdict = find_verdict(settling, place.path);

	(void)error;
	place.has_judged_base = step->has_folders_base && find_verdict(settling, dirname(folder));
	place.is_settled = verdict && verdict->stamp == settle_stamp(step, &step->view);
	place.is_discarded = place.is_settled && verdict->kind == ALCOVE_REVIEW_DISCARD;
	place.is_applied = verdict && verdict->kind == ALCOVE_REVIEW_SAME;
	if (!(settling->count & (settling->count - 1)))
		settling->places =
			memory_resize(settling->places, (2 * settling->count + 1) * sizeof(place));
	settling->places[settling->count++] = place;
	return 0;
}

void settle_thaw(void)
{
	struct error ignored;

	file_write_text(AT_FDCWD, WORKLOAD_CGROUP "/cgroup.freeze", "0", &ignored);
}

bool settle_freeze(void)
{
	scoped_fd int events = open(WORKLOAD_CGROUP "/cgroup.events", O_RDONLY | O_CLOEXEC);
	struct error ignored;
	char text[64] = "";

	if (file_write_text(AT_FDCWD, SYSTEM_CGROUPS "/cgroup.procs", "0", &ignored) ||
	    file_write_text(AT_FDCWD, WORKLOAD_CGROUP "/cgroup.freeze", "1", &ignored))
		return false;
	while (pread(events, text, sizeof(text) - 1, 0) > 0 && !strstr(text, "frozen 1"))
		if (poll(&(struct pollfd){.fd = events, .events = POLLPRI}, 1, FREEZE_TIMEOUT_MS) <
		    1)
			return false;
	return true;
}

int settle_prepare(const struct layers *layers, struct error *error)
{
	/* The bulk is copied while the workload runs. */
	int result = renamed_copy(layers, error);

	if (result <= 0)
		return result;
	result = settle_freeze() ? renamed_untie(layers, error) : 0;
	settle_thaw();
	return result;
}

static int copy_file(const struct layers *layers, const char *path)
{
	scoped_fd int from = layers_open(layers->lower, path, O_RDONLY);
	scoped_fd int to = openat(layers->view, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
	ssize_t count = from < 0 || to < 0 ? -1 : 1;

	while (count > 0)
		count = sendfile(to, from, NULL, INT_MAX);
	return (int)count;
}

static int bring_back(const struct layers *layers, const struct place *place)
{
	const char *path = place->path;
	mode_t mode = place->lower.st_mode;
	char target[PATH_MAX] = "";

	if (S_ISLNK(mode))
		return readlinkat(layers->lower, path, target, sizeof(target) - 1) < 0 ||
		       symlinkat(target, layers->view, path);
	if (S_ISDIR(mode)   ? mkdirat(layers->view, path, 0) && errno != EEXIST
	    : S_ISREG(mode) ? copy_file(layers, path)
			    : mknodat(layers->view, path, mode, 0))
		return -1;
	return fchmodat(layers->view, path, mode & ALLPERMS, 0);
}

static bool needs_restoring(const struct place *place)
{
	return place->is_discarded && place->fate != FATE_DROPPED;
}

static int restore(const struct settling *settling, struct error *error)
{
	const struct layers *layers = settling->layers;
	const struct place *first = settling->places, *end = first + settling->count;

	for (const struct place *place = end; place-- > first;) {
		bool is_folder = S_ISDIR(place->view.st_mode);

		/* A folder stays for what the zone has put in it since. */
		if (needs_restoring(place) && place->view.st_mode &&
		    !(is_folder && S_ISDIR(place->lower.st_mode)) &&
		    unlinkat(layers->view, place->path, is_folder ? AT_REMOVEDIR : 0) &&
		    errno != ENOTEMPTY)
			return error_from_errno(error, "cannot discard %s", place->path);
	}
	for (const struct place *place = first; place < end; place++)
		if (needs_restoring(place) && place->lower.st_mode &&
		    (bring_back(layers, place) ||
		     fchownat(layers->view, place->path, place->lower.st_uid, place->lower.st_gid,
			      AT_SYMLINK_NOFOLLOW)))
			return error_from_errno(error, "cannot restore %s", place->path);
	return 0;
}

/* Only its old base tells that the host changed this folder's mode, and not the zone. */
static bool has_outdated_mode(const struct place *place)
{
	return place->is_applied && place->is_settled && S_ISDIR(place->view.st_mode) &&
	       S_ISDIR(place->lower.st_mode) &&
	       ((place->view.st_mode ^ place->lower.st_mode) & ACCESSPERMS);
}

static void renew_bases(const struct settling *settling, bool has_succeeded, bool is_frozen)
{
	scoped_memory struct rebase *rebases =
		memory_zeroed((settling->count + 1) * sizeof(*rebases));

	for (size_t i = 0; i < settling->count; i++) {
		const struct place *place = &settling->places[i];
		bool is_renewed = (place->is_applied && !has_outdated_mode(place)) ||
				  place->fate == FATE_DROPPED ||
				  (place->is_discarded && has_succeeded);

		rebases[i] = (struct rebase){place->path, is_renewed ? &place->lower : NULL,
					     place->has_judged_base ? &place->base : NULL};
	}
	bases_renew(settling->layers, rebases, settling->count, has_succeeded && is_frozen);
}

int settle_mount(const struct layers *layers, struct verdict *verdicts, size_t count,
		 struct error *error)
{
	struct settling settling = {layers, verdicts, .verdict_count = count};

	if (!count)
		return 0;
	qsort(verdicts, count, sizeof(*verdicts), compare_verdicts);
	drop_empty_trash(layers);

	bool is_frozen = settle_freeze();
	int result = walk_changes(layers, note_place, &settling, error);

	if (!result && is_frozen)
		result = drop_settled(layers, settling.places, settling.places + settling.count,
				      error);
	result = result ?: restore(&settling, error);
	renew_bases(&settling, !result, is_frozen);
	settle_thaw();
	drop_empty_trash(layers);
	for (size_t i = 0; i < settling.count; i++)
		free(settling.places[i].path);
	free(settling.places);
	return result;
}
