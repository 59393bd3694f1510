#include "vmm/session/lookups.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/scope.h"
#include "base/watch.h"
#include "protocol/resolver.h"
#include "vmm/session/orders.h"

static void disconnect(struct session *session)
{
	if (session->has_resolver)
		watch_close(&session->resolver);
	session->has_resolver = false;
}

static void hear(void *owner, uint32_t events)
{
	static char answer[RESOLVER_MAX_ANSWER_BYTES];
	struct session *session = owner;
	ssize_t length = recv(session->resolver, answer, sizeof(answer), MSG_DONTWAIT);
	struct error ignored;

	(void)events;
	if (length > 0)
		(void)orders_send(session, ALCOVE_ORDER_ANSWER, 0, answer, (size_t)length,
				  &ignored);
	else if (!length || errno != EAGAIN)
		disconnect(session);
}

int lookups_connect(struct session *session, int *link, struct error *error)
{
	if (*link < 0)
		return error_set(error, EINVAL, "the resolver's link is missing");
	disconnect(session);
	session->resolver = take_fd(link);
	session->has_resolver = true;
	watch_set(session->resolver, EPOLLIN, hear, session);
	return 0;
}

void lookups_pass_on(const struct session *session, const struct alcove_lookup *lookup)
{
	if (session->has_resolver)
		(void)send(session->resolver, lookup, sizeof(*lookup), MSG_DONTWAIT | MSG_NOSIGNAL);
}
