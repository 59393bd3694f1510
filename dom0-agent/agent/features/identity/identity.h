/*
 * Issues each running zone its identity, over the link from its VMM (protocol/vmm.h). Which zone
 * asks is known from the link alone. The keys' lock is taken under a zone's, and none under it.
 */
#ifndef ALCOVE_AGENT_FEATURES_IDENTITY_IDENTITY_H
#define ALCOVE_AGENT_FEATURES_IDENTITY_IDENTITY_H

#include "agent/features/identity/keys.h"
#include "agent/zone/zone.h"

#define scoped_keyring __attribute__((cleanup(identity_unlock_keys)))

int identity_start(struct error *error);

/* Once zones are recovered. From then on, RSA keys are made in the background as they are wanted.
 */
void identity_begin_making_keys(void);

/* Returns text to be freed, or NULL if identities are off. Needs no lock. */
char *identity_spiffe_id(const struct zone *zone);

/*
 * Returns the keys, up to date and locked, for a scoped_keyring variable; or NULL if they are off
 * or cannot be read.
 */
struct keyring *identity_lock_keys(struct error *error);

/* The same, after making any RSA keys that are wanted, or that a rotation would take. It is slow.
 */
struct keyring *identity_await_keys(bool will_rotate, struct error *error);
void identity_unlock_keys(struct keyring **ring);

/* Makes a running zone renew its identity, over a new link. Needs its lock. A failure is logged. */
void identity_refresh(struct zone *zone);

#endif
