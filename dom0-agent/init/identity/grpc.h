/* A gRPC server over nghttp2, for calls with one request. It runs in the process's epoll set. */
#ifndef ALCOVE_INIT_IDENTITY_GRPC_H
#define ALCOVE_INIT_IDENTITY_GRPC_H

#include <stdbool.h>

#include "base/byte_queue.h"

enum grpc_status {
	GRPC_OK = 0,
	GRPC_INVALID_ARGUMENT = 3,
	GRPC_PERMISSION_DENIED = 7,
	GRPC_RESOURCE_EXHAUSTED = 8,
	GRPC_UNIMPLEMENTED = 12,
	GRPC_UNAVAILABLE = 14,
};

struct grpc_call;

/* A table ends with a method that has no path. */
struct grpc_method {
	const char *path;
	void (*serve)(struct grpc_call *call, const struct byte_queue *request);
	bool is_stream;
};

struct grpc_service {
	const struct grpc_method *methods;
	const char *required_header;	  /* a call is refused unless it sets this to "true" */
	void (*forget)(const void *call); /* the call is about to be freed */
};

/* A process has one server. The listener must not block. */
void grpc_start(int listener, const struct grpc_service *service);

/* This ends a call that is no stream. A stream leaves out a message that repeats its last. */
void grpc_reply(struct grpc_call *call, const struct byte_queue *message);
void grpc_fail(struct grpc_call *call, enum grpc_status status, const char *text);

/* Serves each open stream again. */
void grpc_refresh_streams(void);

#endif
