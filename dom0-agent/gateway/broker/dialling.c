#include "gateway/broker/dialling.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"
#include "gateway/asking/waiting.h"
#include "gateway/broker/bindings.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"
#include "gateway/broker/naming.h"
#include "gateway/broker/proxy.h"
#include "gateway/broker/stream.h"
#include "gateway/peers/sending.h"

struct published {
	int listener;
	uint16_t zone_port;
};

/* 1 once the far end has answered, 0 until then, -1 if it never will. */
static int go_on_dialling(struct stream *stream)
{
	struct tcp_info info = {0};

	if (stream->phase == ASKING_PROXY) {
		int answer = (stream->destination.peer ? sending_read_receipt
						       : proxy_read_answer)(stream->remote.fd);

		return !answer && stream->remote.has_hung_up ? -1 : answer;
	}
	/* The state, rather than the event, which may be an earlier socket's. */
	getsockopt(stream->remote.fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});
	if (info.tcpi_state == TCP_SYN_SENT)
		return 0;
	if (info.tcpi_state != TCP_ESTABLISHED && info.tcpi_state != TCP_CLOSE_WAIT)
		return -1;
	if (!proxy_for(&stream->destination) && !stream->destination.peer)
		return 1;
	stream->phase = ASKING_PROXY;
	return (stream->destination.peer ? sending_introduce : proxy_ask)(stream->remote.fd,
									  &stream->destination)
		       ? 0
		       : -1;
}

static void serve_dialling(void *owner, uint32_t events)
{
	struct stream *stream = owner;

	stream->remote.has_hung_up |= events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR);

	int result = go_on_dialling(stream);

	if (result > 0)
		stream_open(stream);
	else if (result)
		stream_end(stream, true);
}

static void dial(struct stream *stream)
{
	const union endpoint *proxy = proxy_for(&stream->destination);
	union endpoint target = proxy ? *proxy : bindings_endpoint(&stream->destination);
	int fd = socket(target.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0);

	stream->remote.fd = fd;
	/* One within the host is often there already. */
	if (connect(fd, &target.any, sizeof(target)) && errno != EINPROGRESS)
		stream_end(stream, true);
	else if (!proxy && go_on_dialling(stream) > 0)
		stream_open(stream);
	else
		watch_set(fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, serve_dialling, stream);
}

void dialling_begin(const struct wire_message *syn)
{
	struct tuple tuple = syn->header.tuple;
	struct destination destination;
	struct stream *stream = NULL;

	if (stream_find(tuple))
		return;

	enum verdict verdict = bindings_judge(tuple, PROTOCOL_TCP, NULL, &destination);

	if (waiting_keep(syn, &destination, verdict, dialling_begin))
		return;
	if (verdict_allows(verdict))
		stream = stream_add(tuple, &destination, verdict);
	else
		budget_deny_verdict(&destination, verdict);
	if (!stream) {
		broker_reset(tuple);
		return;
	}
	stream_expect_greeting(stream);
	/* While the roster still has its name. */
	if (destination.peer)
		naming_record_once(stream);
	dial(stream);
}

void dialling_take_caller(int fd, const struct destination *source, uint32_t shown_address)
{
	static uint32_t serial;
	struct tuple tuple = {
		.remote_address = shown_address, .zone_port = source->port, .sequence = ++serial};
	struct stream *stream = stream_add(tuple, source, VERDICT_BY_ADDRESS);

	if (!stream) {
		setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = true},
			   sizeof(struct linger));
		close(fd);
		return;
	}
	if (source->peer) {
		broker_report_caller(source);
		/* The envelope and the receipt are not the zones' bytes. */
		stream->counted_in = sizeof(struct envelope);
		stream->counted_out = 1;
	}
	stream->is_inbound = stream->is_recorded = true;
	stream->greeting.phase = GREETING_OPEN;
	stream->remote.fd = fd;
	stream_open(stream);
}

static void accept_inbound(void *owner, uint32_t events)
{
	const struct published *published = owner;
	union endpoint client = {0};
	int fd = accept4(published->listener, &client.any, &(socklen_t){sizeof(client)},
			 SOCK_NONBLOCK);
	struct destination source = {.protocol = PROTOCOL_TCP,
				     .address = endpoint_address(&client.any),
				     .port = published->zone_port == GATEWAY_PORT_AS_DIALLED
						     ? endpoint_own_port(fd)
						     : published->zone_port};

	(void)events;
	if (fd >= 0)
		dialling_take_caller(fd, &source, bindings_show_client(&source.address));
}

void dialling_publish(int listener, uint16_t zone_port)
{
	struct published *published = memory_zeroed(sizeof(*published));

	*published = (struct published){listener, zone_port};
	watch_set(listener, EPOLLIN, accept_inbound, published);
}
