#include "gateway/resolver/lookups.h"

#include <errno.h>
#include <resolv.h>
#include <sys/socket.h>

#include "base/byte_queue.h"
#include "base/watch.h"
#include "gateway/broker/dns_message.h"
#include "protocol/resolver.h"

struct lookup {
	uint64_t serial; /* 0 while it is free */
	uint64_t asker;
	bool is_stream;
	int fd;
	struct dns_query query;
	struct byte_queue answer;
};

static struct {
	int link;
	struct sockaddr_in server;
	uint64_t last_serial;
	struct lookup each[LOOKUPS_MAX];
} lookups;

static void send_answer(uint64_t asker, const void *message, size_t length)
{
	struct iovec parts[] = {{&asker, sizeof(asker)}, {(void *)message, length}};

	sendmsg(lookups.link, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
}

static void refuse(uint64_t asker, const struct dns_query *query, enum dns_result result)
{
	static struct dns_reply reply;

	dns_reply_begin(&reply, query, result);
	send_answer(asker, reply.bytes, reply.length);
}

static void end(struct lookup *lookup)
{
	watch_close(&lookup->fd);
	byte_queue_clear(&lookup->answer);
	lookup->serial = 0;
}

static void fail(struct lookup *lookup)
{
	refuse(lookup->asker, &lookup->query, DNS_SERVER_FAILURE);
	end(lookup);
}

static void hear_server(void *owner, uint32_t events)
{
	static char bytes[NS_MAXMSG];
	struct lookup *lookup = owner;
	ssize_t count = recv(lookup->fd, bytes, sizeof(bytes), 0);

	(void)events;
	if (count <= 0) {
		if (!count || errno != EAGAIN)
			fail(lookup);
		return;
	}
	byte_queue_append(&lookup->answer, bytes, (size_t)count);

	const uint8_t *answer = (const uint8_t *)byte_queue_front(&lookup->answer);
	size_t start = lookup->is_stream ? NS_INT16SZ : 0, length = lookup->answer.length;

	if (lookup->is_stream && (length < start || length < start + ns_get16(answer)))
		return;
	send_answer(lookup->asker, answer + start, lookup->is_stream ? ns_get16(answer) : length);
	end(lookup);
}

static void ask_server(void *owner, uint32_t events)
{
	struct lookup *lookup = owner;
	uint8_t framed[NS_INT16SZ + DNS_MAX_REBUILT_BYTES];
	size_t length = dns_query_rebuild(&lookup->query, framed + NS_INT16SZ);
	size_t skipped = lookup->is_stream ? 0 : NS_INT16SZ;

	(void)events;
	ns_put16((unsigned int)length, framed);
	length += NS_INT16SZ - skipped;

	ssize_t sent = send(lookup->fd, framed + skipped, length, MSG_NOSIGNAL);

	if (sent == (ssize_t)length)
		watch_set(lookup->fd, EPOLLIN, hear_server, lookup);
	else if (sent >= 0 || errno != EAGAIN)
		fail(lookup);
}

static struct lookup *make_room(void)
{
	struct lookup *oldest = lookups.each;

	for (size_t i = 1; i < LOOKUPS_MAX; i++)
		if (lookups.each[i].serial < oldest->serial)
			oldest = &lookups.each[i];
	if (oldest->serial)
		fail(oldest);
	return oldest;
}

static void begin(const struct alcove_lookup *asked, const struct dns_query *query)
{
	struct lookup *lookup = make_room();
	int type = asked->is_stream ? SOCK_STREAM : SOCK_DGRAM;

	*lookup = (struct lookup){++lookups.last_serial, asked->asker, asked->is_stream,
				  socket(AF_INET, type | SOCK_NONBLOCK, 0), .query = *query};
	if (lookup->fd < 0 ||
	    (connect(lookup->fd, (struct sockaddr *)&lookups.server, sizeof(lookups.server)) &&
	     errno != EINPROGRESS))
		fail(lookup);
	else
		watch_set(lookup->fd, EPOLLOUT, ask_server, lookup);
}

static void hear_zone(void *unused, uint32_t events)
{
	struct alcove_lookup asked;
	struct dns_query query;
	ssize_t length = recv(lookups.link, &asked, sizeof(asked), MSG_DONTWAIT);

	(void)unused, (void)events;
	if (!length || (length < 0 && errno != EAGAIN))
		watch_close(&lookups.link);
	if (!message_take(&asked, sizeof(asked), RESOLVER_LOOKUP_FIRST_BYTES, &asked, length) ||
	    asked.length > sizeof(asked.query) ||
	    !dns_query_parse(asked.query, asked.length, &query))
		return;
	if (!query.type || !query.name[0])
		refuse(asked.asker, &query, query.type ? DNS_NO_SUCH_NAME : DNS_NOT_IMPLEMENTED);
	else
		begin(&asked, &query);
}

void lookups_open(int link, struct sockaddr_in server)
{
	lookups.link = link;
	lookups.server = server;
	watch_set(link, EPOLLIN, hear_zone, NULL);
}

bool lookups_go_on(void)
{
	return lookups.link >= 0;
}
