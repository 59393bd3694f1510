/* Splits a whole URL, as in a request's line or a link. */
#ifndef ALCOVE_PROTOCOL_HTTP_URL_H
#define ALCOVE_PROTOCOL_HTTP_URL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The pointers are into the URL. */
struct http_url {
	bool has_user;
	const char *host; /* a name, or an address in its brackets */
	size_t host_length;
	uint16_t port;	  /* or 0 */
	const char *rest; /* the path, the query and the fragment */
};

/* The URL ends with a NUL. Returns whether it is well-formed. */
bool http_url_split(const char *text, struct http_url *url);

#endif
