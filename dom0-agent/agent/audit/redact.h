/* What the audit log shows of a request's params. */
#ifndef ALCOVE_AGENT_AUDIT_REDACT_H
#define ALCOVE_AGENT_AUDIT_REDACT_H

#include <openssl/evp.h>

#include "base/json.h"

/*
 * Returns a copy without the values of secrets and variables, and with credentials masked. For each
 * command, label or annotation in which something was masked, digests gains a member.
 */
cJSON *redact_params(const cJSON *params, EVP_PKEY *log_key, cJSON *digests);

/* Of an array of strings. Only the log's key can make it, so a copy of the log gives nothing away.
 */
cJSON *redact_digest(const cJSON *words, EVP_PKEY *log_key);

#endif
