#include "base/cgroup_tree.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "base/file.h"
#include "base/scope.h"

#define EMPTYING_TIMEOUT_MS 10000

static void empty(int cgroup)
{
	scoped_fd int events = openat(cgroup, "cgroup.events", O_RDONLY | O_CLOEXEC);
	struct pollfd change = {.fd = events, .events = POLLPRI};
	struct error ignored;
	char text[64] = "";

	if (file_write_text(cgroup, "cgroup.kill", "1", &ignored))
		return;
	while (pread(events, text, sizeof(text) - 1, 0) > 0 && strstr(text, "populated 1"))
		if (poll(&change, 1, EMPTYING_TIMEOUT_MS) <= 0)
			return;
}

int cgroup_tree_remove(int dir, const char *path, struct error *error)
{
	if (!unlinkat(dir, path, AT_REMOVEDIR) || errno == ENOENT)
		return 0;

	scoped_fd int cgroup = openat(dir, path, O_PATH | O_CLOEXEC);

	empty(cgroup);
	if (unlinkat(dir, path, AT_REMOVEDIR) && errno != ENOENT)
		return error_from_errno(error, "cannot remove the cgroup %s", path);
	return 0;
}
