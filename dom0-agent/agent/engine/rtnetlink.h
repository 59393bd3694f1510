/* Requests to dom0's kernel about the network namespace in which the socket was made. */
#ifndef ALCOVE_AGENT_ENGINE_RTNETLINK_H
#define ALCOVE_AGENT_ENGINE_RTNETLINK_H

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#include "base/error.h"

#define RTNETLINK_BUFFER_BYTES 8192

struct rtnetlink_buffer {
	_Alignas(struct nlmsghdr) char bytes[RTNETLINK_BUFFER_BYTES];
};

/* Starts a request that asks for an answer, with a copy of the family's header. */
struct nlmsghdr *rtnetlink_begin(struct rtnetlink_buffer *buffer, uint16_t type, uint16_t flags,
				 const void *header, size_t header_bytes);

/* Returns 0, or -1 with errno. */
int rtnetlink_call(struct mnl_socket *kernel, const struct nlmsghdr *request);
int rtnetlink_dump(struct mnl_socket *kernel, uint16_t type, mnl_cb_t take, void *context);

/* NULL if the message has none. */
const struct nlattr *rtnetlink_find(const struct nlmsghdr *message, size_t header_bytes,
				    uint16_t type);

#endif
