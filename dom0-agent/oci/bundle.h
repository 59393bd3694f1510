/* Reads a bundle, and resolves its paths as the engine sees them. The agent checks the rest. */
#ifndef ALCOVE_OCI_BUNDLE_H
#define ALCOVE_OCI_BUNDLE_H

#include "base/json.h"

/* folder is absolute. The root and the source of each bind come out as real paths. */
cJSON *bundle_read(const char *folder, struct error *error);

/* NULL if it is not listed, and "" if it is to be new. */
const char *bundle_namespace_path(const cJSON *bundle, const char *type);

#endif
