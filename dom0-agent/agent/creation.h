/* Makes zones: checks a config, gets its image, and stores and lists the result. */
#ifndef ALCOVE_AGENT_CREATION_H
#define ALCOVE_AGENT_CREATION_H

#include "agent/request.h"

/* Records the request. Returns the zone as registry_acquire() does, or NULL and leaves nothing. */
struct zone *creation_make(struct request *request, const cJSON *config, bool is_to_start,
			   struct error *error);

/* Removes a zone whose first launch has failed, unless another client has taken it up. */
void creation_undo(struct zone *zone);

#endif
