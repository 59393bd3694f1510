/* A zone's published ports: "[IP:]HOSTPORT:PORT[/udp]". */
#ifndef ALCOVE_AGENT_PORTS_H
#define ALCOVE_AGENT_PORTS_H

#include "base/json.h"
#include "protocol/gateway.h"

#define scoped_ports __attribute__((cleanup(ports_close)))

/* Starts zeroed. */
struct ports {
	uint32_t count;
	int fds[GATEWAY_MAX_PUBLISHED];
	struct gateway_port each[GATEWAY_MAX_PUBLISHED];
};

/* "[IP:]PORT", on loopback unless it says otherwise. */
int ports_parse_endpoint(const char *text, union endpoint *endpoint, struct error *error);

int ports_check(const char *text, struct error *error);

/* Binds the config's, as root, so that a port in use fails the start. */
int ports_open(const cJSON *config, struct ports *ports, struct error *error);
void ports_close(struct ports *ports);

#endif
