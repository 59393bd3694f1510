#include "agent/api/metrics_server.h"

#include <err.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <pwd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>

#include "agent/api/metrics.h"
#include "agent/host/host.h"
#include "agent/host/threads.h"
#include "agent/model/egress.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/http_scanner.h"
#include "protocol/http_status.h"

#define PATH "/metrics"
/* Any user of dom0 can connect, so a client gets little and not for long. */
#define MAX_CLIENTS 8
#define PATIENCE_MS 5000
#define MAX_REQUEST_BYTES 8192
#define AUTHORIZATION "Authorization"
#define MAX_AUTHORIZATION_BYTES 1100
#define ACCEPT_RETRY_MS 100

#define ACCESS_GROUP "alcove"
#define ENTRY_BYTES MIB
#define SCHEME "Bearer "
#define MIN_TOKEN_LENGTH 16
#define NOBODY ((uid_t)UINT_MAX)

struct question {
	struct http_scanner scanner;
	bool is_for_metrics;
	char authorization[MAX_AUTHORIZATION_BYTES];
};

static int listener;
static atomic_uint client_count;

static void write_end(const union endpoint *end, uint16_t *port, uint32_t *address)
{
	/* Both families have the port in the same place. */
	*port = end->v4.sin_port;
	if (end->any.sa_family == AF_INET)
		*address = end->v4.sin_addr.s_addr;
	else
		memcpy(address, &end->v6.sin6_addr, sizeof(end->v6.sin6_addr));
}

