/* alcove-share: confines virtiofsd for one zone. protocol/share.h says how the agent starts it. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/share.h"
#include "share/export.h"
#include "share/id_map.h"
#include "share/mode_filter.h"
#include "share/mounter.h"

#define VIRTIOFSD "/usr/lib/qemu/virtiofsd"

/* With no time-out, the zone asks again at each look-up and open. */
#define HOST_OPTIONS "timeout=0"
/* A root is the container's own, and may have files with capabilities. */
#define ROOTS_OPTIONS "timeout=1,xattr"

_Static_assert(SHARE_FD_LISTENER == 3, "as in --fd");

/* The zone chose these, but they only say which of its own users stands for an owner. */
static int receive_owner(struct alcove_owner *owner, struct error *error)
{
	if (recv(SHARE_FD_CONTROL, owner, sizeof(*owner), MSG_WAITALL) != sizeof(*owner) ||
	    owner->uid == UINT32_MAX || owner->gid == UINT32_MAX)
		return error_set(error, EPROTO, "the zone did not say who its workload is");
	return 0;
}

/*
 * Every id stays what it is, but the server's capabilities then count for files alone, and the
 * kernel locks the flags of the mounts that it inherits.
 */
static int leave_host_users(struct error *error)
{
	scoped_fd int users = id_map_open((struct id_swap){0}, (struct id_swap){0}, error);

	if (users >= 0 && setns(users, CLONE_NEWUSER))
		return error_from_errno(error, "cannot enter a user namespace");
	return users < 0 ? -1 : 0;
}

/*
 * Its own sandbox adds mount, PID and network namespaces, a root that holds only the tree, and an
 * allow list of system calls.
 */
static int become_server(const char *tree, bool serves_roots, struct error *error)
{
	scoped_memory char *options =
		memory_printf("-osource=%s,sandbox=namespace,modcaps=-mknod:-setfcap,cache=auto,%s,"
			      "announce_submounts,log_level=warn",
			      tree, serves_roots ? ROOTS_OPTIONS : HOST_OPTIONS);

	if (leave_host_users(error) || mode_filter_install(serves_roots, error))
		return -1;
	execve(VIRTIOFSD, (char *[]){"virtiofsd", "--fd=3", "--rlimit-nofile=0", options, NULL},
	       (char *[]){NULL});
	return error_from_errno(error, "install qemu-system-common, for " VIRTIOFSD);
}

static int serve(char **words, struct error *error)
{
	bool is_kept = !strcmp(words[0], "--keep");
	struct alcove_owner workload;

	if (file_write_text(SHARE_FD_CGROUP, "cgroup.procs", "0", error))
		return -1;
	close(SHARE_FD_CGROUP);
	close_range(SHARE_FD_REQUESTS + is_kept, ~0U, 0);
	umask(0);
	if (is_kept ? mounter_start(error)
		    : receive_owner(&workload, error) || export_build(words, &workload, error))
		return -1;
	return become_server(is_kept ? MOUNTER_TREE : EXPORT_ROOT,
			     is_kept && !strcmp(words[1], ALCOVE_ROOTS_TAG), error);
}

int main(int argc, char **argv)
{
	struct error error;

	if (argc < 3 || fcntl(SHARE_FD_CGROUP, F_GETFD) < 0) {
		(void)fputs(SHARE_PROGRAM ": only alcove-agent can start this\n", stderr);
		return EXIT_FAILURE;
	}

	/* Like the VMM, the server must outlive the agent, which then has nothing to reap. */
	pid_t pid = fork();

	if (pid)
		return pid < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	setsid();
	serve(argv + 1, &error);
	(void)fputs(error.message, stderr);
	return EXIT_FAILURE;
}
