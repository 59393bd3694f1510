/* Boots a kernel, freezes it, and teaches it which pages a start needs. */
#ifndef ALCOVE_AGENT_TEMPLATE_MAKER_H
#define ALCOVE_AGENT_TEMPLATE_MAKER_H

#include "agent/config.h"
#include "protocol/vmm.h"

/* One at a time. Waits for two VMMs in turn, which run nothing but Alcove's own code. */
int template_make(struct zone_size size, struct vmm_template *template, struct error *error);

#endif
