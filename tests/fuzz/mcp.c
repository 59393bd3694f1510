/* The input is a line that a client sends to alcove mcp. */
#include "base/scope.h"
#include "cli/mcp/rpc.h"
#include "fuzz.h"

static void check_reply(cJSON *taken)
{
	scoped_json cJSON *reply = taken;
	scoped_memory char *text = cJSON_PrintUnformatted(reply);
	scoped_json cJSON *again = cJSON_Parse(text);

	REQUIRE(!strchr(text, '\n') && json_get(again, "id"));
	REQUIRE(!json_get(again, "result") != !json_get(again, "error"));
}

static void check_message(cJSON *message)
{
	struct rpc_order order = rpc_judge(message);

	REQUIRE(!!order.reply + !!order.tool + !!order.cancelled_id <= 1);
	if (order.id && json_get(message, "method") && !json_get(message, "result") &&
	    !json_get(message, "error"))
		REQUIRE(order.reply || order.tool);
	if (order.tool) {
		REQUIRE(order.id);
		REQUIRE(!schema_check(order.arguments, order.tool->arguments, &(struct error){0}));
		check_reply(rpc_answer_tool(&order, "a\nb", false));
	}
	if (order.reply)
		check_reply(order.reply);
}

FUZZ(input)
{
	scoped_memory char *line = calloc(input->length + 1, 1);
	size_t length = input->length;
	cJSON *refusal;

	input_fill(input, line, length);

	scoped_json cJSON *value = rpc_parse(line, length, &refusal);

	if (refusal)
		check_reply(refusal);
	if (value)
		check_message(value);
	for (cJSON *each = value && cJSON_IsArray(value) ? value->child : NULL; each;
	     each = each->next)
		check_message(each);
}
