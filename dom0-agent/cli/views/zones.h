/* Zones as Docker lists containers, for --format and --filter. Each takes what "list" gives. */
#ifndef ALCOVE_CLI_VIEWS_ZONES_H
#define ALCOVE_CLI_VIEWS_ZONES_H

#include "cli/format/filter.h"
#include "cli/format/layout.h"

extern const struct listing zone_listing;
extern const struct filter_key zone_filter_keys[];

/* The agent's answer to those params, with only the zones that match. */
cJSON *zones_select(const cJSON *params, const struct filter *filter, struct error *error);

/* "created", "running", "paused", "restarting" or "exited". A suspended zone is paused. */
const char *zone_docker_state(const cJSON *zone);

/* Whether it is running, paused or suspended, and so has its ports. */
bool zone_has_workload(const cJSON *zone);

/* The names of its private networks, or else "gateway" or "none". These two need the details. */
cJSON *zone_networks(const cJSON *zone);

/* All that it exposes or publishes, as keys such as "80/tcp". */
cJSON *zone_exposed_ports(const cJSON *zone);

/* Of an item of "ports": "80/tcp", and "127.0.0.1:8080". Each is to be freed. */
char *zone_port_inside(const cJSON *port);
char *zone_port_outside(const cJSON *port);

/* "127.0.0.1:8080->80/tcp, 443/tcp". To be freed. */
char *zone_ports_text(const cJSON *zone);

#endif
