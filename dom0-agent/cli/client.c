#include "cli/client.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/scope.h"

static int connect_to_agent(struct error *error)
{
	const char *path = getenv("ALCOVE_SOCKET");
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	scoped_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (!path || !*path)
		path = API_SOCKET_PATH;
	if (strlen(path) >= sizeof(address.sun_path))
		return error_set(error, EINVAL, "the path in ALCOVE_SOCKET is too long");
	memcpy(address.sun_path, path, strlen(path));
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return error_set(
			error, ECONNREFUSED,
			"cannot reach the agent at %s: %s; is alcove-agent running on this host?",
			path, strerror(errno));
	return take_fd(&fd);
}

int client_send(struct call *call, const char *method, const cJSON *params, int fd,
		struct error *error)
{
	scoped_json cJSON *request = cJSON_CreateObject();
	int socket = connect_to_agent(error);

	if (socket < 0)
		return -1;
	call->is_open = true;
	call->reader = api_reader_open(socket);
	json_set_integer(request, "version", API_VERSION);
	json_set_string(request, "method", method);
	if (params)
		json_set(request, "params", cJSON_CreateObjectReference(params->child));
	/* An agent that hung up early has said why, and client_receive() finds that. */
	if (api_write(socket, request, &fd, fd >= 0) && errno != EPIPE && errno != ECONNRESET)
		return error_from_errno(error, "cannot send a request to the agent");
	return 0;
}

int client_receive(struct call *call, struct error *error)
{
	scoped_json cJSON *reply = api_read(&call->reader, SIZE_MAX, -1, error);
	const cJSON *refusal = json_get(reply, "error");

	if (!reply && error->code == EPIPE)
		return error_set(
			error, EPIPE,
			"the agent stopped before it answered; once it is back, 'alcove ps -a' shows what was done");
	if (!reply)
		return error_wrap(error, "the agent's reply");
	if (refusal) {
		call->exit_code = (int)json_integer(refusal, "exit_code", 0);
		return error_set(error, api_error_code(json_string(refusal, "code", "")), "%s",
				 json_string(refusal, "message", "the agent refused"));
	}
	cJSON_Delete(call->result);
	call->result = cJSON_DetachItemFromObjectCaseSensitive(reply, "result");
	return call->result ? 0 : error_set(error, EPROTO, "the agent's reply has no result");
}

int client_call(struct call *call, const char *method, const cJSON *params, struct error *error)
{
	return client_send(call, method, params, -1, error) ? -1 : client_receive(call, error);
}

void client_close(struct call *call)
{
	if (call->is_open)
		api_reader_close(&call->reader);
	cJSON_Delete(call->result);
	*call = (struct call){0};
}
