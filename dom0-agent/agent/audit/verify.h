/* Finds what is wrong with the audit log, or with a copy of it. */
#ifndef ALCOVE_AGENT_AUDIT_VERIFY_H
#define ALCOVE_AGENT_AUDIT_VERIFY_H

#include "agent/audit/log.h"

/*
 * These fail only if they cannot read. They add "kind" and "problems" to the report, and for a log
 * "records", "first", "last" and "sealed".
 */
int verify_log(const struct audit_snapshot *snapshot, EVP_PKEY *key, cJSON *report,
	       struct error *error);

/*
 * A file must be a zone's report, or end in a seal, or else where the live log does. live is NULL
 * for another host's.
 */
int verify_file(int fd, const struct audit_snapshot *live, EVP_PKEY *key, cJSON *report,
		struct error *error);

#endif
