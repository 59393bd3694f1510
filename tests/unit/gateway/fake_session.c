#include "fake_session.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/broker/budget.h"
#include "gateway/interceptor/tokens.h"

struct broker broker;

void budget_deny_request(const struct destination *destination, enum denial_reason reason,
			 const char *request, const char *secret)
{
	(void)destination, (void)request, (void)secret;
	broker.ledger->denied++;
	broker.ledger->denials[0].reason = reason;
}

struct grant_uses *budget_uses_of(const struct grant *grant)
{
	struct grant_uses *uses = &broker.ledger->grants[grant - broker.settings.grants.each];

	memcpy(uses->name, grant->name, sizeof(uses->name));
	return uses;
}

void broker_report_allowed(const struct destination *destination, const char *request)
{
	(void)destination, (void)request;
}

void broker_report_secret(const struct destination *destination, const char *request,
			  const char *secret)
{
	(void)destination, (void)request, (void)secret;
}

void fake_broker_reset(void)
{
	static struct ledger ledger;

	broker.ledger = memset(&ledger, 0, sizeof(ledger));
	broker.settings.grants.count = 0;
	broker.settings.allows_own_keys = false;
	broker.settings.ca.certificate[0] = '-';
	tokens_forget_all();
}

struct grant *fake_broker_grant(const char *name, enum grant_use use, const char *header,
				const char *value)
{
	struct grant *grant = &broker.settings.grants.each[broker.settings.grants.count++];
	struct error error;

	*grant = (struct grant){.use = use};
	(void)snprintf(grant->name, sizeof(grant->name), "%s", name);
	(void)snprintf(grant->placeholder, sizeof(grant->placeholder), "placeholder-of-%s", name);
	(void)snprintf(grant->header, sizeof(grant->header), "%s", header);
	(void)snprintf(grant->value, sizeof(grant->value), "%s", value);
	if (grant_add_host(grant, "a.test", NULL, &error) ||
	    grant_add_host(grant, "b.test", NULL, &error))
		abort();
	return grant;
}

void fake_session_open(struct fake_session *fake, const struct http_version *version,
		       const char *host)
{
	*fake = (struct fake_session){.session.destination = &fake->destination,
				      .destination = {.protocol = PROTOCOL_TCP, .port = HTTPS_PORT},
				      .version = version};
	(void)snprintf(fake->destination.name, sizeof(fake->destination.name), "%s", host);
	fake->http = version->begin(&fake->session);
}

static bool deliver(struct lane *lane, struct byte_queue *arrived)
{
	if (!lane->out.length)
		return false;
	byte_queue_append(arrived, byte_queue_front(&lane->out), lane->out.length);
	byte_queue_clear(&lane->out);
	return true;
}

void fake_session_feed(struct fake_session *fake, struct lane *lane, const void *bytes,
		       size_t length)
{
	byte_queue_append(&lane->in, bytes, length);
	for (bool has_moved = true; has_moved && !fake->session.zone.is_closing;) {
		fake->version->step(fake->http);
		has_moved = deliver(&fake->session.remote, &fake->at_server);
		has_moved |= deliver(&fake->session.zone, &fake->at_zone);
	}
}

void fake_session_close(struct fake_session *fake)
{
	fake->version->end(fake->http);
	byte_queue_clear(&fake->session.zone.in);
	byte_queue_clear(&fake->session.remote.in);
	byte_queue_clear(&fake->at_server);
	byte_queue_clear(&fake->at_zone);
	fake->version = NULL;
}
