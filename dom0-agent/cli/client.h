/* Calls to the agent. */
#ifndef ALCOVE_CLI_CLIENT_H
#define ALCOVE_CLI_CLIENT_H

#include "protocol/api.h"

#define scoped_call __attribute__((cleanup(client_close)))

/* One request and its replies. Starts zeroed. */
struct call {
	bool is_open;
	struct api_reader reader; /* has the descriptors that came with a reply */
	cJSON *result;		  /* of the latest reply */
	const cJSON *credentials; /* to give a registry instead of the saved ones, or NULL */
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

/* Closes a copy's stream. A stopped zone was booted for it, and this waits until that is down. */
int client_finish_copy(struct call *call, struct error *error);

void client_close(struct call *call);

#endif
