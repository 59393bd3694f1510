/* Passes a zone's DNS queries to its relay (protocol/resolver.h), and the answers back, unread. */
#ifndef ALCOVE_VMM_LOOKUPS_H
#define ALCOVE_VMM_LOOKUPS_H

#include "vmm/session/session.h"

/* Takes over the link, in place of any earlier one. */
int lookups_connect(struct session *session, int *link, struct error *error);

/* It is dropped if there is no relay, or that is behind. */
void lookups_pass_on(const struct session *session, const struct alcove_lookup *lookup);

#endif
