#include "gateway/broker/delivery.h"

/* The C library's tcp_info lacks the newer fields, and its header clashes with this one. */
#include <linux/tcp.h>
#include <netinet/in.h>

enum {
	STATE_CLOSED = 7,
	STATE_CLOSE_WAIT = 8,
	STATE_LAST_ACK = 9,
	STATE_CLOSING = 11,
};

#define STATES_AFTER_PEERS_FIN                                                                     \
	(1 << STATE_CLOSED | 1 << STATE_CLOSE_WAIT | 1 << STATE_LAST_ACK | 1 << STATE_CLOSING)

struct delivery delivery_of(int socket)
{
	struct tcp_info info = {0};

	getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});

	bool is_over = info.tcpi_state == STATE_CLOSED;
	/* The kernel counts a FIN as a byte. */
	bool has_fin = (STATES_AFTER_PEERS_FIN & 1 << info.tcpi_state) && info.tcpi_bytes_received;

	return (struct delivery){.sent_bytes = info.tcpi_bytes_sent - info.tcpi_bytes_retrans,
				 .acknowledged_bytes = info.tcpi_bytes_acked,
				 .received_bytes = info.tcpi_bytes_received - has_fin,
				 .is_over = is_over,
				 .has_unsent = !is_over && info.tcpi_notsent_bytes,
				 .has_unacknowledged = !is_over && info.tcpi_unacked};
}
