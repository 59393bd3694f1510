/*
 * The audit log, as the rest of the agent sees it. No call here signs, syncs or fails its caller:
 * one thread does the slow work, in batches.
 */
#ifndef ALCOVE_AGENT_AUDIT_AUDIT_H
#define ALCOVE_AGENT_AUDIT_AUDIT_H

#include "agent/audit/accounts.h"

/* For those who read it. It is open even while the settings have recording turned off. */
extern struct audit_log host_audit_log;

int audit_start(struct error *error);
bool audit_is_enabled(void);

/*
 * Appends a record with the members of details, and takes those over. Either pointer may be NULL.
 * The zone's lock may be held or not. Strings may hold any bytes. Returns its number, or 0.
 */
uint64_t audit_record(const struct subject *zone, const char *type, cJSON *details);

/* Ties the record of a command to the process that it began, and so to that one's exit status. */
void audit_record_exec(const struct subject *zone, uint64_t command_seq, uint32_t process);

/*
 * As audit_record(), for an identity issued, and for a caller who was turned away. There can be any
 * number of those, so an excess is only counted.
 */
void audit_record_identity(const struct subject *zone, cJSON *details);
void audit_record_stranger(cJSON *details);

/* Records what is waiting in the spools of one zone, or with NULL of all. */
void audit_catch_up(const struct subject *zone);

/*
 * Returns the descriptor for a helper's spool_open(), to be closed, or -1 if the helper is to keep
 * no record. This and the rest need the zone's lock.
 */
int audit_open_spool(const struct subject *zone, enum audit_helper helper);

/* For each zone that a new agent loads: takes up the spools that its helpers have, or have left. */
void audit_adopt(const struct subject *zone);

/* Once a run's helpers are gone: records what is left in its spools, and removes them. */
void audit_end_run(const struct subject *zone);

/* For a zone that has been removed. */
void audit_forget(const struct subject *zone);

#endif
