#include "agent/vmm_finder.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/pidfd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"
#include "protocol/vmm.h"

static bool has_uid(pid_t pid, uid_t uid)
{
	struct error ignored;
	scoped_memory char *path = memory_printf("/proc/%d/status", pid);
	scoped_memory char *wanted = memory_printf("\nUid:\t%u\t", uid);
	scoped_memory char *status = file_read_text(AT_FDCWD, path, 64 * KIB, &ignored);

	return status && strstr(status, wanted) && !strstr(status, "\nState:\tZ");
}

static int open_by_uid(uid_t uid, pid_t *pid)
{
	DIR *processes = opendir("/proc");
	int found = -1;

	if (!processes)
		return -1;
	for (const struct dirent *entry; found < 0 && (entry = readdir(processes));) {
		*pid = (pid_t)strtol(entry->d_name, NULL, 10);

		/* Opened first, so that it is never a later process with the same number. */
		scoped_fd int pidfd = *pid ? pidfd_open(*pid, 0) : -1;

		if (pidfd >= 0 && has_uid(*pid, uid))
			found = take_fd(&pidfd);
	}
	closedir(processes);
	return found;
}

int vmm_finder_open(int folder_fd, uid_t uid, pid_t *pid)
{
	struct error ignored;
	int pidfd = folder_fd < 0 ? -1 : vmm_open_process(folder_fd, pid, &ignored);

	return pidfd < 0 ? open_by_uid(uid, pid) : pidfd;
}
