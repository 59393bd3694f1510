#include "init/review/settle.h"

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/review/renamed.h"
#include "init/system.h"

#define WORKLOAD_CGROUP SYSTEM_CGROUPS "/1"
_Static_assert(ALCOVE_MAIN_PROCESS == 1, "the cgroup's name");
#define FREEZE_TIMEOUT_MS 5000
#define TRASH "trash"
#define OPEN_FOLDERS 16

struct place {
	char *path;
	struct stat view, lower;
	bool is_merged, is_within;
	bool is_judged;	 /* it was applied or discarded */
	bool is_settled; /* and has not changed since */
	bool is_discarded, is_dropped;
};

struct settling {
	const struct layers *layers;
	const struct verdict *verdicts;
	size_t verdict_count;
	struct place *places; /* in the walk's order */
	size_t count;
	bool has_new_renames; /* since the export */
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

static int note_place(const struct walk_step *step, void *context, struct error *error)
{
	struct settling *settling = context;
	struct place place = {memory_printf("%s", step->path), step->view, step->lower,
			      step->is_merged, .is_within = step->is_within};
	const struct verdict *verdict =
		bsearch(&(struct verdict){.path = place.path}, settling->verdicts,
			settling->verdict_count, sizeof(*verdict), compare_verdicts);

	(void)error;
	place.is_judged = verdict && verdict->kind != ALCOVE_REVIEW_KEEP;
	place.is_settled = place.is_judged && verdict->stamp == settle_stamp(step, &step->view);
	place.is_discarded = place.is_settled && verdict->kind == ALCOVE_REVIEW_DISCARD;
	if (!(settling->count & (settling->count - 1)))
		settling->places =
			memory_resize(settling->places, (2 * settling->count + 1) * sizeof(place));
	settling->places[settling->count++] = place;
	settling->has_new_renames |= renamed_is_tied(step);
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

/* Once the overlay has forgotten all that it can, only what is in use is cached. */
static bool is_in_use(const struct layers *layers, const char *path)
{
	scoped_memory char *folder = memory_printf("%s", path);
	const char *slash = strrchr(path, '/');
	scoped_fd int parent = layers_open(layers->view, dirname(folder), O_PATH);
	scoped_fd int fd = layers_open_cached(parent, slash ? slash + 1 : path);

	return parent < 0 || fd >= 0;
}

/* Returns the place after all those that lie beneath this one. */
static struct place *end_of_tree(const struct settling *settling, struct place *top)
{
	struct place *end = top + 1;
	size_t length = strlen(top->path);

	while (end < settling->places + settling->count && !strncmp(end->path, top->path, length) &&
	       end->path[length] == '/')
		end++;
	return end;
}

static bool are_settled(const struct place *place, const struct place *end)
{
	while (place < end && place->is_settled)
		place++;
	return place == end;
}

/*
 * A folder goes whole if all in it is settled. Within a merged one that is in use, each part can go
 * by itself. But the host may have got that folder only after the overlay found it missing.
 */
static bool shows_lower(const struct layers *layers, const struct place *folder)
{
	struct stat upper;

	/* Only an overlay's merged folders have a single link. */
	return folder->is_merged &&
	       (!is_in_use(layers, folder->path) ||
		(!layers_stat(layers->view, folder->path, &upper) && upper.st_nlink == 1));
}

static void choose_drops(struct settling *settling)
{
	const struct layers *layers = settling->layers;
	struct place *end = settling->places + settling->count;

	for (struct place *place = settling->places, *next; place < end; place = next) {
		next = end_of_tree(settling, place);
		if (are_settled(place, next) && !is_in_use(layers, place->path))
			for (struct place *each = place; each < next; each++)
				each->is_dropped = true;
		else if (shows_lower(layers, place))
			next = place + 1;
	}
}

static uint64_t find_ctime_ns(int layer, const char *path)
{
	struct stat status;

	(void)layers_stat(layer, path, &status);
	return layers_ctime_ns(&status);
}

/*
 * The overlay has one inode for each of the host's. While that is in use under a new name, or with
 * none, the old name gives the zone's copy or ESTALE. The host may be changing the file meanwhile.
 */
static bool is_mistaken(const struct layers *layers, const struct place *place)
{
	if (!place->lower.st_mode ||
	    find_ctime_ns(layers->view, place->path) == layers_ctime_ns(&place->lower))
		return false;

	uint64_t lower_ns = find_ctime_ns(layers->lower, place->path);

	return find_ctime_ns(layers->view, place->path) != lower_ns &&
	       find_ctime_ns(layers->lower, place->path) == lower_ns;
}

static bool are_mistaken(const struct layers *layers, const struct place *place,
			 const struct place *end)
{
	while (place < end && !is_mistaken(layers, place))
		place++;
	return place < end;
}

/* Returns whether the tree from top to end, which has that name in the trash, counts as dropped. */
typedef bool tree_step(const struct layers *layers, const struct place *top,
		       const struct place *end, const char *name);

/* So that the workload need not wait while it is deleted. */
static bool move_aside(const struct layers *layers, const struct place *top,
		       const struct place *end, const char *name)
{
	(void)end;
	return !renameat(layers->upper, top->path, layers->home, name);
}

static bool move_back_if_mistaken(const struct layers *layers, const struct place *top,
				  const struct place *end, const char *name)
{
	return !are_mistaken(layers, top, end) ||
	       renameat(layers->home, name, layers->upper, top->path);
}

static void visit_drops(struct settling *settling, tree_step *step)
{
	struct place *end = settling->places + settling->count;

	for (struct place *place = settling->places, *next; place < end; place = next) {
		scoped_memory char *name = memory_printf(TRASH "/%td", place - settling->places);

		next = place->is_dropped ? end_of_tree(settling, place) : place + 1;
		if (place->is_dropped && !step(settling->layers, place, next, name))
			for (struct place *each = place; each < next; each++)
				each->is_dropped = false;
	}
	layers_forget(settling->layers);
}

static int drop(struct settling *settling, struct error *error)
{
	scoped_fd int lock = layers_lock_view(settling->layers);

	if (settling->has_new_renames && renamed_untie(settling->layers, error))
		return -1;
	layers_forget(settling->layers);
	choose_drops(settling);
	visit_drops(settling, move_aside);
	visit_drops(settling, move_back_if_mistaken);
	return 0;
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
	(void)file, (void)type;
	return place->level ? remove(path) : 0;
}

static void empty_trash(const struct layers *layers)
{
	scoped_memory char *path = memory_printf("/proc/self/fd/%d/" TRASH, layers->home);

	(void)mkdirat(layers->home, TRASH, 0700);
	(void)nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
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
	return place->is_discarded && !place->is_dropped;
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

static void renew_bases(const struct settling *settling)
{
	scoped_memory struct rebase *rebases =
		memory_zeroed((settling->count + 1) * sizeof(*rebases));
	size_t count = 0;

	for (size_t i = 0; i < settling->count; i++) {
		const struct place *place = &settling->places[i];

		if (place->is_judged)
			rebases[count++] = (struct rebase){place->path, place->lower};
	}
	bases_renew(settling->layers, rebases, count);
}

int settle_mount(const struct layers *layers, struct verdict *verdicts, size_t count,
		 struct error *error)
{
	struct settling settling = {layers, verdicts, .verdict_count = count};

	if (!count)
		return 0;
	qsort(verdicts, count, sizeof(*verdicts), compare_verdicts);
	empty_trash(layers);

	bool is_frozen = settle_freeze();
	int result = walk_changes(layers, note_place, &settling, error);

	if (!result && is_frozen)
		result = drop(&settling, error);
	result = result ?: restore(&settling, error);
	renew_bases(&settling);
	settle_thaw();
	empty_trash(layers);
	for (size_t i = 0; i < settling.count; i++)
		free(settling.places[i].path);
	free(settling.places);
	return result;
}
