/* "--isolation dedicated": cores, and a part of the cache, that no other zone runs in. */
#ifndef ALCOVE_AGENT_ISOLATION_DEDICATED_H
#define ALCOVE_AGENT_ISOLATION_DEDICATED_H

#include "base/json.h"

bool dedicated_is_wanted(const cJSON *config);

/* For the cgroup of that zone, before anything runs in it. After a failure too, withdraw it. */
int dedicated_grant(const char *id, uint32_t vcpus, struct error *error);

/* Does nothing for a zone that has none. */
void dedicated_withdraw(const char *id);

#endif
