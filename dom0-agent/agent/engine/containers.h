/*
 * The operations behind alcove-oci. A container is known by its zone and by its main process there.
 * Each function that takes a zone needs its lock, and refuses one that is not an engine's.
 */
#ifndef ALCOVE_AGENT_ENGINE_CONTAINERS_H
#define ALCOVE_AGENT_ENGINE_CONTAINERS_H

#include "agent/engine/annotations.h"
#include "agent/engine/bundle.h"
#include "agent/features/holding.h"

/* The config of the zone for a first container, or NULL. */
struct zone_config *containers_make_config(const struct bundle *bundle, struct engine_place place,
					   struct error *error);

/* Fills in a start so that it holds that container, until containers_start(). */
void containers_describe_first(const struct bundle *bundle, struct start *start);

/* These two return the new process's number, or 0. A command that cannot run sets exit_code. */
uint32_t containers_add(struct zone *zone, const struct bundle *bundle, int stream_fd,
			int *exit_code, struct error *error);
uint32_t containers_exec(struct zone *zone, uint32_t container, const cJSON *process,
			 struct bundle_streams streams, int stream_fd, int *exit_code,
			 struct error *error);

/* Likewise a process that joins the stream to a port of the zone's localhost. */
uint32_t containers_dial(struct zone *zone, uint32_t container, uint16_t port, int stream_fd,
			 struct error *error);

int containers_start(struct zone *zone, uint32_t container, int network_namespace,
		     struct error *error);
int containers_follow_network(struct zone *zone, uint32_t container, int network_namespace,
			      struct error *error);
int containers_update(struct zone *zone, uint32_t container, const cJSON *resources,
		      struct error *error);
int containers_freeze(struct zone *zone, uint32_t container, bool is_frozen, struct error *error);
int containers_signal(struct zone *zone, uint32_t container, int signal, struct error *error);
int containers_measure(struct zone *zone, uint32_t container, struct alcove_usage *usage,
		       struct error *error);

#endif
