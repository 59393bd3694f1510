#include "cli/mcp/rpc.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "protocol/api.h"

#define META(key) "io.modelcontextprotocol/" key
#define STATELESS_VERSION "2026-07-28"
#define TOOLS_TTL_MS 3600000
#define INSTRUCTIONS                                                                               \
	"These tools act in an isolated Linux sandbox. It reaches only the hosts that its operator has allowed, and a denial is reported with its remedy. Take a checkpoint before a step that may need undoing."

/* Newest first. */
static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26",
						 "2024-11-05"};

/* NULL unless it can be sent back. */
static const cJSON *id_of(const cJSON *message)
{
	const cJSON *id = cJSON_IsObject(message) ? json_get(message, "id") : NULL;

	return cJSON_IsString(id) || isfinite(cJSON_GetNumberValue(id)) ? id : NULL;
}

static cJSON *begin_reply(const cJSON *id)
{
	cJSON *reply = cJSON_CreateObject();

	json_set_string(reply, "jsonrpc", "2.0");
	json_set(reply, "id", id ? cJSON_Duplicate(id, false) : cJSON_CreateNull());
	return reply;
}

cJSON *rpc_refuse(const cJSON *id, enum rpc_error code, const char *message)
{
	cJSON *reply = begin_reply(id), *details = json_ensure_object(reply, "error");

	json_set_integer(details, "code", code);
	json_set_string(details, "message", message);
	return reply;
}

static cJSON *describe_server(void)
{
	cJSON *server = cJSON_CreateObject();

	json_set_string(server, "name", "alcove");
	json_set_string(server, "version", ALCOVE_VERSION);
	return server;
}

/* Takes the result over. */
static cJSON *answer(const struct rpc_order *order, cJSON *result)
{
	cJSON *reply = begin_reply(order->id);

	if (order->is_stateless) {
		json_set_string(result, "resultType", "complete");
		json_set(json_ensure_object(result, "_meta"), META("serverInfo"),
			 describe_server());
	}
	json_set(reply, "result", result);
	return reply;
}

static cJSON *answer_lastingly(const struct rpc_order *order, cJSON *result)
{
	if (order->is_stateless) {
		json_set_integer(result, "ttlMs", TOOLS_TTL_MS);
		json_set_string(result, "cacheScope", "public");
	}
	return answer(order, result);
}

cJSON *rpc_answer_tool(const struct rpc_order *order, const char *text, bool is_error)
{
	cJSON *result = cJSON_CreateObject(), *content = cJSON_CreateObject();

	json_set_string(content, "type", "text");
	json_set_string(content, "text", text);
	cJSON_AddItemToArray(json_ensure_array(result, "content"), content);
	json_set_bool(result, "isError", is_error);
	return answer(order, result);
}

static cJSON *describe_offer(void)
{
	cJSON *result = cJSON_CreateObject();

	json_ensure_object(json_ensure_object(result, "capabilities"), "tools");
	json_set_string(result, "instructions", INSTRUCTIONS);
	return result;
}

static cJSON *initialize(const cJSON *params)
{
	cJSON *result = describe_offer();
	const char *version = handshake_versions[0];

	for (size_t i = 0; i < ARRAY_LENGTH(handshake_versions); i++)
		if (!strcmp(handshake_versions[i], json_string(params, "protocolVersion", "")))
			version = handshake_versions[i];
	json_set_string(result, "protocolVersion", version);
	json_set(result, "serverInfo", describe_server());
	return result;
}

static cJSON *discover(void)
{
	cJSON *result = describe_offer();

	json_append_string(json_ensure_array(result, "supportedVersions"), STATELESS_VERSION);
	return result;
}

static void describe_arguments(const struct tool *tool, cJSON *schema)
{
	static const char *const types[] = {
		[FIELD_INTEGER] = "integer", [FIELD_NUMBER] = "number", [FIELD_STRING] = "string"};
	cJSON *properties = json_ensure_object(schema, "properties");

	json_set_string(schema, "type", "object");
	json_set_bool(schema, "additionalProperties", false);
	for (const struct field *field = tool->arguments; field->key; field++) {
		cJSON *property = json_ensure_object(properties, field->key);

		json_set_string(property, "type", types[field->type]);
		json_set_string(property, "description", tool->hints[field - tool->arguments]);
		if (field->is_required)
			json_append_string(json_ensure_array(schema, "required"), field->key);
	}
}

static cJSON *list_tools(void)
{
	cJSON *result = cJSON_CreateObject();

	for (const struct tool *tool = tools; tool->name; tool++) {
		cJSON *item = cJSON_CreateObject();

		json_set_string(item, "name", tool->name);
		json_set_string(item, "description", tool->description);
		describe_arguments(tool, json_ensure_object(item, "inputSchema"));
		json_set_bool(json_ensure_object(item, "annotations"), "readOnlyHint",
			      tool->only_reads);
		cJSON_AddItemToArray(json_ensure_array(result, "tools"), item);
	}
	return result;
}

