/* alcove-share: the file server of one zone. protocol/share.h says how the agent starts it. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/jail.h"
#include "base/scope.h"
#include "base/units.h"
#include "protocol/share.h"
#include "share/confine.h"
#include "share/device.h"
#include "share/export.h"
#include "share/id_map.h"
#include "share/mounter.h"

/* The zone's cgroup has 256 MiB for all its helpers. A mark keeps about a KiB of the kernel's. */
#define CACHE_BYTES (80 * MIB)
#define MAX_BYTES (112 * MIB)
#define MAX_MARKS 50000
#define MAX_NOTICES 16384

static void tell_vmm(const char *text)
{
	(void)!write(SHARE_FD_CONTROL, text, strlen(text));
}

/* The zone chose these, but they only say which of its own users stands for an owner. */
static int receive_owner(struct alcove_owner *owner, struct error *error)
{
	if (recv(SHARE_FD_CONTROL, owner, sizeof(*owner), MSG_WAITALL) != sizeof(*owner) ||
	    owner->uid == UINT32_MAX || owner->gid == UINT32_MAX)
		return error_set(error, EPROTO, "the zone did not say who its workload is");
	return 0;
}

static int build_tree(char **words, struct error *error)
{
	struct alcove_owner workload = {0};

	if (export_has_mode(words, SHARE_IDMAP) && receive_owner(&workload, error))
		return -1;
	return export_build(words, &workload, error);
}

/*
 * Under the zone's uid, the group has no privilege, and Linux's limits on groups and marks hold for
 * each zone by itself. Without one, the server only caches nothing.
 */
static int open_events(uid_t uid)
{
	int fd = seteuid(uid) ? -1 : fanotify_init(SETTINGS_FANOTIFY_FLAGS, O_RDONLY);

	if (seteuid(0))
		abort();
	return fd;
}

static int serve(const char *tree, int users, uid_t uid, char **words, struct error *error)
{
	bool serves_roots = !strcmp(words[0], "--keep") && !strcmp(words[1], ALCOVE_ROOTS_TAG);
	struct settings wanted = {
		.events_fd = open_events(uid),
		.own_pid = getpid(),
		.fd_folder = "",
		.serves_roots = serves_roots,
		.is_overlaid = export_has_mode(words, SHARE_REVIEW),
		.cache_bytes = CACHE_BYTES,
		.max_bytes = MAX_BYTES,
		.max_marks = MAX_MARKS,
		.max_notices = MAX_NOTICES,
	};

	if (confine_enter(tree, users, uid, error))
		return -1;
	close(users);
	wanted.root_fd = open("/", O_PATH | O_CLOEXEC);
	jail_name_refusals(tell_vmm);
	if (device_open(SHARE_FD_VMM, wanted, error) || confine_filter_calls(serves_roots, error))
		return -1;
	return device_serve(error);
}

/* The server is the first process of a PID namespace, so a shutdown's SIGTERM spares it. */
static int launch(uid_t uid, char **words, struct error *error)
{
	bool is_kept = !strcmp(words[0], "--keep");

	close_range(SHARE_FD_REQUESTS + is_kept, ~0U, 0);
	umask(0);

	int users = id_map_open((struct id_swap){0}, (struct id_swap){0}, error);

	if (users < 0 || (is_kept ? mounter_prepare(error) : build_tree(words, error)))
		return -1;

	pid_t server = unshare(CLONE_NEWPID) ? -1 : fork();

	if (server < 0)
		return error_from_errno(error, "cannot make a process");
	if (server && is_kept)
		mounter_serve(server);
	if (server)
		return 0;
	if (is_kept)
		close(SHARE_FD_REQUESTS);
	return serve(is_kept ? MOUNTER_TREE : EXPORT_ROOT, users, uid, words, error);
}

int main(int argc, char **argv)
{
	uid_t uid = argc < 4 ? 0 : (uid_t)strtoul(argv[1], NULL, 10);
	struct error error;

	if (!uid || fcntl(SHARE_FD_VMM, F_GETFD) < 0) {
		(void)fputs(SHARE_PROGRAM ": only alcove-agent can start this\n", stderr);
		return EXIT_FAILURE;
	}
	/* Like the VMM, the server must outlive the agent. */
	setsid();
	if (!launch(uid, argv + 2, &error))
		_exit(EXIT_SUCCESS);
	tell_vmm(error.message);
	_exit(EXIT_FAILURE);
}
