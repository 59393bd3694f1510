#include "agent/metrics_access.h"

#include <err.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <openssl/crypto.h>
#include <pwd.h>
#include <stdatomic.h>
#include <string.h>

#include "agent/host.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

#define ACCESS_GROUP "alcove"
#define ENTRY_BYTES MIB
#define SCHEME "Bearer "
#define MIN_TOKEN_LENGTH 16
#define NOBODY ((uid_t)-1)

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
	return uid - (host.settings.first_uid + ALCOVE_MAX_ZONES) < ALCOVE_MAX_ZONES;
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

bool metrics_access_admits_peer(int connection)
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

bool metrics_access_admits_token(const char *authorization)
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
