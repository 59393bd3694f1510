/* WWW-Authenticate, after RFC 9110's "Challenge and Response". */
#ifndef ALCOVE_IMAGE_REGISTRY_CHALLENGE_H
#define ALCOVE_IMAGE_REGISTRY_CHALLENGE_H

#include "base/json.h"

/* Returns {scheme: {parameter: value}}, with the keys in lower case. */
cJSON *challenge_parse(const char *header);

#endif
