#include "init/review/follow.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/review/bases.h"
#include "init/storage/mounting.h"

#define LOWERS MOUNTING_STAGE "/" ALCOVE_ROOTS_TAG "/"
#define MAX_DOUBTS 1024
#define FIRST_PAUSE_MS 20
#define MAX_PAUSE_MS 2000

/* Whether the upper layer decides what is at that path. */
static bool is_zones_own(const struct layers *layers, const char *path)
{
	for (const char *end = path; (end = strchr(end + 1, '/'));) {
		scoped_memory char *above = memory_printf("%.*s", (int)(end - path), path);
		scoped_fd int folder = layers_open(layers->upper, above, O_DIRECTORY);

		if (folder < 0 || layers_is_opaque(folder))
			return folder >= 0 || errno != ENOENT;
	}

	struct stat upper;

	return layers_stat(layers->upper, path, &upper) || upper.st_mode;
}

/* A doubt is a mount's number, a slash and a path. */
static const struct layers *find_stale_view(const char *doubt)
{
	char *path;
	size_t number = strtoul(doubt, &path, 10);
	const struct layers *layers = &all_layers.each[MIN(number, all_layers.count - 1)];
	scoped_fd int lock = layers_lock_view(layers);
	struct stat view, lower;

	if (*path++ != '/')
		return NULL;
	if (layers_stat(layers->view, path, &view))
		return errno == ESTALE ? layers : NULL;
	if (is_zones_own(layers, path) || layers_stat(layers->lower, path, &lower))
		return NULL;
	return (view.st_mode ^ lower.st_mode) & S_IFMT ||
			       (!S_ISDIR(view.st_mode) && view.st_ino != lower.st_ino)
		       ? layers
		       : NULL;
}

/* Returns how many are left. */
static size_t check(char **doubts, size_t count)
{
	bool is_stale[ALCOVE_MAX_REVIEWS] = {0};
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		const struct layers *layers = find_stale_view(doubts[i]);

		if (layers) {
			is_stale[layers - all_layers.each] = true;
			doubts[kept++] = doubts[i];
		} else {
			free(doubts[i]);
		}
	}
	for (size_t i = 0; i < all_layers.count; i++)
		if (is_stale[i])
			layers_forget(&all_layers.each[i]);
	return kept;
}

/* Not in the refresher, to which the server tells only of files that the zone knows. */
static _Noreturn void watch_doubts(int socket)
{
	char *doubts[MAX_DOUBTS], text[PATH_MAX];
	size_t count = 0;

	for (int pause_ms = FIRST_PAUSE_MS;; count = check(doubts, count)) {
		struct pollfd more = {.fd = count < MAX_DOUBTS ? socket : -1, .events = POLLIN};

		if (poll(&more, 1, count ? pause_ms : -1) <= 0) {
			pause_ms = MIN(2 * pause_ms, MAX_PAUSE_MS);
			continue;
		}
		poll(NULL, 0, pause_ms = FIRST_PAUSE_MS);
		for (ssize_t length; count < MAX_DOUBTS &&
				     (length = recv(socket, text, sizeof(text), MSG_DONTWAIT)) > 0;)
			doubts[count++] = memory_printf("%.*s", (int)length, text);
	}
}

static int start_watcher(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -1;
	if (!fork())
		watch_doubts(ends[1]);
	close(ends[1]);
	return ends[0];
}

static void note_name(int folder, const char *name)
{
	static int watcher = -1;
	scoped_memory char *link = memory_printf("/proc/self/fd/%d", folder);
	char path[PATH_MAX] = "";

	if (readlink(link, path, sizeof(path) - 1) < 0 || strncmp(path, LOWERS, strlen(LOWERS)))
		return;

	scoped_memory char *doubt = memory_printf("%s/%s", path + strlen(LOWERS), name);

	if (watcher < 0)
		watcher = start_watcher();
	(void)send(watcher, doubt, strlen(doubt), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void note_moment(uint64_t host_ns)
{
	for_each(layers, all_layers)
		bases_note(layers, host_ns);
}

static void catch_up(void)
{
	for_each(layers, all_layers)
		layers_forget(layers);
}

const struct refresher_follower follow_host = {note_moment, note_name, catch_up};
