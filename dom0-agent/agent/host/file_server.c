#include "agent/host/file_server.h"

#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/host/host.h"
#include "agent/host/threads.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "protocol/share.h"

static void *reap(void *argument)
{
	scoped_fd int pidfd = (int)(intptr_t)argument;

	waitid(P_PIDFD, (id_t)pidfd, &(siginfo_t){0}, WEXITED);
	return NULL;
}

/* fds are indexed by enum share_fd. */
static int run_launcher(const cJSON *words, uid_t uid, int cgroup, const int *fds,
			struct error *error)
{
	scoped_memory char *path = memory_printf("%s/" SHARE_PROGRAM, host.helpers);
	scoped_memory char *uid_word = memory_printf("%u", uid);
	scoped_memory char **arguments =
		memory_zeroed(((size_t)cJSON_GetArraySize(words) + 3) * sizeof(char *));
	struct spawn spawn = {.path = path,
			      .arguments = arguments,
			      .fds = fds,
			      /* Moving there later would wait for an RCU grace period. */
			      .cgroup_fd = cgroup,
			      .fd_count = SHARE_FD_REQUESTS + 1};
	size_t count = 0;

	arguments[count++] = SHARE_PROGRAM;
	arguments[count++] = uid_word;
	for (const cJSON *word = words->child; word; word = word->next)
		arguments[count++] = word->valuestring;

	int pidfd = -1;

	if (spawn_start(&spawn, &pidfd, error) < 0) {
		error->code = EIO;
		return -1;
	}
	if (!thread_start_when_readable(pidfd, reap, (void *)(intptr_t)pidfd, error))
		return 0;
	pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
	reap((void *)(intptr_t)pidfd);
	return -1;
}

int file_server_link(struct vmm_file_server *vmms_ends, struct vmm_file_server *own_ends,
		     struct error *error)
{
	int controls[2] = {-1, -1}, links[2] = {-1, -1};
	bool has_failed = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, controls) ||
			  socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, links);

	*vmms_ends = (struct vmm_file_server){true, links[0], controls[0]};
	*own_ends = (struct vmm_file_server){true, links[1], controls[1]};
	return has_failed ? error_from_errno(error, "cannot make a socket pair") : 0;
}

int file_server_start(const cJSON *words, int slot, int cgroup, int requests,
		      const struct vmm_file_server *own_ends, struct error *error)
{
	int fds[] = {-1, -1, [SHARE_FD_CONTROL] = own_ends->control_fd,
		     [SHARE_FD_VMM] = own_ends->server_fd, [SHARE_FD_REQUESTS] = requests};

	if (!run_launcher(words, host_uid(HOST_UID_SHARE, slot), cgroup, fds, error))
		return 0;
	(void)send(own_ends->control_fd, error->message, strlen(error->message), MSG_NOSIGNAL);
	return -1;
}
