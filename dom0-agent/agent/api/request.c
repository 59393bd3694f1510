#include "agent/api/request.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pwd.h>
#include <sys/socket.h>

#include "agent/api/bindings.h"
#include "agent/audit/audit.h"
#include "agent/audit/mask.h"
#include "agent/audit/redact.h"
#include "agent/lifecycle/creation.h"
#include "agent/zone/zones.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "policy/names.h"

#define REQUEST_TIMEOUT_SECONDS 10
#define SSH_VARIABLE "SSH_CONNECTION="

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
	zone_methods,	   process_methods, query_methods,  storage_methods, authority_methods,
	container_methods, audit_methods,   copy_methods,   review_methods,  export_methods,
	fork_methods,	   binding_methods, network_methods};

#define BUFFER_BYTES 65536

struct direction {
	int from, to;
	char *buffer;
	size_t start, end; /* of the bytes that are still to be sent */
	bool is_over;
};

static void ask(const struct direction *direction, struct pollfd *wanted)
{
	bool has_bytes = direction->start < direction->end;

	wanted->fd = has_bytes ? direction->to : direction->from;
	wanted->events = has_bytes ? POLLOUT : POLLIN;
	if (direction->is_over)
		wanted->fd = -1;
}

static void advance(struct direction *direction)
{
	size_t pending = direction->end - direction->start;
	ssize_t count;

	if (pending) {
		count = send(direction->to, direction->buffer + direction->start, pending,
			     MSG_DONTWAIT | MSG_NOSIGNAL);
		direction->start += count > 0 ? (size_t)count : 0;
	} else {
		count = recv(direction->from, direction->buffer, BUFFER_BYTES, MSG_DONTWAIT);
		direction->start = 0;
		direction->end = count > 0 ? (size_t)count : 0;
	}
	direction->is_over = count == 0 || (count < 0 && errno != EAGAIN);
}

void request_carry_stream(struct request *request)
{
	const struct api_reader *client = &request->reader;
	scoped_fd int stream_fd = take_fd(&request->inline_fd);

	if (stream_fd < 0)
		return;

	scoped_memory char *output_buffer = memory_resize(NULL, BUFFER_BYTES);
	scoped_memory char *input_buffer = memory_resize(NULL, BUFFER_BYTES + client->length);
	struct direction output = {
		.from = stream_fd, .to = client->socket, .buffer = output_buffer};
	struct direction input = {.from = client->socket, .to = stream_fd, .buffer = input_buffer};
	struct pollfd wanted[3] = {[2] = {.fd = client->socket}};

	/* Frames that came right behind the request. */
	memcpy(input_buffer, client->buffer, client->length);
	input.end = client->length;
	while (!output.is_over && !wanted[2].revents) {
		ask(&output, &wanted[0]);
		ask(&input, &wanted[1]);
		if (TEMP_FAILURE_RETRY(poll(wanted, 3, -1)) < 0)
			return;
		if (wanted[0].revents)
			advance(&output);
		if (wanted[1].revents)
			advance(&input);
	}
	/* A run that has ended, or was suspended, is no orphan. */
	if (output.is_over && !output.end)
		request->is_binding = false;
}

static bool is_recorded(const struct request *request)
{
	return request->method->recording != RECORD_NEVER && audit_is_enabled();
}

/* It names the person behind sudo. */
static cJSON *read_login_uid(pid_t pid)
{
	scoped_memory char *path = memory_printf("/proc/%d/loginuid", pid);
	struct error ignored;
	scoped_memory char *text = file_read_text(AT_FDCWD, path, KIB, &ignored);
	uid_t uid = text ? (uid_t)strtoul(text, NULL, 10) : (uid_t)-1;

	return uid == (uid_t)-1 ? cJSON_CreateNull() : cJSON_CreateNumber(uid);
}

/* On the word of the caller's environment, which sshd has set. */
static void describe_remote(const struct ucred *peer, cJSON *details)
{
	scoped_memory char *path = memory_printf("/proc/%d/environ", peer->pid);
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	size_t length = 0;
	scoped_memory char *all =
		fd < 0 ? NULL : file_read_fd(fd, MIB, &length, &(struct error){0});

	for (const char *each = all; all && each < all + length; each += strlen(each) + 1) {
		struct passwd entry, *user = NULL;
		char strings[4096], address[INET6_ADDRSTRLEN];

		if (sscanf(each, SSH_VARIABLE "%45[0-9a-fA-F.:]", address) != 1)
			continue;
		getpwuid_r(peer->uid, &entry, strings, sizeof(strings), &user);
		json_set_string(details, "remote_user", user ? user->pw_name : NULL);
		json_set_string(details, "remote_address", address);
		return;
	}
}

/* method is NULL for a stranger. */
static cJSON *describe_call(int socket, const char *method)
{
	cJSON *details = cJSON_CreateObject();
	struct ucred peer;

	if (method)
		json_set_string(details, "method", method);
	if (!getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)})) {
		json_set_integer(details, "uid", peer.uid);
		json_set(details, "login_uid", read_login_uid(peer.pid));
		json_set_integer(details, "pid", peer.pid);
		if (method)
			describe_remote(&peer, details);
	}
	return details;
}

