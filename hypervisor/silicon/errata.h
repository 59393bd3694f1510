/* Linux leaves some fixes to whatever hypervisor it runs under. */
#ifndef HYPERVISOR_SILICON_ERRATA_H
#define HYPERVISOR_SILICON_ERRATA_H

#include "base/base.h"

/* On each CPU, after its microcode. */
void errata_apply(void);

/* After that: whether AMD's BpSpecReduce is on, so that a zone cannot train the host's returns. */
bool errata_keep_returns_from_zones(void);

#endif
