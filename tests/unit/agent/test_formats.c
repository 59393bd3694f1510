/* Bytes that others depend on. Each expected value was made by the release 9a54a07. */
#include "configs.h"
#include "folder.h"

#include "agent/features/secrets/secrets.h"
#include "agent/model/egress.h"

static struct error error;

static char *with_double_quotes(const char *text)
{
	char *copy = memory_printf("%s", text);

	for (char *quote = copy; (quote = strchr(quote, '\''));)
		*quote = '"';
	return copy;
}

static void assert_policy_text(const char *members, const char *expected)
{
	scoped_config struct zone_config *config = config_of(members);
	scoped_memory struct gateway_rules *rules = memory_zeroed(sizeof(*rules));

	assert_int_equal(egress_load_first(config, rules, &error), 0);

	scoped_memory char *text = egress_policy_text(config, rules, NULL),
			   *wanted = with_double_quotes(expected);

	assert_string_equal(text, wanted);
}

static void the_text_behind_a_policys_digest_never_changes(void **state)
{
	(void)state;
	assert_policy_text("", "{'allow':[],'network':'gateway','version':1}\n");
	assert_policy_text("'network':'none'", "{'allow':[],'network':'none','version':1}\n");
	assert_policy_text(
		"'allow':['B.example:443','10.0.0.0/8'],'publish':['81:80','53:53/udp'],"
		"'secrets':['K=V','A'],'policy':{'on_denials':{'count':3000000000,'action':'kill'},"
		"'allow':['GET https://a.example/x/*'],'allow_own_keys':false,"
		"'limits':{'bytes_out':'1.5 GiB','connections':1e1},"
		"'secrets':[{'requests':5,'name':'K','expires_after':'90m'}]}",
		"{'allow':['10.0.0.0/8','GET https://a.example/x/*','b.example:443'],"
		"'allow_own_keys':false,'limits':{'bytes_out':'1.5 GiB','connections':10},"
		"'network':'gateway','on_denials':{'action':'kill','count':3000000000},"
		"'publish':['53:53/udp','81:80'],"
		"'secrets':['A','K=V',{'expires_after':'90m','name':'K','requests':5}],'version':1}\n");
}

/* What is said about it is authenticated, as cJSON prints it. */
static void a_stored_secret_still_decrypts(void **state)
{
	scoped_memory char *key = memory_printf("%s/key", folder);
	scoped_memory char *stored = with_double_quotes(
		"{'about':{'name':'KEY','hosts':['api.example','*.b.example:8443'],"
		"'header':'Authorization','image_digest':null,'namespaces':['ci'],"
		"'updated':'2026-01-02T03:04:05.678Z'},'value':'6d28b06897d8c3d3e009ca595520358c"
		"d29747b61cce419ef4b25c288687ef9f38d1f361fcc174b9e1','version':1}");
	char value[GRANT_VALUE_BYTES] = "";

	(void)state;
	assert_int_equal(file_replace(folder_fd, "KEY.json", stored, false, &error), 0);
	assert_int_equal(
		file_replace(folder_fd, "key",
			     "6f5a4809f86b32231b60c2701815f8c8d183904b1df1b28feb20b804e228f295",
			     false, &error),
		0);
	assert_int_equal(secrets_start(folder, key, &error), 0);
	cJSON_Delete(secrets_decrypt("KEY", value, &error));
	assert_string_equal(value, "made-up-value");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_text_behind_a_policys_digest_never_changes),
		folder_test(a_stored_secret_still_decrypts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
