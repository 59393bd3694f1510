#include "protocol/gateway.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd_passing.h"
#include "base/scope.h"
#include "base/spawn.h"

static bool overlaps(const struct rule *one, const struct rule *other)
{
	return one->port == other->port &&
	       (!strcmp(one->name, other->name)
			? one->kind == other->kind
			: rule_names(one, other->name) || rule_names(other, one->name));
}

int grant_add_host(struct grant *grant, const char *text, const struct gateway_rules *first_rules,
		   struct error *error)
{
	struct rule host;

	if (rule_parse(text, &host, error) || !host.name[0] || host.is_udp || host.method[0])
		return error_set(error, EINVAL, "'%.300s' is not HOST[:PORT] or *.DOMAIN[:PORT]",
				 text);
	if (grant->host_count == GRANT_MAX_HOSTS)
		return error_set(error, EINVAL, "a secret can have %d hosts at most",
				 GRANT_MAX_HOSTS);
	host.port = host.port ?: HTTPS_PORT;
	grant->is_scoped[grant->host_count] = false;
	for (uint32_t i = 0; first_rules && i < first_rules->count; i++)
		if (first_rules->each[i].method[0] && overlaps(&first_rules->each[i], &host))
			grant->is_scoped[grant->host_count] = true;
	grant->hosts[grant->host_count++] = host;
	return 0;
}

int grant_check_value(const char *value, size_t length, struct error *error)
{
	if (length < GRANT_MIN_VALUE_LENGTH || length >= GRANT_VALUE_BYTES)
		return error_set(error, EINVAL, "a secret must have %d to %d characters, not %zu",
				 GRANT_MIN_VALUE_LENGTH, GRANT_VALUE_BYTES - 1, length);
	for (size_t i = 0; i < length; i++)
		if (value[i] < ' ' || value[i] > '~' ||
		    (value[i] == ' ' && (i == 0 || i == length - 1)))
			return error_set(error, EINVAL,
					 "a secret goes into a header, so it must be one line of "
					 "ASCII with no space at either end; see character %zu",
					 i + 1);
	return 0;
}

int grant_check_header(const char *name, struct error *error)
{
	static const char *const reserved[] = {"accept-encoding",
					       "connection",
					       "content-length",
					       "expect",
					       "host",
					       "keep-alive",
					       "te",
					       "trailer",
					       "transfer-encoding",
					       "upgrade",
					       NULL};
	size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				     "0123456789-_");

	if (!length || name[length] || length >= GRANT_HEADER_BYTES)
		return error_set(error, EINVAL, "'%.100s' is not the name of a header", name);
	for (const char *const *each = reserved; *each; each++)
		if (!strcasecmp(name, *each))
			return error_set(
				error, EINVAL,
				"the header %s steers HTTP itself, and cannot hold a secret", name);
	return 0;
}

int gateway_send_authority(int connection, const struct gateway_authority *authority,
			   struct error *error)
{
	struct gateway_request request = {GATEWAY_PROTOCOL_VERSION, GATEWAY_REPLACE_AUTHORITY, 0};
	scoped_fd int file = spawn_memory_file(authority, sizeof(*authority), error);

	if (file < 0)
		return -1;
	if (fd_passing_send(connection, &request, sizeof(request), &file, 1) < 0)
		return error_from_errno(error, "cannot reach the zone's gateway");
	return 0;
}

int gateway_await(int connection, enum gateway_verb verb, uint64_t count, struct error *error)
{
	struct gateway_request request = {GATEWAY_PROTOCOL_VERSION, verb, count};

	if (send(connection, &request, sizeof(request), MSG_NOSIGNAL) < 0)
		return error_from_errno(error, "cannot reach the zone's gateway");
	return 0;
}
