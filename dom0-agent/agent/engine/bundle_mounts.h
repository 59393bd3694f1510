/* A bundle's root and mounts, as fields of its spec. */
#ifndef ALCOVE_AGENT_ENGINE_BUNDLE_MOUNTS_H
#define ALCOVE_AGENT_ENGINE_BUNDLE_MOUNTS_H

#include "agent/features/storage.h"

/* Whether the host must serve more than its root. */
bool bundle_mounts_need_host(const cJSON *bundle);

int bundle_mounts_add(const cJSON *bundle, bool is_privileged, const struct claimant *claimant,
		      struct spec *spec, struct error *error);

#endif
