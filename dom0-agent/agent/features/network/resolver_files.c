#include "agent/features/network/resolver_files.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

#include "agent/host/threads.h"
#include "base/array.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/gateway.h"

/* Looking also notices a link that is turned elsewhere, and a mount, which inotify would not. */
#define LOOK_MS 1000
#define MAX_FILE_BYTES (64 << 20)
#define DRAFT_NAME "draft"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int folder = -1;
static struct original {
	const char *path;
	bool is_copied, has_failed;
	struct stat status; /* when it was copied; zero if it was missing */
} originals[] = {{.path = "/etc/hosts"}, {.path = "/etc/resolv.conf"}};

static bool is_same(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino &&
	       one->st_size == other->st_size && one->st_ctim.tv_sec == other->st_ctim.tv_sec &&
	       one->st_ctim.tv_nsec == other->st_ctim.tv_nsec;
}

/* One that is missing, or that not everybody may read, is copied as an empty one. */
static int copy(const char *path, const struct stat *status, struct error *error)
{
	size_t length = 0;
	scoped_memory char *bytes = NULL;

	if (status->st_mode & S_IROTH) {
		scoped_fd int original = open(path, O_RDONLY | O_CLOEXEC);

		if (original < 0)
			return error_from_errno(error, "cannot open it");
		if (!(bytes = file_read_fd(original, MAX_FILE_BYTES, &length, error)))
			return -1;
	}

	scoped_fd int draft = file_create(folder, DRAFT_NAME, O_WRONLY | O_TRUNC);

	if (draft < 0 || file_write_fd(draft, bytes, length) || fchmod(draft, 0644) ||
	    renameat(folder, DRAFT_NAME, folder, basename(path)))
		return error_from_errno(error, "cannot write to " GATEWAY_ETC_FOLDER);
	return 0;
}

static void follow(struct original *original)
{
	struct error error;
	struct stat status;

	if (stat(original->path, &status))
		status = (struct stat){0};
	if (original->is_copied && is_same(&status, &original->status))
		return;
	original->status = status;
	original->is_copied = !copy(original->path, &status, &error);
	if (!original->is_copied && !original->has_failed)
		warnx("gateways do not follow %s: %s", original->path, error.message);
	original->has_failed = !original->is_copied;
}

void resolver_files_refresh(void)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; folder >= 0 && i < ARRAY_LENGTH(originals); i++)
		follow(&originals[i]);
	pthread_mutex_unlock(&lock);
}

static void *keep_following(void *unused)
{
	for (;;) {
		resolver_files_refresh();
		poll(NULL, 0, LOOK_MS);
	}
	return unused;
}

int resolver_files_start(struct error *error)
{
	folder = file_open_folder(GATEWAY_ETC_FOLDER, error);
	if (folder < 0)
		return -1;
	if (fchmod(folder, 0755))
		return error_from_errno(error, "cannot open " GATEWAY_ETC_FOLDER " to gateways");
	return thread_start(keep_following, NULL, error);
}
