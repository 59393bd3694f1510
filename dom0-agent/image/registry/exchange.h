/* A single request and its response, in libcurl's terms. */
#ifndef ALCOVE_IMAGE_REGISTRY_EXCHANGE_H
#define ALCOVE_IMAGE_REGISTRY_EXCHANGE_H

#include <curl/curl.h>

#include "image/registry/http.h"

struct exchange {
	const struct policy *policy;
	struct transfer *transfer;
	const char *url;
	const char *host; /* the URL's HOST[:PORT] */

	bool is_worth_retrying; /* after a failure */
	int64_t retry_after_seconds;
	char *redirect; /* to be freed; NULL if there is none */
};

/* Fills in the transfer's results too. Errors are as http_perform's. */
int exchange_perform(struct exchange *exchange, struct error *error);

/* Forgets what was received, so that the next request asks for all of it. */
int exchange_start_over(struct transfer *transfer, struct error *error);

#endif