void request_record(struct request *request, const struct zone *zone)
{
	if (!is_recorded(request))
		return;

	cJSON *details = describe_call(request->reader.socket, request->method->name);
	scoped_json cJSON *digests = cJSON_CreateObject();
	cJSON *params = request->method->recording == RECORD_NO_PARAMS
				? cJSON_CreateObject()
				: redact_params(request->params, host_audit_log.key, digests);

	/* First, since a long record is clipped at its end. */
	if (digests->child)
		json_set(details, "digests", cJSON_Duplicate(digests, true));
	json_set(details, "params", params);
	if (zone)
		request->subject = zone->subject;
	/* What the zone has done so far belongs before the command, which may be the answer to it.
	 */
	if (zone && zone_has_run(zone))
		audit_catch_up(&zone->subject);
	request->command_seq = audit_record(&request->subject, "command", details);
}

/* Also for a request that failed before it was recorded. */
static void record_failure(const struct request *request, const struct error *error)
{
	if (!is_recorded(request))
		return;

	cJSON *details = describe_call(request->reader.socket, request->method->name);
	scoped_memory char *message = mask_text(error->message);

	json_set_string(details, "error", message);
	audit_record(&request->subject, "command-failed", details);
}

void request_record_stranger(int socket)
{
	audit_record_stranger(describe_call(socket, NULL));
}

void request_decode(struct request *request, void *target)
{
	schema_decode(request->params, request->method->params, target, &request->lists);
}

struct alcove_window request_window(const struct request *request)
{
	return (struct alcove_window){
		.rows = (uint16_t)json_integer(request->params, "rows", 0),
		.columns = (uint16_t)json_integer(request->params, "columns", 0)};
}

uint32_t request_process(const struct request *request)
{
	return (uint32_t)json_integer(request->params, "process", ALCOVE_MAIN_PROCESS);
}

int request_signal(const struct request *request)
{
	struct error ignored;

	return names_signal(json_string(request->params, "signal", "KILL"), &ignored);
}

struct zone *request_create_zone(struct request *request, const struct zone_config *config,
				 bool is_to_start, struct error *error)
{
	struct zone *zone = config ? creation_reserve(config, &request->caller, error) : NULL;

	request_record(request, zone);
	if (!zone || !creation_finish(zone, is_to_start, error))
		return zone;
	zone_release(&zone);
	return NULL;
}

int request_answer(struct request *request, const char *key, cJSON *value)
{
	if (value)
		json_set(request->result, key, value);
	return value ? 0 : -1;
}

int request_answer_text(struct request *request, const char *key, char *text)
{
	scoped_memory char *taken = text;

	return request_answer(request, key, taken ? cJSON_CreateString(taken) : NULL);
}

void request_give_fd(struct request *request, int fd)
{
	request->fds[request->fd_count++] = fd;
}

int request_give_stream(struct request *request, struct error *error)
{
	int pair[2];

	if (vmm_stream_pair(pair, error))
		return -1;
	/* A descriptor that has come shows that one can go back. */
	if (json_is_true(request->params, "inline") && request->reader.fds[0] < 0)
		request->inline_fd = pair[1];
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

static int make_ruling(struct request *request, struct zone *zone, struct error *error)
{
	if (zone->rulings.are_refused)
		return error_set(error, EBUSY, "zone %s is being replaced; try again", zone->name);
	zone->rulings.under_way++;

	int result = request->method->call_on(request, zone, error);

	zone->rulings.under_way--;
	zone->rulings.revision++;
	return result;
}

static int call(const struct method *method, struct request *request, struct error *error)
{
	if (schema_check(request->params, method->params, error))
		return -1;
	if (method->call && method->recording != RECORD_ITSELF)
		request_record(request, NULL);
	if (method->call)
		return method->call(request, error);

	scoped_zone struct zone *zone =
		zones_acquire(json_string(request->params, "zone", ""), error);

	if (!zone)
		return -1;
	request_record(request, zone);
	return (method->is_ruling ? make_ruling : method->call_on)(request, zone, error);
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
	request->caller.has_dialogue = json_is_true(message, "dialogue");
	request->method = method;
	if (!call(method, request, error))
		return 0;
	record_failure(request, error);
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
	struct request request = {.reader = api_reader_open(socket),
				  .result = cJSON_CreateObject(),
				  .caller.socket = socket,
				  .inline_fd = -1};
	struct error error;
	scoped_json cJSON *message = api_read(&request.reader, API_MAX_REQUEST_BYTES,
					      REQUEST_TIMEOUT_SECONDS * 1000, &error);

	if (!message)
		explain_unreadable(&error);
	if (!message || dispatch(&request, message, &error)) {
		bindings_undo(&request);
		send_error(socket, &error, request.exit_code);
	} else {
		if (request.has_replied || !request_reply(&request))
			request_carry_stream(&request);
		bindings_hold(&request);
	}
	close_fds(&request);
	scope_close(&request.inline_fd);
	cJSON_Delete(request.result);
	schema_free_lists(&request.lists);
	api_reader_close(&request.reader);
}
