/* What the makers need to know of a host. It names no person, zone, address or serial number. */
#ifndef ALCOVE_CLI_HOST_REPORT_H
#define ALCOVE_CLI_HOST_REPORT_H

#include "cli/host_check.h"

/* Writes a new file in the current folder, and returns its name, to be freed; or NULL. */
char *host_report_write(const struct host_facts *facts, const cJSON *findings, struct error *error);

#endif
