#include "cli/client.h"

#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/guarded_stream.h"
#include "base/scope.h"
#include "cli/credentials.h"
#include "cli/progress.h"
#include "cli/remote/address.h"
#include "cli/remote/ssh.h"
#include "cli/verb.h"
#include "protocol/api.h"

#define MAX_SECOND_REPLY_BYTES 65536

static struct call ahead;

static int connect_call(struct call *call, const char *carry, struct error *error)
{
	int socket;

	if (ahead.is_open && !strcmp(carry, "call")) {
		*call = ahead;
		ahead.is_open = false;
		return 0;
	}
	socket = address_is_remote() ? ssh_dial(carry, &call->ssh, error)
				     : api_connect(api_socket_path(), error);
	if (socket < 0)
		return -1;
	call->reader = api_reader_open(socket);
	call->is_open = true;
	return 0;
}

int client_connect_ahead(struct error *error)
{
	return address_is_remote() ? connect_call(&ahead, "call", error) : 0;
}

static int send_with_file(struct call *call, const char *method, const cJSON *params, int fd,
			  struct error *error)
{
	bool is_written = strstr(method, "save") || strstr(method, "export");

	if (connect_call(call, is_written ? "download" : "upload", error) ||
	    api_send_request(call->reader.socket, method, params, -1, false, error))
		return -1;
	return (is_written ? ssh_download : ssh_upload)(call->reader.socket, fd, error);
}

int client_send(struct call *call, const char *method, const cJSON *params, int fd,
		struct error *error)
{
	if (fd >= 0 && address_is_remote())
		return send_with_file(call, method, params, fd, error);
	return connect_call(call, "call", error)
		       ?: api_send_request(call->reader.socket, method, params, fd, true, error);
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
	/* After a copy that failed, its frames are in the way. */
	size_t max_bytes = call->is_inline ? MAX_SECOND_REPLY_BYTES : SIZE_MAX;
	cJSON *line;

	while ((line = api_read(&call->reader, max_bytes, -1, error))) {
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

	if (!reply && call->ssh && error->code == EPIPE)
		return error_set(
			error, EPIPE,
			"the connection to the host was lost before it answered; 'alcove ps -a' and 'alcove audit' show what was done");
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

/*
 * A forwarded socket drops descriptors without a word. So this asks for the stream inline, and
 * sends a descriptor along: an agent that gets it answers with one all the same.
 */
int client_open_stream(struct call *call, const char *method, cJSON *params, struct error *error)
{
	scoped_fd int probe = address_is_remote() ? -1 : eventfd(0, EFD_CLOEXEC);

	json_set_bool(params, "inline", true);
	if (client_send(call, method, params, probe, error))
		return -1;
	call->reader.is_exact = true;
	if (client_receive(call, error))
		return -1;
	call->is_inline = call->reader.fds[0] < 0;
	return 0;
}

int client_stream(const struct call *call)
{
	return call->is_inline ? call->reader.socket : call->reader.fds[0];
}

int client_require_descriptors(const struct call *call, struct error *error)
{
	if (call->reader.fds[0] >= 0)
		return 0;
	return error_set(error, ENOTSUP,
			 "a forwarded socket cannot carry this; set " ADDRESS_VARIABLE
			 "=ssh://HOST instead");
}

int client_finish_copy(struct call *call, struct error *error)
{
	scope_close(&(int){take_fd(&call->reader.fds[0])});
	if (!json_is_true(call->result, "pending"))
		return 0;
	if (!call->is_inline)
		shutdown(call->reader.socket, SHUT_WR);
	return client_receive(call, error);
}

void client_close(struct call *call)
{
	if (call->is_open)
		api_reader_close(&call->reader);
	ssh_end(call->ssh);
	cJSON_Delete(call->result);
	*call = (struct call){0};
}
