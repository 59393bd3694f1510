#include "agent/engine/rtnetlink.h"

#include <string.h>

#define MAX_ANSWER_BYTES 32768

struct nlmsghdr *rtnetlink_begin(struct rtnetlink_buffer *buffer, uint16_t type, uint16_t flags,
				 const void *header, size_t header_bytes)
{
	memset(buffer, 0, sizeof(*buffer));

	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer->bytes);

	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	memcpy(mnl_nlmsg_put_extra_header(request, header_bytes), header, header_bytes);
	return request;
}

static void overlook_interruptions(struct nlmsghdr *message, int length)
{
	for (; mnl_nlmsg_ok(message, length); message = mnl_nlmsg_next(message, &length))
		message->nlmsg_flags &= ~NLM_F_DUMP_INTR;
}

static int converse(struct mnl_socket *kernel, const struct nlmsghdr *request, mnl_cb_t take,
		    void *context)
{
	_Alignas(struct nlmsghdr) char answer[MAX_ANSWER_BYTES];
	int result = mnl_socket_sendto(kernel, request, request->nlmsg_len) < 0 ? MNL_CB_ERROR
										: MNL_CB_OK;

	while (result == MNL_CB_OK) {
		ssize_t length = mnl_socket_recvfrom(kernel, answer, sizeof(answer));

		overlook_interruptions((struct nlmsghdr *)answer, (int)length);
		result = length < 0 ? MNL_CB_ERROR
				    : mnl_cb_run(answer, (size_t)length, 0, 0, take, context);
	}
	return result == MNL_CB_ERROR ? -1 : 0;
}

int rtnetlink_call(struct mnl_socket *kernel, const struct nlmsghdr *request)
{
	return converse(kernel, request, NULL, NULL);
}

int rtnetlink_dump(struct mnl_socket *kernel, uint16_t type, mnl_cb_t take, void *context)
{
	struct rtnetlink_buffer buffer;
	struct rtgenmsg every_family = {AF_UNSPEC};

	return converse(
		kernel,
		rtnetlink_begin(&buffer, type, NLM_F_DUMP, &every_family, sizeof(every_family)),
		take, context);
}

const struct nlattr *rtnetlink_find(const struct nlmsghdr *message, size_t header_bytes,
				    uint16_t type)
{
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, message, header_bytes)
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	return NULL;
}
