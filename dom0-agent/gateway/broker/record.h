/* What the broker reports to the audit log. The request is "METHOD /path", or NULL. */
#ifndef ALCOVE_GATEWAY_BROKER_RECORD_H
#define ALCOVE_GATEWAY_BROKER_RECORD_H

#include "gateway/broker/policy.h"

void record_allowed(const struct destination *destination, const char *request);

/* The secret is a name, or NULL. */
void record_denied(const struct destination *destination, enum denial_reason reason,
		   const char *request, const char *secret);
void record_secret(const struct destination *destination, const char *request, const char *secret);

/* The destination's name, or else its address. */
void record_name_host(const struct destination *destination, char host[HOST_NAME_BYTES]);

#endif
