#include "agent/host/processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "agent/host/cgroup.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"

#define LOOK_MS 1000
#define MAX_IDLE_LOOKS 10
#define MAX_LOOKS 120
/* A gateway, and earlier ones that are on their way out. */
#define MAX_PROCESSES 8

/* NULL, with ENOENT or ESRCH, if the process has gone. */
static char *read_process_file(pid_t pid, const char *name, struct error *error)
{
	scoped_memory char *path = memory_printf("/proc/%d/%s", pid, name);

	return file_read_text(AT_FDCWD, path, 64 * KIB, error);
}

static bool is_kept_waiting(pid_t pid)
{
	struct error ignored;
	scoped_memory char *status = read_process_file(pid, "status", &ignored);

	return status && (strstr(status, "\nState:\tR") || strstr(status, "\nState:\tD"));
}

bool processes_await_answer(int connection)
{
	struct ucred peer = {0};

	getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
	for (int looks = 0, idle_looks = 0; looks < MAX_LOOKS && idle_looks < MAX_IDLE_LOOKS;
	     looks++) {
		if (poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, LOOK_MS) > 0)
			return true;
		idle_looks += !is_kept_waiting(peer.pid);
	}
	return false;
}

uint64_t processes_bytes_written(pid_t pid)
{
	static const char key[] = "wchar: ";
	struct error ignored;
	scoped_memory char *text = read_process_file(pid, "io", &ignored);
	const char *line = text ? strstr(text, key) : NULL;

	return line ? strtoull(line + strlen(key), NULL, 10) : 0;
}

static bool has_uid(pid_t pid, uid_t uid)
{
	struct error ignored;
	scoped_memory char *wanted = memory_printf("\nUid:\t%u\t", uid);
	scoped_memory char *status = read_process_file(pid, "status", &ignored);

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

int processes_open_vmm(int folder_fd, uid_t uid, pid_t *pid)
{
	struct error ignored;
	int pidfd = folder_fd < 0 ? -1 : vmm_open_process(folder_fd, pid, &ignored);

	return pidfd < 0 ? open_by_uid(uid, pid) : pidfd;
}

/* Sets *victim to its pidfd, if it had the name. A helper's jail does not let it change its name.
 */
static int kill_if_named(pid_t pid, const char *program, int *victim, struct error *error)
{
	scoped_fd int pidfd = pidfd_open(pid, 0);

	if (pidfd < 0)
		return errno == ESRCH ? 0 : error_from_errno(error, "process %d", pid);

	scoped_memory char *name = read_process_file(pid, "comm", error);

	if (!name)
		return error->code == ENOENT || error->code == ESRCH ? 0 : -1;
	if (strncmp(name, program, strlen(program)) != 0)
		return 0;
	if (pidfd_send_signal(pidfd, SIGKILL, NULL, 0) && errno != ESRCH)
		return error_from_errno(error, "process %d", pid);
	*victim = take_fd(&pidfd);
	return 0;
}

static int kill_all(const char *cgroup_name, const char *program, int *victims, size_t *count,
		    struct error *error)
{
	scoped_fd int cgroup = cgroup_open(cgroup_name, error);
	scoped_memory char *members =
		cgroup < 0 ? NULL : file_read_text(cgroup, "cgroup.procs", MIB, error);

	if (!members)
		return error->code == ENOENT ? 0 : -1;
	for (char *rest = members, *line; (line = strsep(&rest, "\n")) && *line;) {
		scoped_fd int victim = -1;

		if (kill_if_named((pid_t)strtol(line, NULL, 10), program, &victim, error))
			return -1;
		if (victim >= 0 && *count < MAX_PROCESSES)
			victims[(*count)++] = take_fd(&victim);
	}
	return 0;
}

int processes_end(const char *cgroup_name, const char *program, pthread_mutex_t *held,
		  struct error *error)
{
	int victims[MAX_PROCESSES];
	size_t count = 0;
	int result = kill_all(cgroup_name, program, victims, &count, error);

	while (count) {
		scoped_fd int victim = victims[--count];

		pthread_mutex_unlock(held);
		if (!result && poll(&(struct pollfd){.fd = victim, .events = POLLIN}, 1,
				    MAX_LOOKS * LOOK_MS) <= 0)
			result = error_set(error, ETIMEDOUT, "it outlasts SIGKILL");
		pthread_mutex_lock(held);
	}
	return result;
}
