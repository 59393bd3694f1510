/* The one spelling of a registry's name that images, settings and credentials are matched by. */
#ifndef ALCOVE_POLICY_REGISTRY_NAME_H
#define ALCOVE_POLICY_REGISTRY_NAME_H

#include "base/error.h"

#define REGISTRY_DEFAULT "docker.io"
#define REGISTRY_DEFAULT_HOST "registry-1.docker.io"
#define REGISTRY_OTHERS "*" /* in the settings: every remote registry that is not named */
#define REGISTRY_NAME_BYTES 256

/* Gives HOST[:PORT] in lower case. Also takes a URL, as Docker's config.json may have. */
int registry_name_parse(const char *text, char name[REGISTRY_NAME_BYTES], struct error *error);

#endif
