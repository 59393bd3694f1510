#include "gateway/broker/upstream.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>

#include "base/byte_queue.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"
#include "gateway/broker/name_servers.h"

/* Debian 12's c-ares has no cache. */
#ifndef ARES_OPT_QUERY_CACHE
#define ARES_OPT_QUERY_CACHE 0
#endif

#define TIMEOUT_MS 2000
#define TRIES 2
#define SETTINGS_PATH "/etc/resolv.conf"
#define MAX_SETTINGS_BYTES (1 << 20)
/* More than there are types, and at most 16 MiB. */
#define MAX_KEPT_QUESTIONS 256

struct waiter {
	SLIST_ENTRY(waiter) link;
	upstream_callback *done;
	void *owner;
};

struct question {
	TAILQ_ENTRY(question) link;
	char name[HOST_NAME_BYTES];
	uint16_t type;
	SLIST_HEAD(, waiter) waiters;
	uint64_t answered_ms;
	struct byte_queue message;
};

static TAILQ_HEAD(questions, question) asked = TAILQ_HEAD_INITIALIZER(asked),
				       answered = TAILQ_HEAD_INITIALIZER(answered);
static size_t answered_count;
static ares_channel channel;

static void serve_socket(void *owner, uint32_t events)
{
	int fd = (int)(intptr_t)owner;

	ares_process_fd(channel, events & ~EPOLLOUT ? fd : ARES_SOCKET_BAD,
			events & EPOLLOUT ? fd : ARES_SOCKET_BAD);
}

static void watch_socket(void *unused, int fd, int wants_read, int wants_write)
{
	(void)unused;
	if (wants_read || wants_write)
		watch_set(fd, (wants_read ? EPOLLIN : 0) | (wants_write ? EPOLLOUT : 0),
			  serve_socket, (void *)(intptr_t)fd);
	else
		watch_clear(fd);
}

/*
 * With no search domains, not even the host's own, since a name that they complete is not the one
 * that was allowed. With no cache, which would keep an address for up to an hour.
 */
int upstream_open(struct error *error)
{
	struct ares_options options = {.flags = ARES_FLAG_NOSEARCH,
				       .sock_state_cb = watch_socket,
				       .timeout = TIMEOUT_MS,
				       .tries = TRIES,
				       .lookups = "fb"};
	int status = ares_init_options(
		&channel, &options,
		ARES_OPT_FLAGS | ARES_OPT_QUERY_CACHE | ARES_OPT_SOCK_STATE_CB |
			ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS | ARES_OPT_DOMAINS);

	if (status != ARES_SUCCESS)
		return error_set(error, EIO, "cannot read the resolver's settings: %s",
				 ares_strerror(status));
	return 0;
}

static void forget_answers(size_t kept_count)
{
	uint64_t now_ms = clock_monotonic_ms();

	for (struct question *oldest = TAILQ_FIRST(&answered), *next; oldest; oldest = next) {
		if (answered_count <= kept_count &&
		    now_ms - oldest->answered_ms < DNS_TTL_SECONDS * 1000ULL)
			break;
		next = TAILQ_NEXT(oldest, link);
		TAILQ_REMOVE(&answered, oldest, link);
		answered_count--;
		byte_queue_clear(&oldest->message);
		free(oldest);
	}
}

/* c-ares changes servers only while it is idle. Those that it was asking are likely gone. */
static bool use_servers(const struct name_servers *servers)
{
	struct ares_addr_node nodes[NAME_SERVERS_MAX] = {0};

	for (size_t i = 0; i < servers->count; i++) {
		const struct in6_addr *address = &servers->each[i];

		nodes[i].next = i + 1 < servers->count ? &nodes[i + 1] : NULL;
		nodes[i].family = IN6_IS_ADDR_V4MAPPED(address) ? AF_INET : AF_INET6;
		if (nodes[i].family == AF_INET)
			nodes[i].addr.addr4.s_addr = address->s6_addr32[3];
		else
			memcpy(&nodes[i].addr.addr6, address, sizeof(*address));
	}
	ares_cancel(channel);
	forget_answers(0);
	return ares_set_servers(channel, nodes) == ARES_SUCCESS;
}

static void follow_settings(void)
{
	static struct name_servers used;
	struct error ignored;
	size_t length;
	scoped_fd int fd = open(SETTINGS_PATH, O_RDONLY);
	scoped_memory char *text =
		fd < 0 ? NULL : file_read_fd(fd, MAX_SETTINGS_BYTES, &length, &ignored);
	struct name_servers servers = text ? name_servers_parse(text) : used;

	if (memcmp(&servers, &used, sizeof(used)) != 0 && use_servers(&servers))
		used = servers;
}

void upstream_find_addresses(const char *name, ares_addrinfo_callback done, void *owner)
{
	follow_settings();
	ares_getaddrinfo(channel, name, NULL, &(struct ares_addrinfo_hints){.ai_family = AF_UNSPEC},
			 done, owner);
}

static void tell(const struct question *question, upstream_callback *done, void *owner)
{
	const struct byte_queue *message = &question->message;

	done(owner, message->length ? (const uint8_t *)byte_queue_front(message) : NULL,
	     message->length);
}

static void hear_answer(void *owner, int status, int timeouts, unsigned char *message, int length)
{
	struct question *question = owner;

	(void)status;
	(void)timeouts;
	if (message)
		byte_queue_append(&question->message, message, (size_t)length);
	question->answered_ms = clock_monotonic_ms();
	TAILQ_REMOVE(&asked, question, link);
	while (!SLIST_EMPTY(&question->waiters)) {
		scoped_memory struct waiter *waiter = SLIST_FIRST(&question->waiters);

		SLIST_REMOVE_HEAD(&question->waiters, link);
		tell(question, waiter->done, waiter->owner);
	}
	forget_answers(MAX_KEPT_QUESTIONS - 1);
	TAILQ_INSERT_TAIL(&answered, question, link);
	answered_count++;
}

static struct question *find(struct questions *questions, const char *name, uint16_t type)
{
	struct question *question;

	TAILQ_FOREACH(question, questions, link)
		if (question->type == type && !strcmp(question->name, name))
			break;
	return question;
}

static void add_waiter(struct question *question, upstream_callback *done, void *owner)
{
	struct waiter *waiter = memory_zeroed(sizeof(*waiter));

	waiter->done = done;
	waiter->owner = owner;
	SLIST_INSERT_HEAD(&question->waiters, waiter, link);
}

void upstream_find_records(const char *name, uint16_t type, upstream_callback *done, void *owner)
{
	struct question *question;

	follow_settings();
	forget_answers(MAX_KEPT_QUESTIONS);
	if ((question = find(&answered, name, type))) {
		tell(question, done, owner);
	} else if ((question = find(&asked, name, type))) {
		add_waiter(question, done, owner);
	} else {
		question = memory_zeroed(sizeof(*question));
		(void)snprintf(question->name, sizeof(question->name), "%s", name);
		question->type = type;
		add_waiter(question, done, owner);
		TAILQ_INSERT_TAIL(&asked, question, link);
		ares_query(channel, name, ns_c_in, type, hear_answer, question);
	}
}

int upstream_tick(void)
{
	struct timeval left;

	if (!ares_timeout(channel, NULL, &left))
		return INT_MAX;
	ares_process_fd(channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
	return ares_timeout(channel, NULL, &left)
		       ? (int)(left.tv_sec * 1000 + left.tv_usec / 1000 + 1)
		       : INT_MAX;
}
