#include "agent/request.h"

#include <inttypes.h>
#include <string.h>

#include "agent/audit/commands.h"
#include "agent/registry.h"
#include "agent/relay.h"
#include "base/array.h"
#include "base/scope.h"

#define REQUEST_TIMEOUT_SECONDS 10

const struct field no_params[] = {{0}};
const struct field zone_params[] = {ZONE_PARAM, {0}};

static const struct field envelope[] = {
	{"version", FIELD_INTEGER, .is_required = true, .max = INT32_MAX},
	{"method", FIELD_STRING, .is_required = true},
	{"params", .type = FIELD_OBJECT},
	{"dialogue", .type = FIELD_BOOL},
	{0},
};

static const struct method *const method_tables[] = {
	create_methods,	  lifecycle_methods, process_methods,  query_methods,
	image_methods,	  network_methods,   volume_methods,   secret_methods,
	identity_methods, audit_methods,     container_methods};

void request_give_fd(struct request *request, int fd)
{
	request->fds[request->fd_count++] = fd;
}

int request_give_stream(struct request *request, struct error *error)
{
	int pair[2];

	if (vmm_stream_pair(pair, error))
		return -1;
	if (json_is_true(request->params, "inline"))
		request->relay_fd = pair[1];
	else
		request_give_fd(request, pair[1]);
	return pair[0];
}

static void close_fds(struct request *request)
{
	while (request->fd_count)
		close(request->fds[--request->fd_count]);
}

static cJSON *wrap_result(const struct request *request)
{
	cJSON *reply = cJSON_CreateObject();

	cJSON_AddItemReferenceToObject(reply, "result", request->result);
	return reply;
}

int request_reply(struct request *request)
{
	scoped_json cJSON *reply = wrap_result(request);
	int result = api_write(request->reader.socket, reply, request->fds, request->fd_count);

	request->has_replied = true;
	/* A copy of its end would keep the stream open after the client has left. */
	close_fds(request);
	return result;
}

static void send_error(int socket, const struct error *error, int exit_code)
{
	scoped_json cJSON *reply = cJSON_CreateObject();
	cJSON *details = json_ensure_object(reply, "error");

	json_set_string(details, "code", api_error_name(error->code));
	json_set_string(details, "message", error->message);
	if (exit_code)
		json_set_integer(details, "exit_code", exit_code);
	api_write(socket, reply, NULL, 0);
}

void request_refuse(int socket, const struct error *error)
{
	send_error(socket, error, 0);
}

static const struct method *find_method(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(method_tables); i++)
		for (const struct method *method = method_tables[i]; method->name; method++)
			if (!strcmp(method->name, name))
				return method;
	return NULL;
}

static int call(const struct method *method, struct request *request, struct error *error)
{
	if (schema_check(request->params, method->params, error))
		return -1;
	if (method->call && !method->records_itself)
		commands_record(request, NULL);
	if (method->call)
		return method->call(request, error);

	scoped_zone struct zone *zone =
		registry_acquire(json_string(request->params, "zone", ""), error);

	if (!zone)
		return -1;
	commands_record(request, zone);
	return method->call_on(request, zone, error);
}

static int dispatch(struct request *request, cJSON *message, struct error *error)
{
	int64_t version = json_integer(message, "version", API_VERSION);
	const char *name = json_string(message, "method", "");
	const struct method *method = find_method(name);

	if (version != API_VERSION)
		return error_set(error, EPROTONOSUPPORT,
				 "the request has API version %" PRId64
				 " and this agent speaks %d; use a client of the agent's release",
				 version, API_VERSION);
	if (schema_check(message, envelope, error))
		return error_wrap(error, "bad request");
	if (!method)
		return error_set(error, EINVAL, "unknown method '%.64s'", name);
	request->params = json_ensure_object(message, "params");
	request->has_dialogue = json_is_true(message, "dialogue");
	request->method = method->name;
	if (!call(method, request, error))
		return 0;
	commands_record_failure(request, error);
	return -1;
}

static void explain_unreadable(struct error *error)
{
	if (error->code == ETIMEDOUT)
		error_set(error, ETIMEDOUT,
			  "no request came within %d seconds; end it with a newline",
			  REQUEST_TIMEOUT_SECONDS);
	else
		error_wrap(error, "bad request");
}

void request_serve(int socket)
{
	struct request request = {
		.reader = api_reader_open(socket), .result = cJSON_CreateObject(), .relay_fd = -1};
	struct error error;
	scoped_json cJSON *message = api_read(&request.reader, API_MAX_REQUEST_BYTES,
					      REQUEST_TIMEOUT_SECONDS * 1000, &error);

	if (!message)
		explain_unreadable(&error);
	if (!message || dispatch(&request, message, &error))
		send_error(socket, &error, request.exit_code);
	else if (!request.has_replied && !request_reply(&request) && request.relay_fd >= 0)
		relay_run(&request.reader, request.relay_fd);
	close_fds(&request);
	scope_close(&request.relay_fd);
	cJSON_Delete(request.result);
	api_reader_close(&request.reader);
}
