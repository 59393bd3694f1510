/* Requests to the network namespace that a socket was opened in. They fail with -1 and errno. */
#ifndef ALCOVE_AGENT_ENGINE_RTNETLINK_H
#define ALCOVE_AGENT_ENGINE_RTNETLINK_H

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#define RTNETLINK_BUFFER_BYTES 8192

struct rtnetlink_buffer {
	_Alignas(struct nlmsghdr) char bytes[RTNETLINK_BUFFER_BYTES];
};

/* Starts a request that asks for an answer, with a copy of the family's header. */
struct nlmsghdr *rtnetlink_begin(struct rtnetlink_buffer *buffer, uint16_t type, uint16_t flags,
				 const void *header, size_t header_bytes);

int rtnetlink_call(struct mnl_socket *kernel, const struct nlmsghdr *request);

/* What changes meanwhile may be missed, so the caller must hear of changes in another way. */
int rtnetlink_dump(struct mnl_socket *kernel, uint16_t type, mnl_cb_t take, void *context);

/* NULL if the message has no such attribute. */
const struct nlattr *rtnetlink_find(const struct nlmsghdr *message, size_t header_bytes,
				    uint16_t type);

#endif
