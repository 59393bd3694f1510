/* Turns the parts of a checked OCI config.json into the specs that init takes. */
#ifndef ALCOVE_AGENT_ENGINE_BUNDLE_H
#define ALCOVE_AGENT_ENGINE_BUNDLE_H

#include "agent/zone.h"
#include "protocol/spec.h"

/* A container that an engine asks for. */
struct bundle {
	const cJSON *params; /* of the method container.create */
	int mount_namespace; /* the engine's */
};

/* Also has its root and its volumes served to the zone; trees_release() undoes that. */
int bundle_describe(const struct bundle *bundle, const struct zone *zone, struct spec *spec,
		    struct error *error);

/* params are those of container.create or container.exec, and say what its streams are. */
int bundle_describe_process(const cJSON *process, const cJSON *params, struct spec *spec,
			    struct error *error);
uint32_t bundle_stream_flags(const cJSON *params);

/* The limits that hold inside the zone. The engine's own cgroup limits the CPU of the whole. */
int bundle_describe_resources(const cJSON *resources, const struct zone *zone, bool is_first,
			      struct spec *spec, struct error *error);

#endif
