/*
 * An engine puts a container into a pod by naming the namespaces of another's process, which here
 * is a stand-in. Such a container joins the other's zone.
 */
#ifndef ALCOVE_OCI_POD_H
#define ALCOVE_OCI_POD_H

#include "base/json.h"

/* If it joins a zone, adds the "zone" and "joins" of container.create to params. */
int pod_find(const cJSON *bundle, cJSON *params, struct error *error);

#endif
