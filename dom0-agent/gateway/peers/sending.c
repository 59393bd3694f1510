#include "gateway/peers/sending.h"

#include <errno.h>
#include <sys/socket.h>

#include "gateway/broker/broker.h"

bool sending_introduce(int fd, const struct destination *destination)
{
	const struct roster_peer *peer = roster_find_id(broker.roster, destination->peer);
	struct envelope envelope =
		envelope_address(broker.roster, peer, ENVELOPE_STREAM, 0, destination->port);

	return send(fd, &envelope, sizeof(envelope), MSG_NOSIGNAL) == sizeof(envelope);
}

int sending_read_receipt(int fd)
{
	uint8_t receipt;
	ssize_t length = recv(fd, &receipt, 1, 0);

	if (length < 0 && errno == EAGAIN)
		return 0;
	return length == 1 && receipt == WIRE_RECEIPT ? 1 : -1;
}

void sending_post(const struct destination *destination, enum envelope_kind kind,
		  struct tuple tuple, const void *payload, size_t length)
{
	const struct roster_peer *peer = roster_find_id(broker.roster, destination->peer);
	struct envelope envelope =
		envelope_address(broker.roster, peer, kind, tuple.zone_port, tuple.remote_port);
	union endpoint door = roster_door_endpoint(peer->door);
	struct iovec parts[] = {{&envelope, sizeof(envelope)}, {(void *)payload, length}};

	sendmsg(broker.door.datagrams,
		&(struct msghdr){.msg_name = &door,
				 .msg_namelen = sizeof(door),
				 .msg_iov = parts,
				 .msg_iovlen = 2},
		0);
}