/* Models write null for an argument that they do not give. */
static void drop_nulls(cJSON *object)
{
	for (cJSON *each = object ? object->child : NULL, *next; each; each = next) {
		next = each->next;
		if (cJSON_IsNull(each))
			cJSON_Delete(cJSON_DetachItemViaPointer(object, each));
	}
}

/* Bad arguments are the tool's failure, so that the model hears of them. */
static cJSON *judge_call(struct rpc_order *order, cJSON *params)
{
	const struct tool *tool = tools;
	struct error error;

	while (tool->name && strcmp(tool->name, json_string(params, "name", "")) != 0)
		tool++;
	if (!tool->name) {
		error_set(&error, EINVAL, "unknown tool '%.64s'", json_string(params, "name", ""));
		return rpc_refuse(order->id, RPC_INVALID_PARAMS, error.message);
	}
	drop_nulls(params);

	cJSON *arguments = json_get(params, "arguments") ?: json_ensure_object(params, "arguments");

	if (!cJSON_IsObject(arguments))
		return rpc_refuse(order->id, RPC_INVALID_PARAMS, "'arguments' must be an object");
	drop_nulls(arguments);
	if (schema_check(arguments, tool->arguments, &error))
		return rpc_answer_tool(order, error.message, true);
	order->tool = tool;
	order->arguments = arguments;
	return NULL;
}

static cJSON *check_revision(const cJSON *id, const cJSON *meta)
{
	const char *version = json_string(meta, META("protocolVersion"), NULL);

	if (version && strcmp(version, STATELESS_VERSION) != 0) {
		cJSON *reply =
			rpc_refuse(id, RPC_UNSUPPORTED_VERSION, "unsupported protocol version");
		cJSON *data = json_ensure_object(json_get(reply, "error"), "data");

		json_append_string(json_ensure_array(data, "supported"), STATELESS_VERSION);
		json_set_string(data, "requested", version);
		return reply;
	}
	if (version && cJSON_IsObject(json_get(meta, META("clientCapabilities"))))
		return NULL;
	return rpc_refuse(id, RPC_INVALID_PARAMS,
			  "_meta needs the protocol's version and the client's capabilities");
}

static cJSON *judge_request(struct rpc_order *order, const char *method, cJSON *params)
{
	const cJSON *meta = json_get(params, "_meta");
	bool is_discovery = !strcmp(method, "server/discover");
	cJSON *refusal;

	if (!strcmp(method, "initialize"))
		return answer(order, initialize(params));
	order->is_stateless = is_discovery || json_get(meta, META("protocolVersion"));
	if (order->is_stateless && (refusal = check_revision(order->id, meta)))
		return refusal;
	if (is_discovery)
		return answer_lastingly(order, discover());
	if (!strcmp(method, "ping"))
		return answer(order, cJSON_CreateObject());
	if (!strcmp(method, "tools/list"))
		return answer_lastingly(order, list_tools());
	if (!strcmp(method, "tools/call"))
		return judge_call(order, params);
	return rpc_refuse(order->id, RPC_NO_SUCH_METHOD, "this server has only tools");
}

struct rpc_order rpc_judge(cJSON *message)
{
	struct rpc_order order = {.id = id_of(message)};

	if (!cJSON_IsObject(message))
		message = NULL;

	const char *method = json_string(message, "method", NULL);
	cJSON *params = json_get(message, "params");

	/* This server asks nothing, but to answer an answer could go on for ever. */
	if (!method && (json_get(message, "result") || json_get(message, "error")))
		return order;
	if (!method || strcmp(json_string(message, "jsonrpc", ""), "2.0") != 0 ||
	    (!order.id && json_get(message, "id")))
		order.reply = rpc_refuse(
			order.id, RPC_INVALID_REQUEST,
			"a request needs \"jsonrpc\": \"2.0\", a method, and a string or a number as its id");
	else if (order.id && params && !cJSON_IsObject(params))
		order.reply =
			rpc_refuse(order.id, RPC_INVALID_PARAMS, "'params' must be an object");
	else if (order.id)
		order.reply = judge_request(&order, method, params);
	else if (!strcmp(method, "notifications/cancelled") && cJSON_IsObject(params))
		order.cancelled_id = json_get(params, "requestId");
	return order;
}

cJSON *rpc_parse(const char *line, size_t length, cJSON **refusal)
{
	struct error error;

	*refusal = NULL;
	if (strspn(line, " \t\r") == length)
		return NULL;
	error_set(&error, EINVAL, "malformed JSON: it holds a NUL byte");

	cJSON *value = strlen(line) == length ? json_parse(line, &error) : NULL;

	if (value)
		return value;

	/* A \u0000 is good JSON that no string here can hold, and its sender awaits an answer. */
	scoped_json cJSON *lenient = cJSON_Parse(line);

	*refusal = rpc_refuse(id_of(lenient), RPC_PARSE_ERROR, error.message);
	return NULL;
}
