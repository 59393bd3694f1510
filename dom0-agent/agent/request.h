/* One request of the API, and the methods that serve them. Each has a thread to itself. */
#ifndef ALCOVE_AGENT_REQUEST_H
#define ALCOVE_AGENT_REQUEST_H

#include "agent/audit/record.h"
#include "agent/zone.h"
#include "protocol/api.h"

struct request {
	struct api_reader reader;
	const char *method;
	const cJSON *params;
	struct subject subject; /* the zone under which the command was recorded */
	bool has_dialogue;	/* the client takes progress and questions before the reply */
	/* The method fills these in. They are sent when it has returned, unless it has replied. */
	cJSON *result;
	int fds[API_MAX_FDS];
	size_t fd_count;
	int exit_code; /* with an error: that of the run that failed to start, or 0 */
	int relay_fd;  /* a stream to carry over the connection after the reply, or -1 */
	bool has_replied;
};

/* A table ends with a method that has no name. Each has one of the two functions. */
struct method {
	const char *name;
	const struct field *params;
	int (*call)(struct request *request, struct error *error);
	/* Gets the zone that the param "zone" names, locked. */
	int (*call_on)(struct request *request, struct zone *zone, struct error *error);
	bool records_itself; /* it calls commands_record(), at a better moment */
};

extern const struct method create_methods[], lifecycle_methods[], process_methods[],
	query_methods[], image_methods[], network_methods[], volume_methods[], secret_methods[],
	container_methods[], identity_methods[], audit_methods[];

/* clang-format off */
#define ZONE_PARAM {"zone", FIELD_STRING, .is_required = true}
#define WINDOW_PARAMS {"rows", FIELD_INTEGER, .max = UINT16_MAX}, \
		      {"columns", FIELD_INTEGER, .max = UINT16_MAX}
#define INLINE_PARAM {"inline", .type = FIELD_BOOL}
/* clang-format on */

extern const struct field no_params[], zone_params[], stop_params[];

/* Reads a request from the socket, serves it, and closes the socket. */
void request_serve(int socket);

/* Sends only an error, and leaves the socket open. */
void request_refuse(int socket, const struct error *error);

/* Hands a descriptor over to the client, with the reply. */
void request_give_fd(struct request *request, int fd);

/* Makes a stream, and gives the client its end as the params ask. Returns the VMM's end. */
int request_give_stream(struct request *request, struct error *error);

/* Replies early, or again. A short reply never blocks. Fails if the client has left. */
int request_reply(struct request *request);

#endif
