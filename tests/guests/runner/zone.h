/* Zones made straight through the driver, for the programs that test the hypervisor. */
#ifndef GUESTS_RUNNER_ZONE_H
#define GUESTS_RUNNER_ZONE_H

#include <alcove/driver.h>

/* Ends the program, with errno's text, unless the condition holds. */
void require(int condition, const char *what);

int open_host(void);

/* Returns the descriptor of a zone with the test guests' machine, or -1. */
int create_zone(int host, uint32_t vcpus);

#endif
