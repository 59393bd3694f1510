#include "agent/features/network/strays.h"

#include <errno.h>

#include "agent/host/host.h"
#include "protocol/tcp_sockets.h"

struct search {
	uid_t broker_uid;
	bool has_found;
	int failure;
};

static void reset_if_stray(const struct inet_diag_msg *socket, void *context)
{
	struct search *search = context;

	/* One without an inode has been closed, and is only finishing. */
	if (socket->idiag_uid != search->broker_uid || !socket->idiag_inode)
		return;
	search->has_found = true;
	if (tcp_sockets_reset(socket))
		search->failure = errno;
}

int strays_reset(const struct zone *zone, struct error *error)
{
	struct search search = {host_uid(HOST_UID_BROKER, zone->run.slot), true, 0};

	/* The kernel's list goes by position, and can skip one after a reset. */
	while (search.has_found) {
		search.has_found = false;
		if (tcp_sockets_visit(reset_if_stray, &search) || (errno = search.failure))
			return error_from_errno(error, "cannot reset the connections of zone %s",
						zone->name);
	}
	return 0;
}
