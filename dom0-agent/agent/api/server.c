#include "agent/api/server.h"

#include <err.h>
#include <grp.h>
#include <limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "agent/api/request.h"
#include "agent/host/threads.h"
#include "base/memory.h"
#include "base/scope.h"

#define ACCESS_GROUP "alcove"
#define MAX_CLIENTS 4096
#define GROUP_ENTRY_BYTES MIB
#define STALLED_READER_SECONDS 10
#define ACCEPT_RETRY_MS 100

static atomic_uint client_count;

int server_listen(struct error *error)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = API_SOCKET_PATH};
	scoped_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	unlink(API_SOCKET_PATH);
	/* Anyone may connect, so that whoever is refused learns why. */
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    chmod(API_SOCKET_PATH, 0666) || listen(fd, SOMAXCONN))
		return error_from_errno(error, "cannot listen on " API_SOCKET_PATH);
	return take_fd(&fd);
}

static bool has_supplementary_group(int socket, gid_t wanted)
{
	socklen_t bytes = NGROUPS_MAX * sizeof(gid_t);
	scoped_memory gid_t *groups = memory_zeroed(bytes);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &bytes))
		return false;
	for (size_t i = 0; i < bytes / sizeof(gid_t); i++)
		if (groups[i] == wanted)
			return true;
	return false;
}

/* The group is looked up each time, so that adding it needs no restart. */
static bool is_in_access_group(int socket, gid_t primary)
{
	scoped_memory char *strings = memory_resize(NULL, GROUP_ENTRY_BYTES);
	struct group entry, *group = NULL;

	getgrnam_r(ACCESS_GROUP, &entry, strings, GROUP_ENTRY_BYTES, &group);
	return group &&
	       (group->gr_gid == primary || has_supplementary_group(socket, group->gr_gid));
}

static int authorize(int socket, struct error *error)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length))
		return error_from_errno(error, "cannot tell who is calling");
	if (peer.uid == 0 || is_in_access_group(socket, peer.gid))
		return 0;
	return error_set(error, EACCES,
			 "permission denied: uid %u is neither root nor in the group " ACCESS_GROUP
			 "; use sudo, or join the group and log in again",
			 peer.uid);
}

static void turn_away(int socket, const struct error *error)
{
	request_refuse(socket, error);
	close(socket);
}

static void *serve(void *argument)
{
	scoped_memory int *socket = argument;
	struct timeval patience = {.tv_sec = STALLED_READER_SECONDS};
	struct error error;

	setsockopt(*socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (authorize(*socket, &error)) {
		request_record_stranger(*socket);
		turn_away(*socket, &error);
	} else {
		request_serve(*socket);
	}
	client_count--;
	return NULL;
}

static void admit(int socket)
{
	int *argument = memory_zeroed(sizeof(*argument));
	struct error error;

	*argument = socket;
	if (++client_count > MAX_CLIENTS)
		error_set(&error, EAGAIN, "the agent is serving %d clients; try again later",
			  MAX_CLIENTS);
	else if (!thread_start(serve, argument, &error))
		return;
	client_count--;
	free(argument);
	turn_away(socket, &error);
}

_Noreturn void server_run(int listener)
{
	for (;;) {
		int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

		if (socket >= 0) {
			admit(socket);
		} else if (errno != EINTR && errno != ECONNABORTED) {
			warn("cannot accept a client");
			poll(NULL, 0, ACCEPT_RETRY_MS);
		}
	}
}
