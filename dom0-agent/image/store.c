#include "image/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

#define DRAFT_SUFFIX ".part"

/* Given up when the disk is full, since removing an image starts by writing a new index. */
#define RESERVE_NAME "reserve"
#define RESERVE_BYTES MIB

static int make_folder(int dir, const char *path)
{
	return mkdirat(dir, path, 0700) && errno != EEXIST ? -1 : 0;
}

int store_open(struct store *store, const char *path, struct error *error)
{
	*store = (struct store){.fd = -1};
	if (!make_folder(AT_FDCWD, path))
		store->path = realpath(path, NULL);
	if (store->path)
		store->fd = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->fd >= 0 && !make_folder(store->fd, STORE_BLOBS) &&
	    !make_folder(store->fd, STORE_DISKS))
		return 0;
	error_from_errno(error, "cannot open the image store %s", path);
	store_close(store);
	return -1;
}

void store_close(struct store *store)
{
	scope_close(&store->fd);
	free(store->path);
	*store = (struct store){.fd = -1};
}

int store_lock(const struct store *store, struct error *error)
{
	/* Opened anew each time, so that it also keeps this process's threads apart. */
	scoped_fd int fd = openat(store->fd, ".", O_RDONLY | O_CLOEXEC);

	if (fd < 0 || flock(fd, LOCK_EX))
		return error_from_errno(error, "cannot lock the image store");
	return take_fd(&fd);
}

int store_write_error(struct error *error)
{
	if (errno == ENOSPC || errno == EDQUOT)
		return error_set(error, ENOSPC,
				 "the image store's disk is full; free some space, for one with "
				 "'alcove image prune' or 'alcove image rm'");
	return error_from_errno(error, "cannot write to the image store");
}

/* Returns 1 if the file is open but someone else is writing it. */
static int try_claim(const struct store *store, bool (*is_outdated)(int fd),
		     struct store_file *file, struct error *error)
{
	scoped_memory char *draft = memory_printf("%s" DRAFT_SUFFIX, file->path);
	scoped_fd int lock = store_lock(store, error);

	if (lock < 0)
		return -1;
	file->fd = openat(store->fd, file->path, O_RDONLY | O_CLOEXEC);
	if (file->fd >= 0 && is_outdated && is_outdated(file->fd)) {
		store_release(file);
		errno = ENOENT;
	}
	file->is_complete = file->fd >= 0;
	if (file->fd < 0 && errno == ENOENT)
		file->fd = openat(store->fd, draft, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (file->fd < 0)
		return store_write_error(error);
	if (!flock(file->fd, (file->is_complete ? LOCK_SH : LOCK_EX) | LOCK_NB))
		return 0;
	return errno == EWOULDBLOCK ? 1 : error_from_errno(error, "cannot lock %s", file->path);
}

int store_claim(const struct store *store, const char *folder, const struct digest *digest,
		struct store_file *file, struct error *error)
{
	return store_claim_current(store, folder, digest, NULL, file, error);
}

int store_claim_current(const struct store *store, const char *folder, const struct digest *digest,
			bool (*is_outdated)(int fd), struct store_file *file, struct error *error)
{
	int result;

	*file = (struct store_file){.fd = -1};
	(void)snprintf(file->path, sizeof(file->path), "%s/%s", folder, digest_hex(digest));
	while ((result = try_claim(store, is_outdated, file, error)) > 0) {
		flock(file->fd, LOCK_SH);
		store_release(file);
	}
	return result;
}

static int sync_parent(const struct store *store, const char *path)
{
	scoped_memory char *name = memory_printf("%.*s", (int)strcspn(path, "/"), path);
	scoped_fd int folder = openat(store->fd, name, O_RDONLY | O_CLOEXEC);

	return folder < 0 ? -1 : fsync(folder);
}

static int rename_draft(const struct store *store, struct store_file *file, struct error *error)
{
	scoped_memory char *draft = memory_printf("%s" DRAFT_SUFFIX, file->path);
	scoped_fd int lock = store_lock(store, error);

	if (lock < 0)
		return -1;
	if (renameat(store->fd, draft, store->fd, file->path) || flock(file->fd, LOCK_SH))
		return store_write_error(error);
	file->is_complete = true;
	return 0;
}

int store_publish(const struct store *store, struct store_file *file, struct error *error)
{
	if (fsync(file->fd))
		return store_write_error(error);
	if (rename_draft(store, file, error))
		return -1;
	return sync_parent(store, file->path) ? store_write_error(error) : 0;
}

void store_release(struct store_file *file)
{
	scope_close(&file->fd);
	file->fd = -1;
}

static void remove_unless_held(int folder, const char *name)
{
	scoped_fd int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);

	if (fd >= 0 && !flock(fd, LOCK_EX | LOCK_NB))
		unlinkat(folder, name, 0);
}

void store_sweep(const struct store *store, const char *folder, const cJSON *listed)
{
	int fd = openat(store->fd, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *entries = fd < 0 ? NULL : fdopendir(fd);

	if (!entries)
		return;
	for (const struct dirent *entry; (entry = readdir(entries));) {
		scoped_memory char *digest = memory_printf(DIGEST_PREFIX "%s", entry->d_name);

		if (*entry->d_name != '.' && !json_get(listed, digest))
			remove_unless_held(fd, entry->d_name);
	}
	closedir(entries);
}

int store_replace(const struct store *store, const char *name, const char *text,
		  struct error *error)
{
	int result = file_replace(store->fd, name, text, true, error);

	if (result && error->code == ENOSPC && !unlinkat(store->fd, RESERVE_NAME, 0))
		result = file_replace(store->fd, name, text, true, error);
	if (result) {
		errno = error->code;
		return store_write_error(error);
	}

	scoped_fd int reserve =
		openat(store->fd, RESERVE_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (reserve >= 0)
		fallocate(reserve, 0, 0, RESERVE_BYTES);
	return 0;
}
