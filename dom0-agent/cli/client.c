#include "cli/client.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "cli/credentials.h"
#include "cli/progress.h"
#include "cli/verb.h"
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
	json_set_bool(request, "dialogue", true);
	if (params)
		json_set(request, "params", cJSON_CreateObjectReference(params->child));
	/* An agent that hung up early has said why, and client_receive() finds that. */
	if (api_write(socket, request, &fd, fd >= 0) && errno != EPIPE && errno != ECONNRESET)
		return error_from_errno(error, "cannot send a request to the agent");
	return 0;
}

/* A public image still comes without credentials, so failing to read them is only a warning. */
static void give_credentials(const struct call *call, const char *registry)
{
	struct error error;
	sigset_t mask;

	/* A credential helper may keep the user waiting. */
	sigprocmask(SIG_SETMASK, call->waiting_mask, &mask);

	scoped_json cJSON *credentials = call->credentials
						 ? cJSON_Duplicate(call->credentials, true)
						 : credentials_find(registry, &error);

	if (!credentials) {
		error_wrap(&error, "going on without credentials for %s", registry);
		verb_complain(&error);
		credentials = cJSON_CreateObject();
	}
	sigprocmask(SIG_SETMASK, &mask, NULL);
	api_write(call->reader.socket, credentials, NULL, 0);
}

static cJSON *await_line(struct call *call, struct error *error)
{
	struct pollfd wanted = {.fd = call->reader.socket, .events = POLLIN};

	if (call->waiting_mask && !call->reader.length)
		ppoll(&wanted, 1, NULL, call->waiting_mask);
	return api_read(&call->reader, SIZE_MAX, -1, error);
}

static cJSON *await_reply(struct call *call, struct error *error)
{
	scoped_progress struct progress progress = {.output = stderr};
	cJSON *line;

	while ((line = await_line(call, error))) {
		const char *registry = json_string(line, "credentials_for", NULL);

		if (registry)
			give_credentials(call, registry);
		else if (json_get(line, "progress"))
			progress_show(&progress, json_get(line, "progress"));
		else
			break;
		cJSON_Delete(line);
	}
	return line;
}

int client_receive(struct call *call, struct error *error)
{
	scoped_json cJSON *reply = await_reply(call, error);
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
