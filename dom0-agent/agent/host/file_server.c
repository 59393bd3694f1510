#include "agent/host/file_server.h"

#include <sys/socket.h>

#include "agent/host/host.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "protocol/share.h"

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

	int status = spawn_run(&spawn, -1, -1, error);

	if (status < 0) {
		error->code = EIO;
		return -1;
	}
	return status ? error_set(error, EIO, "%s failed", path) : 0;
}

int file_server_start(const cJSON *words, int slot, int cgroup, int requests,
		      struct vmm_file_server *server, struct error *error)
{
	int controls[2] = {-1, -1}, links[2] = {-1, -1};
	int result = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, controls) ||
		     socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, links);
	scoped_fd int control = controls[1];
	scoped_fd int link = links[1];
	int fds[] = {-1, -1, [SHARE_FD_CONTROL] = control, [SHARE_FD_VMM] = link,
		     [SHARE_FD_REQUESTS] = requests};

	*server = (struct vmm_file_server){true, links[0], controls[0]};
	if (result)
		return error_from_errno(error, "cannot make a socket pair");
	return run_launcher(words, host_uid(HOST_UID_SHARE, slot), cgroup, fds, error);
}
