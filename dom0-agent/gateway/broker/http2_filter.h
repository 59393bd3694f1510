/*
 * Follows what a client sends of HTTP/2 in the clear (RFC 9113), after the preface. It holds each
 * block of fields until it has seen whom that names, and changes no byte.
 */
#ifndef ALCOVE_GATEWAY_BROKER_HTTP2_FILTER_H
#define ALCOVE_GATEWAY_BROKER_HTTP2_FILTER_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define HTTP2_PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

struct http2_filter;

/* Asked about each :authority and Host, and with an empty text about a request that has neither. */
typedef bool http2_judge(void *owner, const char *authority, size_t length);

struct http2_filter *http2_filter_new(http2_judge *accepts, void *owner);

/* As greeting_filter(), with -1 for what is malformed or was not accepted. */
ssize_t http2_filter_pass(struct http2_filter *filter, const char *held, size_t length);

/* Takes NULL too. */
void http2_filter_free(struct http2_filter *filter);

#endif
