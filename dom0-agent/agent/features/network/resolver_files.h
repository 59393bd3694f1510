/*
 * Keeps copies of dom0's hosts and resolv.conf in the one folder that gateways can read. A file
 * that was mounted into their jails would be lost as soon as somebody replaced it by rename.
 */
#ifndef ALCOVE_AGENT_FEATURES_NETWORK_RESOLVER_FILES_H
#define ALCOVE_AGENT_FEATURES_NETWORK_RESOLVER_FILES_H

#include "base/error.h"

/* From then on the copies follow within a second. */
int resolver_files_start(struct error *error);

/* Makes them follow now, if they have been started. */
void resolver_files_refresh(void);

#endif
