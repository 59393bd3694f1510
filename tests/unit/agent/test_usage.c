/* Policies that are suggested from made-up logs. */
#include "check.h"

#include "agent/audit/report/usage.h"
#include "agent/model/config.h"

static const struct subject zone = {
	"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", "job"};
static const struct subject other = {
	"bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb", "job"};
static struct usage *usage;

static void record_of(const struct subject *subject, const char *type, const char *members)
{
	struct link last = record_origin();
	scoped_memory char *text = memory_printf("{%s}", members);
	scoped_json cJSON *details = json_of(text);
	scoped_memory char *body = record_make_body(subject, type, details);
	scoped_memory char *line = record_chain(&last, body);

	usage_take(usage, line);
}

static void allowed(const char *protocol, const char *host, int port, const char *request)
{
	scoped_memory char *members =
		memory_printf("'protocol':'%s','host':'%s','port':%d,'%s':'%s'", protocol, host,
			      port, request ? "request" : "unused", request ?: "");

	record_of(&zone, "allowed", members);
}

static int begin(void **state)
{
	(void)state;
	usage = usage_begin(&zone);
	record_of(&zone, "defined", "");
	return 0;
}

/* Every suggestion must also be a policy that a zone can be given. */
static void assert_suggests(const char *members, int note_count)
{
	scoped_memory char *text =
		memory_printf("{'image':'a','policy':{'version':1,%s}}", members);
	scoped_json cJSON *expected = json_of(text), *result = cJSON_CreateObject();
	struct error error;

	usage_end(usage, NULL, result);

	scoped_memory char *ours = cJSON_PrintUnformatted(json_get(result, "policy"));
	scoped_memory char *theirs = cJSON_PrintUnformatted(json_get(expected, "policy"));
	scoped_config struct zone_config *config = config_decode(expected, &error);

	assert_string_equal(ours, theirs);
	assert_non_null(config);
	assert_int_equal(cJSON_GetArraySize(json_get(result, "notes")), note_count);
}

static void each_use_gets_the_least_that_allows_it(void **state)
{
	(void)state;
	allowed("dns", "a.test", 0, NULL);
	allowed("tcp", "a.test", 443, NULL);
	allowed("tcp", "a.test", 443, NULL);
	allowed("icmp", "a.test", 0, NULL);
	allowed("udp", "10.1.2.3", 123, NULL);
	allowed("icmp", "10.1.2.4", 0, NULL);
	allowed("dns", "b.test", 0, NULL);
	allowed("dns", "_http._tcp.a.test", 0, NULL);
	allowed("dns", "4.3.2.1.in-addr.arpa", 0, NULL);
	record_of(&zone, "allowed", "'protocol':'tcp','host':'db','port':5432,'network':'lan'");
	record_of(&other, "allowed", "'protocol':'tcp','host':'c.test','port':80");
	assert_suggests("'allow':['10.1.2.3:123/udp','10.1.2.4:9','a.test:443','b.test']", 0);
}

static void a_host_cannot_pass_for_a_wider_rule(void **state)
{
	static const char *const hosts[] = {
		"public", "*.test", "0.0.0.0/0", "a.test:22", "GET https://a.test/*", ""};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(hosts); i++) {
		allowed("tcp", hosts[i], 80, NULL);
		allowed("dns", hosts[i], 0, NULL);
	}
	allowed("tcp", "10.0.0.1", 0, NULL);
	allowed("dns", "10.0.0.2", 0, NULL);
	assert_suggests("'allow':[]", 0);
}

static void requests_stand_in_place_of_their_host(void **state)
{
	scoped_memory char *long_one = memory_printf("PUT /files/%0156d", 0);

	(void)state;
	allowed("tcp", "a.test", 443, NULL);
	allowed("tcp", "a.test", 443, "GET /v1/models");
	allowed("tcp", "a.test", 443, long_one);
	allowed("tcp", "b.test", 8443, "GET /fine");
	allowed("tcp", "b.test", 8443, "GET /..%2Fodd");
	assert_suggests(
		"'allow':['GET https://a.test/v1/models','PUT https://a.test/files/*','b.test:8443']",
		0);
}

static void too_many_paths_give_way_to_their_folders(void **state)
{
	(void)state;
	for (int i = 0; i < GATEWAY_MAX_RULES; i++) {
		scoped_memory char *request = memory_printf("GET /v1/items/%d/text", i);

		allowed("tcp", "a.test", 443, request);
	}
	allowed("tcp", "a.test", 443, "POST /login");
	assert_suggests("'allow':['GET https://a.test/v1/items/*','POST https://a.test/login']", 1);
}

static void used_secrets_and_all_limits_are_kept(void **state)
{
	(void)state;
	record_of(
		&zone, "command",
		"'params':{'config':{'secrets':['A=KEY','IDLE'],'policy':{'allow':['public'],'limits':{'bytes_out':'1m'},'secrets':[{'name':'B','requests':5}]}}}");
	record_of(&zone, "secret-used", "'secret':'A'");
	record_of(&zone, "secret-used", "'secret':'B'");
	assert_suggests(
		"'allow':[],'secrets':[{'name':'A','env':'KEY'},{'name':'B','requests':5}],'limits':{'bytes_out':'1m'}",
		0);
}

static void denials_and_gaps_are_told_of(void **state)
{
	(void)state;
	record_of(&zone, "denied", "'protocol':'tcp','host':'a.test','port':80");
	record_of(&zone, "omitted", "'of':'allowed','count':3");
	assert_suggests("'allow':[]", 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(each_use_gets_the_least_that_allows_it, begin),
		cmocka_unit_test_setup(a_host_cannot_pass_for_a_wider_rule, begin),
		cmocka_unit_test_setup(requests_stand_in_place_of_their_host, begin),
		cmocka_unit_test_setup(too_many_paths_give_way_to_their_folders, begin),
		cmocka_unit_test_setup(used_secrets_and_all_limits_are_kept, begin),
		cmocka_unit_test_setup(denials_and_gaps_are_told_of, begin),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
