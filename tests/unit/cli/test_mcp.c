/* The messages of alcove mcp, and its bounds on output. */
#include "../agent/check.h"

#include "base/scope.h"
#include "cli/mcp/rpc.h"
#include "cli/mcp/sandbox.h"
#include "cli/mcp/standing.h"

#define REQUEST(rest) "{'jsonrpc':'2.0','id':7," rest "}"
#define CALL(params) REQUEST("'method':'tools/call','params':{" params "}")
#define STATELESS(method, version, more)                                                           \
	REQUEST("'method':'" method "','params':{'_meta':{"                                        \
		"'io.modelcontextprotocol/protocolVersion':'" version "'" more "}}")
#define CAPABILITIES ",'io.modelcontextprotocol/clientCapabilities':{}"

static cJSON *message;
static struct rpc_order order;

static void swap(char *text, char from, char to)
{
	while ((text = strchr(text, from)))
		*text++ = to;
}

/* Returns the reply, or "". Both have ' for ". */
static const char *send_line(const char *written)
{
	static char reply[16384];
	scoped_memory char *line = strdup(written);
	cJSON *refusal;

	swap(line, '\'', '"');
	cJSON_Delete(message);
	message = rpc_parse(line, strlen(line), &refusal);
	order = message ? rpc_judge(message) : (struct rpc_order){.reply = refusal};
	*reply = '\0';
	if (order.reply)
		assert_true(cJSON_PrintPreallocated(order.reply, reply, sizeof(reply), false));
	cJSON_Delete(order.reply);
	swap(reply, '"', '\'');
	return reply;
}

