/* Who may read the metrics, which name zones and secrets. */
#ifndef ALCOVE_AGENT_METRICS_ACCESS_H
#define ALCOVE_AGENT_METRICS_ACCESS_H

#include <stdbool.h>

/* Whether a TCP connection comes from this host, and from a user whom the API admits. */
bool metrics_access_admits_peer(int connection);

/* Whether the value of an Authorization header has the token that the settings name. */
bool metrics_access_admits_token(const char *authorization);

#endif