/* The owner of the socket at the other end, if that is in this network namespace. */
static uid_t find_peer(int connection)
{
	scoped_fd int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	union endpoint own = {0}, peer = {0};
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
		     {.sdiag_protocol = IPPROTO_TCP,
		      .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
	struct inet_diag_sockid *id = &request.body.id;
	struct {
		struct nlmsghdr header;
		struct inet_diag_msg body;
	} answer;

	if (getsockname(connection, &own.any, &(socklen_t){sizeof(own)}) ||
	    getpeername(connection, &peer.any, &(socklen_t){sizeof(peer)}))
		return NOBODY;
	request.body.sdiag_family = (uint8_t)own.any.sa_family;
	write_end(&peer, &id->idiag_sport, id->idiag_src);
	write_end(&own, &id->idiag_dport, id->idiag_dst);
	if (send(kernel, &request, sizeof(request), 0) < 0 ||
	    recv(kernel, &answer, sizeof(answer), MSG_DONTWAIT) != sizeof(answer) ||
	    answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
		return NOBODY;
	/* The kernel offers a listener for want of a match, and says that root owns a closed one.
	 */
	if (answer.body.id.idiag_dport != id->idiag_dport || !answer.body.idiag_inode)
		return NOBODY;
	return answer.body.idiag_uid;
}

/* A zone's connections are its broker's, and an account might have the same number. */
static bool is_broker(uid_t uid)
{
	return uid - host_uid(HOST_UID_BROKER, 0) < ALCOVE_MAX_ZONES;
}

/* A TCP socket has no groups, so they are the account's. */
static bool is_in_access_group(uid_t uid)
{
	scoped_memory char *strings = memory_resize(NULL, ENTRY_BYTES);
	scoped_memory gid_t *groups = memory_resize(NULL, NGROUPS_MAX * sizeof(gid_t));
	struct group group_entry, *group = NULL;
	struct passwd user_entry, *user = NULL;
	int count = NGROUPS_MAX;

	getgrnam_r(ACCESS_GROUP, &group_entry, strings, ENTRY_BYTES, &group);
	getpwuid_r(uid, &user_entry, strings, ENTRY_BYTES, &user);
	if (!group || !user || getgrouplist(user->pw_name, user->pw_gid, groups, &count) < 0)
		return false;
	for (int i = 0; i < count; i++)
		if (groups[i] == group->gr_gid)
			return true;
	return false;
}

static bool admits_peer(int connection)
{
	uid_t uid = find_peer(connection);

	return uid == 0 || (uid != NOBODY && !is_broker(uid) && is_in_access_group(uid));
}

/* Read each time, so that a new one needs no restart. */
static char *read_token(const char *path, struct error *error)
{
	char *token = file_read_text(AT_FDCWD, path, KIB, error);

	if (!token)
		return NULL;
	token[strcspn(token, " \t\r\n")] = '\0';
	if (strlen(token) >= MIN_TOKEN_LENGTH)
		return token;
	error_set(error, EINVAL, "%s must hold at least %d characters", path, MIN_TOKEN_LENGTH);
	free(token);
	return NULL;
}

static bool admits_token(const char *authorization)
{
	static atomic_bool has_warned;
	const char *path = host.settings.metrics.token_file;
	struct error error;

	if (!*path || strncasecmp(authorization, SCHEME, strlen(SCHEME)) != 0)
		return false;

	scoped_memory char *token = read_token(path, &error);
	const char *given = authorization + strlen(SCHEME);

	if (!atomic_exchange(&has_warned, !token) && !token)
		warnx("the token for metrics: %s", error.message);
	return token && strlen(given) == strlen(token) &&
	       !CRYPTO_memcmp(given, token, strlen(token));
}

static bool await(int client, short events, uint64_t deadline_ms)
{
	uint64_t now_ms = clock_monotonic_ms();

	return now_ms < deadline_ms && poll(&(struct pollfd){.fd = client, .events = events}, 1,
					    (int)(deadline_ms - now_ms)) > 0;
}

static bool hear(struct question *question, const char *bytes, size_t length)
{
	struct http_scanner *scanner = &question->scanner;

	for (size_t done = 0, taken; done < length && !scanner->has_head; done += taken) {
		enum http_part part = http_scan(scanner, bytes + done, length - done, &taken);

		if (part == HTTP_PART_MALFORMED)
			return false;
		if (part == HTTP_PART_FIRST_LINE)
			question->is_for_metrics =
				!strcmp(scanner->value, PATH) ||
				!strncmp(scanner->value, PATH "?", strlen(PATH "?"));
		if (part == HTTP_PART_FIELD && !strcasecmp(scanner->name, AUTHORIZATION))
			(void)snprintf(question->authorization, sizeof(question->authorization),
				       "%s", scanner->value);
	}
	return true;
}

static bool has_method(const struct question *question, const char *method)
{
	return question->scanner.method && !strcmp(question->scanner.method, method);
}

static enum http_status read_request(int client, struct question *question)
{
	uint64_t deadline_ms = clock_monotonic_ms() + PATIENCE_MS;
	char bytes[MAX_REQUEST_BYTES];

	for (size_t room = sizeof(bytes); !question->scanner.has_head;) {
		if (!await(client, POLLIN, deadline_ms))
			return HTTP_STATUS_REQUEST_TIMEOUT;

		ssize_t count = recv(client, bytes, room, MSG_DONTWAIT);

		if (count <= 0 || !hear(question, bytes, (size_t)count))
			return HTTP_STATUS_BAD_REQUEST;
		room -= (size_t)count;
	}
	if (!question->is_for_metrics)
		return HTTP_STATUS_NOT_FOUND;
	if (!has_method(question, "GET") && !has_method(question, "HEAD"))
		return HTTP_STATUS_METHOD_NOT_ALLOWED;
	return admits_token(question->authorization) || admits_peer(client)
		       ? HTTP_STATUS_OK
		       : HTTP_STATUS_UNAUTHORIZED;
}

static void send_all(int client, const char *text)
{
	for (size_t left = strlen(text);
	     left && await(client, POLLOUT, clock_monotonic_ms() + PATIENCE_MS);) {
		ssize_t count = send(client, text, left, MSG_DONTWAIT | MSG_NOSIGNAL);

		if (count < 0)
			return;
		text += count;
		left -= (size_t)count;
	}
}

static void answer_client(int client)
{
	struct question question = {0};
	struct error error = {.message = "Alcove serves GET " PATH};
	enum http_status status = read_request(client, &question);
	scoped_memory char *body = status == HTTP_STATUS_OK ? metrics_render(&error) : NULL;

	if (!body && status == HTTP_STATUS_OK)
		status = HTTP_STATUS_INTERNAL_SERVER_ERROR;
	if (status == HTTP_STATUS_UNAUTHORIZED)
		error_set(
			&error, EACCES,
			"the metrics are for root, the group alcove, and whoever has the token of the setting metrics.token_file");
	if (!body)
		body = memory_printf("%s\n", error.message);

	scoped_memory char *answer =
		memory_printf("HTTP/1.1 %d %s\r\nAllow: GET, HEAD\r\nConnection: close\r\n"
			      "WWW-Authenticate: Bearer realm=\"alcove\"\r\n"
			      "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
			      "Content-Length: %zu\r\n\r\n%s",
			      status, http_status_reason(status), strlen(body),
			      has_method(&question, "HEAD") ? "" : body);

	http_scanner_clear(&question.scanner);
	send_all(client, answer);
}

static void *accept_client(void *unused)
{
	scoped_fd int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	struct error error;

	if (client < 0)
		poll(NULL, 0, ACCEPT_RETRY_MS);
	if (thread_start_when_readable(listener, accept_client, NULL, &error))
		warnx("no more metrics are served: %s", strerror(error.code));
	if (++client_count <= MAX_CLIENTS && client >= 0)
		answer_client(client);
	client_count--;
	return unused;
}

int metrics_server_start(struct error *error)
{
	union endpoint address;

	if (egress_parse_endpoint(host.settings.metrics.listen, &address, error))
		return -1;

	scoped_fd int fd =
		socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	if (fd < 0 || bind(fd, &address.any, sizeof(address)) || listen(fd, SOMAXCONN))
		return error_from_errno(error, "cannot listen");
	listener = take_fd(&fd);
	return thread_start_when_readable(listener, accept_client, NULL, error);
}
