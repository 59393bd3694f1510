/* The policy's "on_denials": pauses or kills a zone each time it has been denied so often. */
#ifndef ALCOVE_AGENT_TRIPWIRE_H
#define ALCOVE_AGENT_TRIPWIRE_H

#include "agent/zone.h"

extern const struct field tripwire_policy_fields[];

/* For each gateway that is started or adopted. Needs the zone's lock. A failure is logged. */
void tripwire_arm(struct zone *zone);

#endif
