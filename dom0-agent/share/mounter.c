#include "share/mounter.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/fd_passing.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/share.h"

#define TREE_IN_MOUNTER "/tree"

/* One owner's hold on an entry. */
struct claim {
	LIST_ENTRY(claim) link;
	char owner[SHARE_OWNER_BYTES];
	uint32_t entry;
	uint32_t mode;
	dev_t device;
	ino_t inode;
};

static LIST_HEAD(, claim) claims;
static uint32_t last_entry; /* never reused, so that nothing that the zone has cached is wrong */
static int own_namespace = -1;

/* A zone that may write to a source gains nothing by reaching it that way for reading too. */
static uint32_t find_entry(const struct stat *source, uint32_t mode)
{
	const struct claim *claim;

	LIST_FOREACH(claim, &claims, link)
		if (claim->device == source->st_dev && claim->inode == source->st_ino &&
		    !(claim->mode & ~mode))
			return claim->entry;
	return 0;
}

static int clone_from(int mounts, const struct share_request *request, struct stat *source,
		      struct error *error)
{
	if (setns(mounts, CLONE_NEWNS))
		return error_from_errno(error, "cannot enter the engine's mount namespace");

	int tree = export_clone(request->source, request->mode & ~SHARE_IDMAP, NULL, source, error);

	if (setns(own_namespace, CLONE_NEWNS))
		_exit(EXIT_FAILURE);
	return tree;
}

static uint32_t add(int mounts, const struct share_request *request, struct error *error)
{
	struct stat source = {0};
	scoped_fd int tree = clone_from(mounts, request, &source, error);
	scoped_fd int root = open(TREE_IN_MOUNTER, O_PATH | O_CLOEXEC);
	uint32_t entry = tree < 0 ? 0 : find_entry(&source, request->mode);

	if (tree < 0)
		return 0;
	if (!entry) {
		scoped_memory char *place = memory_printf("%u", entry = ++last_entry);

		if (export_attach(tree, &source, root, place, error))
			return 0;
	}

	struct claim *claim = memory_zeroed(sizeof(*claim));

	*claim = (struct claim){.entry = entry,
				.mode = request->mode,
				.device = source.st_dev,
				.inode = source.st_ino};
	memcpy(claim->owner, request->owner, sizeof(claim->owner));
	LIST_INSERT_HEAD(&claims, claim, link);
	return entry;
}

static void remove_if_unclaimed(uint32_t entry)
{
	scoped_memory char *path = memory_printf(TREE_IN_MOUNTER "/%u", entry);
	const struct claim *claim;

	LIST_FOREACH(claim, &claims, link)
		if (claim->entry == entry)
			return;
	umount2(path, MNT_DETACH);
	(void)remove(path);
}

static void release(const char *owner)
{
	struct claim *next;

	for (struct claim *claim = LIST_FIRST(&claims); claim; claim = next) {
		next = LIST_NEXT(claim, link);
		if (strncmp(claim->owner, owner, sizeof(claim->owner)) != 0)
			continue;
		LIST_REMOVE(claim, link);
		remove_if_unclaimed(claim->entry);
		free(claim);
	}
}

static void serve_request(void)
{
	scoped_fd int client = accept4(SHARE_FD_REQUESTS, NULL, NULL, SOCK_CLOEXEC);
	scoped_fd int mounts = -1;
	struct share_request request;
	struct share_reply reply = {0};

	if (fd_passing_receive(client, &request, sizeof(request), &mounts, 1) != sizeof(request) ||
	    request.version != SHARE_PROTOCOL_VERSION)
		error_set(&reply.error, EPROTO, "the zone is of another release; restart it");
	else if (request.source[0])
		reply.entry = add(mounts, &request, &reply.error);
	else
		release(request.owner);
	(void)send(client, &reply, sizeof(reply), MSG_NOSIGNAL);
}

/* With the rest of the host's mounts gone from its namespace, it keeps none of them busy. */
void mounter_serve(pid_t server)
{
	struct pollfd wanted[] = {{.fd = pidfd_open(server, 0), .events = POLLIN},
				  {.fd = SHARE_FD_REQUESTS, .events = POLLIN}};

	close(SHARE_FD_CONTROL);
	close(SHARE_FD_VMM);
	if (unshare(CLONE_NEWNS) ||
	    (own_namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC)) < 0 ||
	    chdir(EXPORT_ROOT) || syscall(SYS_pivot_root, ".", ".") || umount2(".", MNT_DETACH))
		_exit(EXIT_FAILURE);
	while (poll(wanted, 2, -1) > 0 && !wanted[0].revents)
		serve_request();
	waitpid(server, NULL, 0);
	_exit(EXIT_SUCCESS);
}

int mounter_prepare(struct error *error)
{
	scoped_fd int top = export_make_root(error);

	if (top < 0)
		return -1;
	if (mkdir(MOUNTER_TREE, 0755) ||
	    mount("tmpfs", MOUNTER_TREE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=4k") ||
	    mount(NULL, MOUNTER_TREE, NULL, MS_SHARED, NULL))
		return error_from_errno(error, "cannot make the shared tree");
	return 0;
}
