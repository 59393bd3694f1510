#include "cli/archive_output.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/scope.h"

static int write_unless_terminal(int fd, archive_writer *writer, const cJSON *params,
				 struct error *error)
{
	if (isatty(fd))
		return error_set(error, EINVAL,
				 "an archive is not for a terminal; give -o FILE, or redirect it");
	return writer(fd, params, error);
}

/* A nameless file leaves nothing behind if the command is killed, but not every folder has them. */
static int replace_file(const char *path, archive_writer *writer, const cJSON *params,
			struct error *error)
{
	scoped_memory char *copy = memory_printf("%s", path);
	const char *folder = dirname(copy);
	scoped_memory char *draft = memory_printf("%s/.alcove-save-%d", folder, getpid());
	int nameless = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	scoped_fd int fd = nameless >= 0
				   ? nameless
				   : open(draft, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);

	if (fd < 0)
		return error_from_errno(error, "cannot write %s", path);

	scoped_memory char *own = memory_printf("/proc/self/fd/%d", fd);
	int result = writer(fd, params, error);

	if (!result &&
	    (fsync(fd) ||
	     (nameless >= 0 && linkat(AT_FDCWD, own, AT_FDCWD, draft, AT_SYMLINK_FOLLOW)) ||
	     rename(draft, path)))
		result = error_from_errno(error, "cannot write %s", path);
	if (result)
		unlink(draft);
	return result;
}

int archive_output(const char *path, archive_writer *writer, const cJSON *params,
		   struct error *error)
{
	struct stat status;

	if (!strcmp(path, "-"))
		return write_unless_terminal(STDOUT_FILENO, writer, params, error);
	if (stat(path, &status) || S_ISREG(status.st_mode)) {
		scoped_memory char *real = realpath(path, NULL);

		return replace_file(real ?: path, writer, params, error);
	}

	scoped_fd int fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);

	return fd < 0 ? error_from_errno(error, "cannot write %s", path)
		      : write_unless_terminal(fd, writer, params, error);
}
