/*
 * A zone's standing is what holds it in: an object with the agent's answers to "inspect", under
 * "zone", and to "network", under "network". A rollback brings an earlier one back, and so must not
 * undo what the operator, or the policy, has done since.
 */
#ifndef ALCOVE_CLI_MCP_STANDING_H
#define ALCOVE_CLI_MCP_STANDING_H

#include "base/json.h"

/* Fails with EPERM, and the reason, if the zone may not go back. */
int standing_check_return(const cJSON *then, const cJSON *now, struct error *error);

/* The params of an "allow", but for the zone, for each rule that was added since. */
cJSON *standing_list_grants(const cJSON *then, const cJSON *now);

#endif
