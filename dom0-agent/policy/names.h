/* Linux's signals, capabilities and resource limits, by the names that Docker takes. */
#ifndef ALCOVE_POLICY_NAMES_H
#define ALCOVE_POLICY_NAMES_H

#include <stdint.h>

#include "base/error.h"

/* "TERM", "sigterm", "15" or "RTMIN+3". Returns the number. */
int names_signal(const char *name, struct error *error);

/* "nofile". Returns the RLIMIT_ value. */
int names_rlimit(const char *name, struct error *error);

/* "NET_ADMIN", "cap_net_admin" or "ALL". Returns its bits, or 0 for an unknown name. */
uint64_t names_capability(const char *name, struct error *error);

#endif
