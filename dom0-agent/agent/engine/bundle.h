/*
 * Turns the parts of a checked OCI config.json into the specs that init takes. What cannot hold
 * across two kernels is refused with the reason.
 */
#ifndef ALCOVE_AGENT_ENGINE_BUNDLE_H
#define ALCOVE_AGENT_ENGINE_BUNDLE_H

#include "agent/zone/zone.h"

/* Whether the host must serve more than its root. */
bool bundle_mounts_need_host(const cJSON *bundle);

/* What a process of an engine's has besides its description. */
struct bundle_streams {
	bool has_input;
	struct alcove_window window;
};

/* A container that an engine asks for. */
struct bundle {
	const cJSON *document;
	const char *id;
	const cJSON *joins;  /* by type of namespace, the container whose one it shares */
	int mount_namespace; /* the engine's */
	bool is_first;	     /* of its zone */
	struct bundle_streams streams;
};

/* Also has its root and its volumes served to the zone; trees_release() undoes that. */
int bundle_describe(const struct bundle *bundle, const struct zone *zone, struct spec *spec,
		    struct error *error);

int bundle_describe_process(const cJSON *process, struct bundle_streams streams, struct spec *spec,
			    struct error *error);
uint32_t bundle_stream_flags(const cJSON *process, struct bundle_streams streams);

/* The limits that hold inside the zone. The engine's own cgroup limits the CPU of the whole. */
int bundle_describe_resources(const cJSON *resources, const struct zone *zone, bool is_first,
			      struct spec *spec, struct error *error);

#endif
