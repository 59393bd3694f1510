/* A session with one registry, after the OCI distribution spec. Threads may share it. */
#ifndef ALCOVE_IMAGE_REGISTRY_CLIENT_H
#define ALCOVE_IMAGE_REGISTRY_CLIENT_H

#include <pthread.h>

#include "image/manifest.h"
#include "image/registry/http.h"

#define scoped_client __attribute__((cleanup(client_close)))

struct client {
	struct policy policy;
	const char *repository; /* NULL for a login */
	int dialogue;		/* a socket, or -1 */

	/* Set by the first request, which has to end before another starts. */
	bool has_made_contact;
	bool is_plain_http;

	pthread_mutex_t lock; /* guards what follows */
	/* As in containerd, each host that asks has its own, also one that is redirected to. */
	cJSON *credentials;    /* by the host's name */
	cJSON *authorizations; /* by its origin */
	unsigned int renewals;
};

/* Needs closing even if it fails. */
int client_open(struct client *client, const char *settings_path, const char *registry,
		enum registry_use use, struct error *error);
void client_close(struct client *client);

/*
 * Asks for a path under the API's root, or for a whole URL that the registry gave, authenticating
 * as often as it takes. Any status but success fails.
 */
int client_ask(struct client *client, const char *path, struct transfer *transfer,
	       struct error *error);

/*
 * The dialogue is lines of JSON to and from whoever asked for the pull (docs/api.md). With a socket
 * of -1 there is nobody to tell, and nobody has credentials.
 */

/* Never waits: a client that does not read misses the news. */
void dialogue_report(int socket, const char *step, const struct descriptor *blob, uint64_t bytes);

#endif
