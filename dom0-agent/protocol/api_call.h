/* A client's steps in a call to the agent. */
#ifndef ALCOVE_PROTOCOL_API_CALL_H
#define ALCOVE_PROTOCOL_API_CALL_H

#include "protocol/api.h"

/* ALCOVE_SOCKET in the environment names another socket than the usual one. */
const char *api_socket_path(void);

/* Fails with ECONNREFUSED. */
int api_connect(const char *path, struct error *error);

/* params may be NULL, and fd -1. */
int api_send_request(int socket, const char *method, const cJSON *params, int fd, bool has_dialogue,
		     struct error *error);

/*
 * Takes the result out of a reply, which is NULL if api_read() failed. A refusal becomes the error,
 * with an errno value for its code, and exit_code that of the run that failed to start, or 0.
 */
cJSON *api_take_result(cJSON *reply, int *exit_code, struct error *error);

#endif
