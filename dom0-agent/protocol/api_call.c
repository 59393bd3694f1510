#include "protocol/api_call.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/scope.h"

const char *api_socket_path(void)
{
	const char *path = getenv("ALCOVE_SOCKET");

	return path && *path ? path : API_SOCKET_PATH;
}

int api_connect(const char *path, struct error *error)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	scoped_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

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

int api_send_request(int socket, const char *method, const cJSON *params, int fd, bool has_dialogue,
		     struct error *error)
{
	scoped_json cJSON *request = cJSON_CreateObject();

	json_set_integer(request, "version", API_VERSION);
	json_set_string(request, "method", method);
	json_set_bool(request, "dialogue", has_dialogue);
	if (params)
		json_set(request, "params", cJSON_CreateObjectReference(params->child));
	/* An agent that hung up early has said why, and the reply has that. */
	if (api_write(socket, request, &fd, fd >= 0) && errno != EPIPE && errno != ECONNRESET)
		return error_from_errno(error, "cannot send a request to the agent");
	return 0;
}

cJSON *api_take_result(cJSON *reply, int *exit_code, struct error *error)
{
	const cJSON *refusal = json_get(reply, "error");
	cJSON *result = cJSON_DetachItemFromObjectCaseSensitive(reply, "result");

	*exit_code = (int)json_integer(refusal, "exit_code", 0);
	if (!reply && error->code == EPIPE)
		error_set(
			error, EPIPE,
			"the agent stopped before it answered; once it is back, 'alcove ps -a' shows what was done");
	else if (!reply)
		error_wrap(error, "the agent's reply");
	else if (refusal)
		error_set(error, api_error_code(json_string(refusal, "code", "")), "%s",
			  json_string(refusal, "message", "the agent refused"));
	else if (!result)
		error_set(error, EPROTO, "the agent's reply has no result");
	return result;
}
