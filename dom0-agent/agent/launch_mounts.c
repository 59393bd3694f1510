#include "agent/launch_mounts.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "agent/config.h"
#include "agent/engine/trees.h"
#include "agent/host.h"
#include "agent/mounts.h"
#include "agent/volumes.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "protocol/share.h"

#define SOCKET_NAME "share.sock"

static int open_volumes(const cJSON *config, struct vmm_mounts *mounts, struct error *error)
{
	for (const cJSON *mount = json_first(config, "mounts"); mount; mount = mount->next) {
		const char *name = json_string(mount, "volume", NULL);
		bool is_read_only = json_is_true(mount, "read_only");
		int fd = name ? volumes_open(name, is_read_only, error) : -1;

		if (!name)
			continue;
		if (fd < 0)
			return -1;
		mounts->read_only_volumes |= (uint32_t)is_read_only << mounts->volume_count;
		mounts->volume_fds[mounts->volume_count++] = fd;
	}
	return 0;
}

/* virtiofsd insists on accepting its connection. Returns the listener, whose name is gone again. */
static int connect_in_advance(int folder_fd, int client, struct error *error)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	scoped_fd int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	(void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SOCKET_NAME,
		       folder_fd);
	unlinkat(folder_fd, SOCKET_NAME, 0);
	if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(listener, 1) || connect(client, (struct sockaddr *)&address, sizeof(address)) ||
	    unlinkat(folder_fd, SOCKET_NAME, 0))
		return error_from_errno(error, "cannot make the file server's socket");
	return take_fd(&listener);
}

/* fds are indexed by enum share_fd. */
static int run_launcher(const cJSON *words, const int *fds, struct error *error)
{
	scoped_memory char *path = memory_printf("%s/" SHARE_PROGRAM, host.helpers);
	scoped_memory char **arguments =
		memory_zeroed(((size_t)cJSON_GetArraySize(words) + 2) * sizeof(char *));
	struct spawn spawn = {.path = path,
			      .arguments = arguments,
			      .fds = fds,
			      .fd_count = SHARE_FD_REQUESTS + 1};
	size_t count = 0;

	arguments[count++] = SHARE_PROGRAM;
	for (const cJSON *word = words->child; word; word = word->next)
		arguments[count++] = word->valuestring;

	int status = spawn_run(&spawn, -1, -1, error);

	if (status < 0) {
		error->code = EIO;
		return -1;
	}
	return status ? error_set(error, EIO, "%s failed", path) : 0;
}

/* requests is for a mounter, or -1. */
static int start_file_server(const cJSON *words, enum vmm_tree tree, int requests,
			     struct vmm_launch *launch, struct error *error)
{
	struct vmm_file_server *server = &launch->mounts.servers[tree];
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
		return error_from_errno(error, "cannot make a socket pair");
	*server = (struct vmm_file_server){true, socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0),
					   pair[0]};

	scoped_fd int control = pair[1];
	scoped_fd int listener = connect_in_advance(launch->folder_fd, server->server_fd, error);
	int fds[] = {-1,
		     -1,
		     [SHARE_FD_CONTROL] = control,
		     [SHARE_FD_LISTENER] = listener,
		     [SHARE_FD_CGROUP] = launch->cgroup_fd,
		     [SHARE_FD_REQUESTS] = requests};

	return listener < 0 ? -1 : run_launcher(words, fds, error);
}

static int start_kept_server(enum vmm_tree tree, struct vmm_launch *launch, struct error *error)
{
	scoped_json cJSON *words =
		cJSON_CreateStringArray((const char *[]){"--keep", trees_tag(tree)}, 2);
	scoped_fd int requests = spawn_listen(launch->folder_fd, trees_tag(tree), error);

	return requests < 0 ? -1 : start_file_server(words, tree, requests, launch, error);
}

int launch_mounts_open(const cJSON *config, struct vmm_launch *launch, struct error *error)
{
	const cJSON *engine = config_engine(config);
	scoped_json cJSON *words = mounts_share_words(config);

	if (open_volumes(config, &launch->mounts, error) ||
	    (engine && start_kept_server(VMM_TREE_ROOTS, launch, error)))
		return -1;
	if (json_is_true(engine, "has_host_tree"))
		return start_kept_server(VMM_TREE_HOST, launch, error);
	return words->child ? start_file_server(words, VMM_TREE_HOST, -1, launch, error) : 0;
}

void launch_mounts_close(const struct vmm_mounts *mounts)
{
	for (uint32_t i = 0; i < mounts->volume_count; i++)
		scope_close(&mounts->volume_fds[i]);
	for (int tree = 0; tree < VMM_TREES; tree++) {
		if (!mounts->servers[tree].is_present)
			continue;
		scope_close(&mounts->servers[tree].server_fd);
		scope_close(&mounts->servers[tree].control_fd);
	}
}
