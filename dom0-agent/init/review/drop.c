#include "init/review/drop.h"

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "init/review/renamed.h"

#define TRASH "trash"
#define OPEN_FOLDERS 16

struct dropping {
	const struct layers *layers;
	struct place *first, *end;
};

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
static struct place *end_of_tree(const struct dropping *dropping, struct place *top)
{
	struct place *end = top + 1;

	while (end < dropping->end && layers_is_beneath(top->path, end->path))
		end++;
	return end;
}

static bool may_go(const struct place *place, const struct place *end)
{
	while (place < end && place->is_settled && place->fate == FATE_OPEN)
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

static void set_fates(struct place *place, const struct place *end, enum fate fate)
{
	while (place < end)
		place++->fate = fate;
}

/* Returns whether it found any. */
static bool choose(const struct dropping *dropping)
{
	bool has_chosen = false;

	for (struct place *place = dropping->first, *next; place < dropping->end; place = next) {
		next = end_of_tree(dropping, place);
		if (may_go(place, next) && !is_in_use(dropping->layers, place->path)) {
			set_fates(place, next, FATE_CHOSEN);
			has_chosen = true;
		} else if (place->fate != FATE_DROPPED && shows_lower(dropping->layers, place)) {
			next = place + 1;
		}
	}
	return has_chosen;
}

/* 0 if there is no such file. */
static uint64_t find_ctime_ns(int layer, const char *path)
{
	struct stat status;

	return layers_stat(layer, path, &status) ? UINT64_MAX : layers_ctime_ns(&status);
}

/*
 * Whether the view differs from the host, because something held on to the zone's copy unseen: a
 * watch, or a use under a new name or none. The host may be changing the file meanwhile.
 */
static bool is_mistaken(const struct layers *layers, const struct place *place)
{
	if (find_ctime_ns(layers->view, place->path) == layers_ctime_ns(&place->lower))
		return false;

	uint64_t lower_ns = find_ctime_ns(layers->lower, place->path);

	return find_ctime_ns(layers->view, place->path) != lower_ns &&
	       find_ctime_ns(layers->lower, place->path) == lower_ns;
}

/* For the chosen tree from top to end, which has that name in the trash. Returns the top's fate. */
typedef enum fate tree_step(const struct layers *layers, const struct place *top,
			    const struct place *end, const char *name);

static enum fate move_aside(const struct layers *layers, const struct place *top,
			    const struct place *end, const char *name)
{
	(void)end;
	return renameat(layers->upper, top->path, layers->home, name) ? FATE_PINNED : FATE_CHOSEN;
}

static enum fate move_back(const struct layers *layers, const struct place *top,
			   const struct place *end, const char *name)
{
	(void)end;
	return renameat(layers->home, name, layers->upper, top->path) ? FATE_DROPPED : FATE_PINNED;
}

static enum fate check(const struct layers *layers, const struct place *top,
		       const struct place *end, const char *name)
{
	for (const struct place *place = top; place < end; place++)
		if (is_mistaken(layers, place))
			return move_back(layers, top, end, name);
	return FATE_DROPPED;
}

static void visit_chosen(const struct dropping *dropping, tree_step *step)
{
	for (struct place *place = dropping->first, *next; place < dropping->end; place = next) {
		next = place + 1;
		if (place->fate != FATE_CHOSEN)
			continue;

		scoped_memory char *name = memory_printf(TRASH "/%td", place - dropping->first);

		next = end_of_tree(dropping, place);
		place->fate = step(dropping->layers, place, next, name);
		set_fates(place + 1, next, place->fate == FATE_PINNED ? FATE_OPEN : place->fate);
	}
	layers_forget(dropping->layers);
}

/* A renamed folder that stays could be tied to one of the host's that shows again. */
static int untie_the_rest(const struct dropping *dropping, struct error *error)
{
	bool has_ties = false, has_uncovered = false;

	for (const struct place *place = dropping->first; place < dropping->end; place++) {
		bool is_gone = place->fate == FATE_CHOSEN || place->fate == FATE_DROPPED;

		has_ties |= !is_gone && place->is_tied;
		has_uncovered |= is_gone && !place->is_merged && S_ISDIR(place->lower.st_mode);
	}
	return has_ties && has_uncovered ? renamed_untie(dropping->layers, error) : 0;
}

int drop_settled(const struct layers *layers, struct place *first, struct place *end,
		 struct error *error)
{
	const struct dropping dropping = {layers, first, end};
	scoped_fd int lock = layers_lock_view(layers);

	for (layers_forget(layers); choose(&dropping); visit_chosen(&dropping, check)) {
		visit_chosen(&dropping, move_aside);
		if (untie_the_rest(&dropping, error)) {
			visit_chosen(&dropping, move_back);
			return -1;
		}
	}
	/* For any that came back. */
	return untie_the_rest(&dropping, error);
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
	(void)file, (void)type;
	return place->level ? remove(path) : 0;
}

void drop_empty_trash(const struct layers *layers)
{
	scoped_memory char *path = memory_printf("/proc/self/fd/%d/" TRASH, layers->home);

	(void)mkdirat(layers->home, TRASH, 0700);
	(void)nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}
