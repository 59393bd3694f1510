#include "base/file.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/scope.h"

#define UTF8_MARK "\xef\xbb\xbf"

bool (*file_make_room)(void);

/* After a call that failed: whether the disk was full, and some room has been made. */
static bool may_retry(void)
{
	int failure = errno;
	bool has_room = failure == ENOSPC && file_make_room && file_make_room();

	errno = failure;
	return has_room;
}

char *file_read_fd(int fd, size_t max_bytes, size_t *length, struct error *error)
{
	size_t capacity = 4096;
	char *data = memory_resize(NULL, capacity);

	for (*length = 0; *length <= max_bytes;) {
		if (*length + 1 == capacity)
			data = memory_resize(data, capacity *= 2);

		ssize_t count =
			TEMP_FAILURE_RETRY(read(fd, data + *length, capacity - *length - 1));

		if (count == 0) {
			data[*length] = '\0';
			return data;
		}
		if (count < 0)
			break;
		*length += (size_t)count;
	}
	if (*length > max_bytes)
		error_set(error, EFBIG, "it is longer than %zu bytes", max_bytes);
	else
		error_set(error, errno, "%s", strerror(errno));
	free(data);
	return NULL;
}

char *file_read_text_fd(int fd, const char *path, size_t max_bytes, struct error *error)
{
	size_t length;
	char *text = file_read_fd(fd, max_bytes, &length, error);

	if (!text) {
		error_wrap(error, "cannot read %s", path);
		return NULL;
	}
	if (strlen(text) != length) {
		error_set(error, EILSEQ, "%s is UTF-16 or not text at all; save it as UTF-8", path);
		free(text);
		return NULL;
	}
	if (!strncmp(text, UTF8_MARK, strlen(UTF8_MARK)))
		memmove(text, text + strlen(UTF8_MARK), length - strlen(UTF8_MARK) + 1);
	return text;
}

char *file_read_text(int dir, const char *path, size_t max_bytes, struct error *error)
{
	scoped_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);

	if (fd >= 0)
		return file_read_text_fd(fd, path, max_bytes, error);
	error_from_errno(error, "cannot open %s", path);
	return NULL;
}

int file_read_exactly(int fd, void *data, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, length - done));

		/* A reset only says that the peer left some of our output unread. */
		if (got == 0 || (got < 0 && errno == ECONNRESET))
			return 0;
		if (got < 0)
			return -1;
		done += (size_t)got;
	}
	return 1;
}

int file_write_fd(int fd, const void *data, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t count =
			TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, length - done));

		if (count >= 0)
			done += (size_t)count;
		else if (errno == EAGAIN) /* another process may have made it non-blocking */
			poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
		else if (!may_retry())
			return -1;
	}
	return 0;
}

int file_allocate(int fd, size_t bytes)
{
	while ((errno = posix_fallocate(fd, 0, (off_t)bytes)))
		if (!may_retry())
			return -1;
	return 0;
}

int file_create(int dir, const char *path, int flags)
{
	int fd;

	while ((fd = openat(dir, path, flags | O_CREAT | O_CLOEXEC, 0600)) < 0 && may_retry())
		continue;
	return fd;
}

int file_write_text(int dir, const char *path, const char *text, struct error *error)
{
	scoped_fd int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || file_write_fd(fd, text, strlen(text)))
		return error_from_errno(error, "cannot write '%s' to %s", text, path);
	return 0;
}

static int replace_by(int dir, const char *name, const char *draft, const char *text,
		      bool is_durable)
{
	scoped_fd int fd = openat(dir, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	return fd < 0 || file_write_fd(fd, text, strlen(text)) || (is_durable && fsync(fd)) ||
	       renameat(dir, draft, dir, name) || (is_durable && fsync(dir));
}

int file_replace(int dir, const char *name, const char *text, bool is_durable, struct error *error)
{
	scoped_memory char *draft = memory_printf("%s.new", name);

	while (replace_by(dir, name, draft, text, is_durable)) {
		if (may_retry())
			continue;
		error_from_errno(error, "cannot write %s", name);
		unlinkat(dir, draft, 0);
		return -1;
	}
	return 0;
}

int file_open_folder(const char *path, struct error *error)
{
	int failed;

	while ((failed = mkdir(path, 0700) && errno != EEXIST) && may_retry())
		continue;

	int fd = failed ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? error_from_errno(error, "cannot make %s", path) : fd;
}

int file_remove_directory(int dir, const char *path, struct error *error)
{
	int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *entries = fd < 0 ? NULL : fdopendir(fd);

	if (!entries)
		return errno == ENOENT ? 0 : error_from_errno(error, "cannot open %s", path);
	for (const struct dirent *entry; (entry = readdir(entries));)
		if (entry->d_type != DT_DIR)
			unlinkat(fd, entry->d_name, 0);
	closedir(entries);
	if (unlinkat(dir, path, AT_REMOVEDIR))
		return error_from_errno(error, "cannot remove %s", path);
	return 0;
}

bool file_folds_case(int dir, const char *path)
{
	const int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT;
	scoped_memory char *swapped = memory_printf("%s", path);
	struct statx one, other;

	for (char *letter = swapped; *letter; letter++)
		*letter = (char)(isupper(*letter) ? tolower(*letter) : toupper(*letter));
	return strcmp(swapped, path) != 0 && !statx(dir, path, flags, STATX_INO, &one) &&
	       !statx(dir, swapped, flags, STATX_INO, &other) && one.stx_ino == other.stx_ino;
}
