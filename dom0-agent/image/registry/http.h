/* One HTTP request to its end: through redirects, retries and resumed downloads. */
#ifndef ALCOVE_IMAGE_REGISTRY_HTTP_H
#define ALCOVE_IMAGE_REGISTRY_HTTP_H

#include "image/extent.h"
#include "image/registry/policy.h"

#define HTTP_OK 200
#define HTTP_UNAUTHORIZED 401
#define HTTP_FORBIDDEN 403
#define HTTP_NOT_FOUND 404

#define scoped_transfer __attribute__((cleanup(http_release)))

struct origin {
	char text[sizeof("https://") + REGISTRY_NAME_BYTES]; /* SCHEME://HOST[:PORT] */
	char host[REGISTRY_NAME_BYTES];			     /* HOST[:PORT] */
	bool is_own;					     /* it is that of the transfer's URL */
};

struct transfer {
	const char *url;
	const char *authorization;   /* a header's value, sent only to the URL's own origin */
	const cJSON *authorizations; /* or one for each origin, under its text */
	const char *accept;
	const char *form;	     /* makes it a POST, which follows no redirect */
	bool wants_no_body;	     /* makes it a HEAD */
	const struct extent *upload; /* makes it a PUT */
	const char *content_type;    /* of that */
	bool is_first_contact;	     /* a failure to connect is then final */

	/* A successful response goes to the file, after what is there; with -1, to body. */
	int fd;
	char *body;
	uint64_t length;
	uint64_t max_length;

	/* Called often. False cancels the transfer. */
	bool (*on_progress)(void *context, uint64_t length, bool is_retrying);
	void *context;

	long status;		/* HTTP_OK for any success */
	struct origin answerer; /* after any redirects */
	char *challenge;	/* with a 401: its WWW-Authenticate */
	char *content_digest;	/* its Docker-Content-Digest, or NULL */
	char *location;		/* with a success: its Location as a whole URL, or NULL */
	char complaint[1024];	/* the start of an unsuccessful response */
};

/* Call before any thread starts. */
int http_init(struct error *error);

/*
 * Returns 0 once a server has answered, with whatever status. The error's code is ENOTCONN if there
 * was no connection or no TLS, and ECOMM for the network's other failures. It may be called again.
 */
int http_perform(const struct policy *policy, struct transfer *transfer, struct error *error);

/* Words the status and the complaint as an error. */
int http_report_status(const struct transfer *transfer, const char *server, struct error *error);

/* Returns the text with URL escapes, to be freed. */
char *http_escape(const char *text);

void http_release(struct transfer *transfer);

#endif
