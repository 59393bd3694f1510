/* Ports as Docker writes them: "80", "8000-8010", and either with "/tcp" or "/udp" after it. */
#ifndef ALCOVE_POLICY_PORT_RANGE_H
#define ALCOVE_POLICY_PORT_RANGE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct port_range {
	uint16_t first, last;
	bool is_udp;
};

int port_range_parse(const char *text, struct port_range *range, struct error *error);
bool port_range_overlaps(const struct port_range *one, const struct port_range *other);

static inline const char *port_protocol(bool is_udp)
{
	return is_udp ? "udp" : "tcp";
}

#endif
