/* Lines of JSON to and from the client that asked for a pull; docs/api.md describes them. */
#ifndef ALCOVE_IMAGE_REGISTRY_DIALOGUE_H
#define ALCOVE_IMAGE_REGISTRY_DIALOGUE_H

#include "image/manifest.h"

/* With a socket of -1 there is nobody to tell, and nobody has credentials. */

/* Never waits: a client that does not read misses the news. */
void dialogue_report(int socket, const char *step, const struct descriptor *blob, uint64_t bytes);

/* Returns an object with "username" and "password", with "identity_token", or empty. */
cJSON *dialogue_ask_credentials(int socket, const char *registry, struct error *error);

#endif
