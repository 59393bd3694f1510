/*
 * The agent's API on the wire, which is lines of JSON with descriptors, and a client's steps in a
 * call. The agent, the CLI and alcove-oci share it; docs/api.md has the methods.
 */
#ifndef ALCOVE_PROTOCOL_API_H
#define ALCOVE_PROTOCOL_API_H

#include <stddef.h>

#include "base/json.h"

#define ALCOVE_VERSION "0.1.0"

#define API_VERSION 1
#define API_RUN_FOLDER "/run/alcove"
#define API_SOCKET_PATH API_RUN_FOLDER "/agent.sock"
#define API_MAX_REQUEST_BYTES (4U << 20)
#define API_MAX_FDS 3

/* Reads lines of JSON, and the descriptors that come with them. */
struct api_reader {
	int socket;
	int fds[API_MAX_FDS]; /* in order of arrival; -1 for none. Take one with take_fd(). */
	char *buffer;
	size_t length;
	bool is_exact; /* it takes nothing from the socket beyond the line, since frames follow */
};

/* The reader owns the socket from here on. */
struct api_reader api_reader_open(int socket);
void api_reader_close(struct api_reader *reader);

/*
 * Returns the next line's value, or NULL. The error's code is then EPIPE at the end of the socket,
 * EMSGSIZE for a line over max_bytes, ETIMEDOUT, or EINVAL. A timeout_ms of -1 waits for ever.
 */
cJSON *api_read(struct api_reader *reader, size_t max_bytes, int timeout_ms, struct error *error);

/* Sends a value as one line. Returns 0, or -1 with errno. */
int api_write(int socket, const cJSON *value, const int *fds, size_t fd_count);

/* An error's code in the API, such as "not-found" for ESRCH, and back. */
const char *api_error_name(int code);
int api_error_code(const char *name);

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
