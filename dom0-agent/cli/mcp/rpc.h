/*
 * The Model Context Protocol's messages, with no I/O. It speaks the revisions that open with
 * "initialize", and 2026-07-28, in which each request names its revision. Neither needs state here.
 */
#ifndef ALCOVE_CLI_MCP_RPC_H
#define ALCOVE_CLI_MCP_RPC_H

#include "cli/mcp/tools.h"

enum rpc_error {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_NO_SUCH_METHOD = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_INTERNAL_ERROR = -32603,
	RPC_UNSUPPORTED_VERSION = -32022,
};

/* What a message asks for: at most one of the first three. The rest point into the message. */
struct rpc_order {
	cJSON *reply; /* to send, and to delete */
	const cJSON *cancelled_id;
	const struct tool *tool;
	const cJSON *id, *arguments;
	bool is_stateless;
};

/* Returns a message or a batch of them. Otherwise there is a refusal to send, or a blank line. */
cJSON *rpc_parse(const char *line, size_t length, cJSON **refusal);

struct rpc_order rpc_judge(cJSON *message);

cJSON *rpc_answer_tool(const struct rpc_order *order, const char *text, bool is_error);

/* id may be NULL. */
cJSON *rpc_refuse(const cJSON *id, enum rpc_error code, const char *message);

#endif
