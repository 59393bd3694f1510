#include "agent/engine/trees.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "agent/store.h"
#include "base/fd_passing.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "protocol/share.h"

#define MOUNTER_TIMEOUT_MS 30000

const char *trees_tag(enum vmm_tree tree)
{
	return tree == VMM_TREE_ROOTS ? ALCOVE_ROOTS_TAG : ALCOVE_SHARE_TAG;
}

static uint32_t ask_mounter(const struct claimant *claimant, enum vmm_tree tree, const char *source,
			    uint32_t mode, struct error *error)
{
	struct share_request request = {.version = SHARE_PROTOCOL_VERSION, .mode = mode};
	scoped_fd int folder = store_open_folder(claimant->zone, error);
	scoped_fd int mounter = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = spawn_socket_address(folder, trees_tag(tree));
	struct share_reply reply;

	(void)snprintf(request.owner, sizeof(request.owner), "%s", claimant->owner);
	(void)snprintf(request.source, sizeof(request.source), "%s", source);
	if (connect(mounter, (struct sockaddr *)&address, sizeof(address)) ||
	    fd_passing_send(mounter, &request, sizeof(request), &claimant->mount_namespace,
			    claimant->mount_namespace >= 0) < 0 ||
	    poll(&(struct pollfd){.fd = mounter, .events = POLLIN}, 1, MOUNTER_TIMEOUT_MS) < 0 ||
	    recv(mounter, &reply, sizeof(reply), 0) != sizeof(reply)) {
		error_from_errno(error, "the zone's file server does not answer");
		return 0;
	}
	if (!reply.entry)
		*error = reply.error;
	return reply.entry;
}

uint32_t trees_add(const struct claimant *claimant, enum vmm_tree tree, const char *source,
		   uint32_t mode, struct error *error)
{
	if (*source != '/' || strlen(source) >= PATH_MAX)
		error_set(error, EINVAL, "'%.200s' is not an absolute path", source);
	else if (tree == VMM_TREE_HOST &&
		 !json_is_true(config_engine(claimant->zone->config), "has_host_tree"))
		error_set(
			error, ENOTSUP,
			"the zone's first container is no pod sandbox and binds nothing, so no other can");
	else
		return ask_mounter(claimant, tree, source, mode, error);
	return 0;
}

void trees_release(const struct zone *zone, const char *owner)
{
	struct error ignored;

	for (enum vmm_tree tree = 0; tree < VMM_TREES; tree++)
		ask_mounter(&(struct claimant){zone, owner, -1}, tree, "", 0, &ignored);
}
