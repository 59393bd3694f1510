/* One zone as "docker inspect" describes a container, for "alcove inspect --format". */
#ifndef ALCOVE_CLI_VIEWS_ZONE_DOCUMENT_H
#define ALCOVE_CLI_VIEWS_ZONE_DOCUMENT_H

#include "base/json.h"

/* From the agent's answer to "inspect", with the details. */
cJSON *zone_document(const cJSON *zone);

#endif
