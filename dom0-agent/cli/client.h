/*
 * Calls to the agent, on this host or on that of ALCOVE_HOST. A request is sent once: after a
 * connection has been lost, nobody can tell what was done.
 */
#ifndef ALCOVE_CLI_CLIENT_H
#define ALCOVE_CLI_CLIENT_H

#include <sys/types.h>

#include "protocol/api.h"

#define scoped_call __attribute__((cleanup(client_close)))

/* One request and its replies. Starts zeroed. */
struct call {
	bool is_open;
	struct api_reader reader; /* has the descriptors that came with a reply */
	cJSON *result;		  /* of the latest reply */
	const cJSON *credentials; /* to give a registry instead of the saved ones, or NULL */
	pid_t ssh;		  /* that carries it, or 0 */
	bool is_inline;		  /* its stream follows the reply on the connection */
	int exit_code;		  /* with an error: that of the run that failed to start, or 0 */
};

/* Connects and sends the request, with fd unless that is -1. params may be NULL. */
int client_send(struct call *call, const char *method, const cJSON *params, int fd,
		struct error *error);

/*
 * Waits for a reply, meanwhile showing a pull's progress and giving it credentials. The agent's
 * refusal becomes the error, its code an errno value.
 */
int client_receive(struct call *call, struct error *error);

/* Both steps. */
int client_call(struct call *call, const char *method, const cJSON *params, struct error *error);

/* The same for a method that answers with a stream, which then works over any connection. */
int client_open_stream(struct call *call, const char *method, cJSON *params, struct error *error);

/* It stays the call's. */
int client_stream(const struct call *call);

/* For what no forwarded socket can do. */
int client_require_descriptors(const struct call *call, struct error *error);

/* Before a fence, behind which ssh could not be started for the next call. */
int client_connect_ahead(struct error *error);

/* Closes a copy's stream. A stopped zone was booted for it, and this waits until that is down. */
int client_finish_copy(struct call *call, struct error *error);

void client_close(struct call *call);

#endif
