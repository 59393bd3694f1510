#include "gateway/broker/record.h"

#include <stdio.h>

#include "gateway/broker/broker.h"

void record_name_host(const struct destination *destination, char host[HOST_NAME_BYTES])
{
	(void)snprintf(host, HOST_NAME_BYTES, "%s",
		       destination->name[0] ? destination->name
					    : address_format(&destination->address).text);
}

static void add(enum spool_kind kind, const struct destination *destination, uint8_t reason,
		const char *request, const char *secret)
{
	struct spool_event event = {
		.protocol = destination->protocol, .reason = reason, .port = destination->port};

	record_name_host(destination, event.host);
	(void)snprintf(event.secret, sizeof(event.secret), "%s", secret ?: "");
	(void)snprintf(event.text, sizeof(event.text), "%s", request ?: "");
	spool_add(&broker.spool, kind, &event);
}

void record_allowed(const struct destination *destination, const char *request)
{
	add(SPOOL_ALLOWED, destination, 0, request, NULL);
}

void record_denied(const struct destination *destination, enum denial_reason reason,
		   const char *request, const char *secret)
{
	add(SPOOL_DENIED, destination, reason, request, secret);
}

void record_secret(const struct destination *destination, const char *request, const char *secret)
{
	add(SPOOL_SECRET, destination, 0, request, secret);
}
