#include "gateway/broker/delivery.h"

/* The C library's tcp_info lacks the newer fields, and its header clashes with this one. */
#include <linux/tcp.h>
#include <netinet/in.h>

#define STATE_CLOSED 7

struct delivery delivery_of(int socket)
{
	struct tcp_info info = {0};

	getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});

	bool is_open = info.tcpi_state != STATE_CLOSED;

	return (struct delivery){info.tcpi_bytes_acked, is_open && info.tcpi_notsent_bytes,
				 is_open && info.tcpi_unacked};
}
