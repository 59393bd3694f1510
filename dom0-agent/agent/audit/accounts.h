/*
 * For each zone: the spools of its helpers, and how many more records it may cause. One lock guards
 * them all. A zone's may be held, and the log's is taken under it.
 */
#ifndef ALCOVE_AGENT_AUDIT_ACCOUNTS_H
#define ALCOVE_AGENT_AUDIT_ACCOUNTS_H

#include "agent/audit/log.h"

enum audit_helper {
	AUDIT_VMM,
	AUDIT_GATEWAY,
	AUDIT_HELPERS,
};

/* Returns a descriptor that is readable when accounts_tend() has work. */
int accounts_start(struct audit_log *log, uint64_t records_per_hour, struct error *error);

/* Takes the news from the spools, and once a minute the rest. Returns whether to call it again. */
bool accounts_tend(void);

/* Returns the spool, which is heeded from now on. Without may_create, a missing one is ENOENT. */
int accounts_open_spool(const struct subject *zone, enum audit_helper helper, bool may_create,
			struct error *error);

/* One more exit status is recorded, whatever the allowance says. */
void accounts_expect_ending(const struct subject *zone);

/* Takes all that is waiting, for one zone or with NULL for every zone. */
void accounts_catch_up(const struct subject *zone);

/* The same, and removes the spools. */
void accounts_end_run(const struct subject *zone);

void accounts_close(const struct subject *zone);

/* Appends it if the allowance lasts. zone may be NULL. Each has one such type, a literal. */
void accounts_record(const struct subject *zone, const char *type, const cJSON *details);

#endif
