#include "gateway/broker/naming.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "gateway/broker/bindings.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"
#include "gateway/interceptor/interceptor.h"

void naming_record_once(struct stream *stream)
{
	if (!stream->is_recorded)
		broker_report_allowed(&stream->destination, NULL);
	stream->is_recorded = true;
}

void naming_deny(struct stream *stream, const struct destination *claimed,
		 enum denial_reason reason)
{
	budget_deny(claimed, reason);
	stream->is_recorded = true;
}

void naming_set_destination(struct stream *stream, const struct destination *destination,
			    enum verdict verdict)
{
	stream->is_recorded &= !strcmp(destination->name, stream->destination.name);
	stream->destination = *destination;
	stream->verdict = verdict;
	stream->had_tls_to_open = policy_opens_tls(&broker.settings, destination, verdict);
}

static enum verdict judge_name(const struct stream *stream, const char *name,
			       struct destination *claimed)
{
	if (strcmp(name, stream->destination.name) != 0)
		return bindings_judge(stream->tuple, PROTOCOL_TCP, name, claimed);
	*claimed = stream->destination;
	return stream->verdict;
}

static bool accepts_name(void *owner, const char *name)
{
	struct stream *stream = owner;
	struct destination claimed;
	enum verdict verdict = judge_name(stream, name, &claimed);

	if (verdict >= VERDICT_BY_NAME) {
		naming_set_destination(stream, &claimed, MIN(verdict, VERDICT_BY_NAME));
		naming_record_once(stream);
		return true;
	}
	/* A rule for the name helps only if the zone was given this address for it. */
	enum denial_reason reason = claimed.name[0] ? DENIAL_NO_RULE : DENIAL_WRONG_NAME;

	(void)snprintf(claimed.name, sizeof(claimed.name), "%s", name);
	naming_deny(stream, *name ? &claimed : &stream->destination,
		    *name ? reason : DENIAL_NO_NAME);
	return false;
}

static bool opens_name(void *owner, const char *name)
{
	struct stream *stream = owner;
	struct destination claimed;
	/* Without a name, it is opened as the host that allowed it, which the server must prove. */
	bool is_implied = !*name && stream->verdict != VERDICT_BY_ADDRESS;
	enum verdict verdict =
		judge_name(stream, is_implied ? stream->destination.name : name, &claimed);

	if (!policy_opens_tls(&broker.settings, &claimed, verdict))
		return false;
	naming_set_destination(stream, &claimed, VERDICT_BY_REQUEST);
	naming_record_once(stream);
	return true;
}

void stream_expect_greeting(struct stream *stream)
{
	struct greeting *greeting = &stream->greeting;

	*greeting = (struct greeting){.port = stream->tuple.remote_port,
				      .may_be_opened = bindings_any_opens_tls(stream->tuple),
				      .accepts_name = accepts_name,
				      .opens_name = opens_name,
				      .owner = stream};
	if (stream->verdict == VERDICT_BY_REQUEST)
		greeting->expects = GREETING_ONLY_WEB;
	else if (stream->verdict == VERDICT_BY_ADDRESS && greeting->may_be_opened)
		greeting->expects = GREETING_ANYTHING;
	else if (stream->verdict == VERDICT_BY_ADDRESS)
		greeting->phase = GREETING_OPEN;
}

/*
 * One that its address let out was never held to a name, so a name cannot keep it open. One whose
 * host has been given a secret must be made anew, to be opened.
 */
bool naming_is_still_allowed(const struct stream *stream)
{
	enum verdict verdict = broker_decide(&stream->destination);

	if (verdict < stream->verdict)
		return false;
	if (stream->interception)
		return interceptor.is_still_allowed(stream->interception);
	return stream->had_tls_to_open ||
	       !policy_opens_tls(&broker.settings, &stream->destination, verdict);
}