static void each_line_gets_its_reply(void **state)
{
	static const char *const lines[][2] = {
		{REQUEST("'method':'ping'"), "{'jsonrpc':'2.0','id':7,'result':{}}"},
		{"{'jsonrpc':'2.0','id':'a','method':'ping'}", "'id':'a','result'"},
		{REQUEST("'method':'initialize','params':{'protocolVersion':'2024-11-05'}"),
		 "'protocolVersion':'2024-11-05'"},
		{REQUEST("'method':'initialize','params':{'protocolVersion':'1'}"),
		 "'protocolVersion':'2025-11-25'"},
		{REQUEST("'method':'tools/list'"), "'required':['path','content']"},
		{STATELESS("server/discover", "2026-07-28", CAPABILITIES),
		 "'supportedVersions':['2026-07-28']"},
		{STATELESS("tools/list", "2026-07-28", CAPABILITIES), "'resultType':'complete'"},
		{STATELESS("tools/list", "2030-01-01", CAPABILITIES), "'code':-32022"},
		{STATELESS("tools/list", "2026-07-28", ""), "'code':-32602"},
		{REQUEST("'method':'resources/list'"), "'id':7,'error':{'code':-32601"},
		{"{'id':", "'id':null,'error':{'code':-32700"},
		{CALL("'name':'\\u0000'"), "'id':7,'error':{'code':-32700"},
		{"[]", "'code':-32600"},
		{"{'id':7,'method':'ping'}", "'id':7,'error':{'code':-32600"},
		{"{'jsonrpc':'2.0','id':null,'method':'ping'}", "'code':-32600"},
		{REQUEST("'method':'ping','params':[1]"), "'code':-32602"},
		{CALL("'name':'allow'"), "'code':-32602,'message':'unknown tool 'allow''"},
		{CALL("'name':'checkpoint','arguments':3"), "'code':-32602"},
		{CALL("'name':'run_command'"), "'isError':true"},
		{CALL("'name':'run_command','arguments':{'command':['id']}"), "'isError':true"},
		{CALL("'name':'run_command','arguments':{'command':'','timeout':0}"),
		 "'isError':true"},
		{CALL("'name':'run_command','arguments':{'command':'id','user':'root'}"),
		 "'isError':true"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(lines); i++) {
		const char *reply = send_line(lines[i][0]);

		if (!strstr(reply, lines[i][1]) || order.tool)
			fail_msg("%s got %s", lines[i][0], reply);
	}
}

static void only_a_request_is_answered_or_run(void **state)
{
	(void)state;
	assert_string_equal(send_line(" \r"), "");
	assert_string_equal(send_line(REQUEST("'result':{}")), "");
	assert_string_equal(
		send_line("{'jsonrpc':'2.0','method':'tools/call','params':{'name':'rollback'}}"),
		"");
	assert_null(order.tool);
	assert_string_equal(send_line("{'jsonrpc':'2.0','method':'notifications/cancelled',"
				      "'params':{'requestId':4}}"),
			    "");
	assert_int_equal(cJSON_GetNumberValue(order.cancelled_id), 4);
	assert_string_equal(
		send_line(CALL("'name':'run_command','arguments':{'command':'id','input':null}")),
		"");
	assert_ptr_equal(order.tool, &tools[0]);
	assert_string_equal(json_string(order.arguments, "command", ""), "id");
}

static void an_excerpt_keeps_both_ends(void **state)
{
	scoped_command struct command command = {0};
	scoped_memory char *text = NULL;
	size_t length;
	FILE *stream = open_memstream(&text, &length);

	(void)state;
	excerpt_add(&command.output, "a\0", 2);
	for (int i = 0; i < 100000; i++)
		excerpt_add(&command.output, "0123456789", 10);
	excerpt_print_lines(&command.output, stream);
	assert_int_equal(fclose(stream), 0);
	assert_memory_equal(text, "a\uFFFD012", 7);
	assert_non_null(strstr(text, "01\n[967234 bytes left out]\n67"));
	assert_string_equal(text + length - 3, "89\n");
	assert_in_range(length, 2 * EXCERPT_HALF_BYTES, 2 * EXCERPT_HALF_BYTES + 40);
}

static void a_rollback_undoes_no_restriction(void **state)
{
	/* Then, now, and the reason for a refusal. */
	static const char *const cases[][3] = {
		{"{}", "{'zone':{'state':'suspended'}}", "is suspended"},
		{"{}", "{'zone':{'state':'suspended','config':{'idle_suspend_ms':9}}}"},
		{"{'zone':{'config':{'cpus':1}}}", "{'zone':{'config':{'cpus':0.5}}}", "cpus"},
		{"{'zone':{'config':{'cpus':1}}}", "{'zone':{'config':{'cpus':1}}}"},
		{"{}", "{'zone':{'config':{'pids_limit':9}}}", "pids_limit"},
		{"{'network':{'networks':[{'name':'n'}]}}", "{}", "network n"},
		{"{'network':{'networks':[{'name':'n'}]}}",
		 "{'network':{'networks':[{'name':'m'},{'name':'n'}]}}"},
		{"{'network':{'rules':[{'rule':'a'}]}}", "{}", "a, which was revoked"},
		{"{}", "{'network':{'refusals':[{'rule':'a'}]}}", "denied a"},
		{"{}",
		 "{'network':{'refusals':[{'rule':'a','expires':'2001-01-01T00:00:00.000Z'}]}}"},
		{"{}", "{'zone':{'config':{'policy':{'on_denials':{}}}},'network':{'denied':1}}",
		 "on_denials"},
		{"{}", "{'zone':{'config':{'policy':{'on_denials':{}}}},'network':{'denied':0}}"},
		{"{}", "{'network':{'denied':1}}"},
	};
	struct error error;

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		scoped_json cJSON *then = json_of(cases[i][0]), *now = json_of(cases[i][1]);
		int result = standing_check_return(then, now, &error);

		if (cases[i][2])
			assert_refused(result, &error, cases[i][2]);
		else
			assert_int_equal(result, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_rollback_undoes_no_restriction),
		cmocka_unit_test(each_line_gets_its_reply),
		cmocka_unit_test(only_a_request_is_answered_or_run),
		cmocka_unit_test(an_excerpt_keeps_both_ends),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
