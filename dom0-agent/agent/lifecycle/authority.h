/*
 * Changes to what zones may do: their rules, the secrets that they hold, and the keys behind their
 * identities. Each change is stored first, and then put into force in every zone that it concerns.
 */
#ifndef ALCOVE_AGENT_LIFECYCLE_AUTHORITY_H
#define ALCOVE_AGENT_LIFECYCLE_AUTHORITY_H

#include "agent/zone/zone.h"

/* These three need the zone's lock. With duration_ms 0, the rule lasts. */
int authority_allow(struct zone *zone, const char *rule_text, int64_t duration_ms,
		    struct error *error);
/* Refuses the connections that wait for such a rule, and later ones without asking. */
int authority_deny(struct zone *zone, const char *rule_text, int64_t duration_ms,
		   struct error *error);
/* Takes back either. */
int authority_revoke(struct zone *zone, const char *rule_text, struct error *error);

/*
 * It keeps each binding that is not given. With hosts, only its image and its header stay.
 */
struct secret_change {
	const char *name, *value, *header, *image;
	bool is_for_aws; /* which a key of AWS's own needs no telling */
	LIST_OF(const char *) hosts, namespaces;
};

int authority_set_secret(const struct secret_change *change, struct error *error);
int authority_remove_secret(const char *name, struct error *error);

/* Returns the id of the key that signs from now on, to be freed, or NULL. */
char *authority_rotate_keys(bool is_revoking, struct error *error);

#endif
