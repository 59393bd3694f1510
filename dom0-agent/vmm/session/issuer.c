#include "vmm/session/issuer.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"
#include "vmm/session/orders.h"
#include "vmm/session/rest.h"

#define scoped_answer __attribute__((cleanup(spec_free)))

/* Returns false, with errno 0 if the agent has hung up. */
static bool receive(int link, int flags, struct spec *answer)
{
	errno = 0;
	ssize_t length = recv(link, NULL, 0, flags | MSG_PEEK | MSG_TRUNC);

	if (length <= 0)
		return false;
	*answer = (struct spec){.bytes = memory_resize(NULL, (size_t)length),
				.length = (size_t)length};
	return recv(link, answer->bytes, answer->length, flags) == length;
}

static void pass_on(struct session *session, const struct spec *answer)
{
	struct error ignored;

	if (!session->question.length)
		return;
	byte_queue_clear(&session->question);
	(void)orders_send(session, ALCOVE_ORDER_IDENTITY, 0, answer->bytes, answer->length,
			  &ignored);
}

static void lose_agent(struct session *session)
{
	scoped_answer struct spec answer = {0};

	watch_close(&session->issuer);
	spec_add(&answer, ALCOVE_SPEC_OUTAGE, "the host's agent is not running");
	pass_on(session, &answer);
}

static void hear(void *owner, uint32_t events)
{
	struct session *session = owner;
	scoped_answer struct spec answer = {0};

	(void)events;
	if (receive(session->issuer, MSG_DONTWAIT, &answer))
		pass_on(session, &answer);
	else if (errno != EAGAIN)
		lose_agent(session);
}

static void forward(struct session *session)
{
	if (send(session->issuer, byte_queue_front(&session->question), session->question.length,
		 MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		lose_agent(session);
}

int issuer_open(struct session *session, int link, struct spec *first, struct error *error)
{
	if (!receive(link, 0, first))
		return error_set(error, ECONNRESET,
				 "the agent stopped before it issued an identity");

	const char *failure =
		spec_find(first, ALCOVE_SPEC_OUTAGE) ?: spec_find(first, ALCOVE_SPEC_REFUSAL);

	if (failure)
		return error_set(error, EIO, "it got no identity: %s", failure);
	session->has_identity = true;
	session->issuer = link;
	watch_set(link, EPOLLIN, hear, session);
	return 0;
}

void issuer_resume(struct session *session)
{
	if (!session->has_identity)
		session->issuer = -1;
	session->has_identity = true;
	if (session->question.length)
		forward(session);
}

int issuer_connect(struct session *session, int *link, uint32_t flags, struct error *error)
{
	if (!session->has_identity || *link < 0)
		return error_set(error, ENOENT, "the zone was started without an identity");
	watch_close(&session->issuer);
	session->issuer = take_fd(link);
	watch_set(session->issuer, EPOLLIN, hear, session);
	if (session->question.length)
		forward(session);
	session->owes_renewal = (flags & VMM_WHEN_AWAKE) && rest_is_dozing(session);
	return session->owes_renewal ? 0
				     : orders_send(session, ALCOVE_ORDER_RENEW, 0, NULL, 0, error);
}

void issuer_tick(struct session *session)
{
	struct error ignored;

	if (session->owes_renewal && !rest_is_dozing(session))
		session->owes_renewal =
			orders_send(session, ALCOVE_ORDER_RENEW, 0, NULL, 0, &ignored);
}

bool issuer_ask(struct session *session, const struct alcove_question *question)
{
	if (!session->has_identity || session->question.length)
		return false;
	byte_queue_append(&session->question, question, sizeof(*question));
	forward(session);
	return true;
}
