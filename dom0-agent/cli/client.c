#include "cli/client.h"

#include <stdio.h>
#include <sys/socket.h>

#include "base/guarded_stream.h"
#include "base/scope.h"
#include "cli/credentials.h"
#include "cli/progress.h"
#include "cli/verb.h"
#include "protocol/api.h"

int client_send(struct call *call, const char *method, const cJSON *params, int fd,
		struct error *error)
{
	int socket = api_connect(api_socket_path(), error);

	if (socket < 0)
		return -1;
	call->is_open = true;
	call->reader = api_reader_open(socket);
	return api_send_request(socket, method, params, fd, true, error);
}

/* A public image still comes without credentials, so failing to read them is only a warning. */
static void give_credentials(const struct call *call, const char *registry)
{
	struct error error;
	scoped_json cJSON *credentials = call->credentials
						 ? cJSON_Duplicate(call->credentials, true)
						 : credentials_find(registry, &error);

	if (!credentials) {
		error_wrap(&error, "going on without credentials for %s", registry);
		verb_complain(&error);
		credentials = cJSON_CreateObject();
	}
	api_write(call->reader.socket, credentials, NULL, 0);
}

static cJSON *await_reply(struct call *call, struct error *error)
{
	scoped_progress struct progress progress = {.output = guarded_stream_bare_stderr()};
	cJSON *line;

	while ((line = api_read(&call->reader, SIZE_MAX, -1, error))) {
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
	cJSON *result = api_take_result(reply, &call->exit_code, error);

	if (!result)
		return -1;
	cJSON_Delete(call->result);
	call->result = result;
	return 0;
}

int client_call(struct call *call, const char *method, const cJSON *params, struct error *error)
{
	return client_send(call, method, params, -1, error) ? -1 : client_receive(call, error);
}

int client_finish_copy(struct call *call, struct error *error)
{
	close(take_fd(&call->reader.fds[0]));
	if (!json_is_true(call->result, "pending"))
		return 0;
	shutdown(call->reader.socket, SHUT_WR);
	return client_receive(call, error);
}

void client_close(struct call *call)
{
	if (call->is_open)
		api_reader_close(&call->reader);
	cJSON_Delete(call->result);
	*call = (struct call){0};
}
