/*
 * What a zone with --ask puts to its operator. All that wait for one rule share a question, only so
 * many are open at once, and those that are not allowed use up an allowance, so that a zone cannot
 * bury one question under others. They are kept in the ledger, where the agent reads them.
 */
#ifndef ALCOVE_GATEWAY_ASKING_QUESTIONS_H
#define ALCOVE_GATEWAY_ASKING_QUESTIONS_H

#include "gateway/broker/policy.h"

#define QUESTIONS_BURST 32
#define QUESTIONS_REFILL_MS 2000
#define QUESTIONS_MAX_LOOKUPS 64

/* Those of an earlier gateway. */
void questions_forget_all(void);

/* NULL if no rule could name it, the operator has refused it, or the zone has asked too much. */
struct question *questions_join(const struct destination *destination);
void questions_leave(struct question *question, bool is_allowed);

/* A look-up that got no real answer becomes a denial, unless the zone then turns to that name. */
void questions_note_lookup(const struct destination *lookup);
void questions_note_use(const char *name);

/* Denies those that are due by then. Returns when the next is, or UINT64_MAX. */
uint64_t questions_deny_lookups(uint64_t now_ms);

#endif
