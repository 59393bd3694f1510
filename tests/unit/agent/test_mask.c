/* What the audit log shows of commands, labels and messages. */
#include "check.h"

#include "agent/audit/mask.h"
#include "agent/audit/redact.h"
#include "agent/audit/seal.h"
#include "base/units.h"

#define HEX "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b"
#define RANDOM "q8Zr2LmX0vTb7KpW4nYc1HdJ"

/* A text with each credential in [[ ]] gives the text itself, or what is to be shown of it. */
static char *unmark(const char *marked, bool is_shown)
{
	char *text = memory_zeroed(strlen(marked) + 1), *end = text;

	for (const char *open; (open = strstr(marked, "[[")); marked = strstr(open, "]]") + 2) {
		end = mempcpy(end, marked, (size_t)(open - marked));
		end = is_shown ? stpcpy(end, MASK)
			       : mempcpy(end, open + 2, (size_t)(strstr(open, "]]") - open - 2));
	}
	stpcpy(end, marked);
	return text;
}

/* Words have ^ between them. */
static cJSON *split(const char *marked, bool is_shown)
{
	scoped_memory char *text = unmark(marked, is_shown);
	cJSON *words = cJSON_CreateArray();

	for (char *rest = text, *word; (word = strsep(&rest, "^"));)
		json_append_string(words, word);
	return words;
}

static void check_commands(const char *const *commands, size_t count)
{
	int failures = 0;

	for (size_t i = 0; i < count; i++) {
		scoped_json cJSON *words = split(commands[i], false);
		scoped_json cJSON *expected = split(commands[i], true), *masked = mask_words(words);
		scoped_memory char *text = cJSON_PrintUnformatted(masked);

		if (!cJSON_Compare(masked, expected, true)) {
			print_error("%s gave %s\n", commands[i], text);
			failures++;
		}
	}
	assert_int_equal(failures, 0);
}

static void credentials_in_arguments_are_masked(void **state)
{
	static const char *const commands[] = {
		"app^--password^[[two words]]^--verbose",
		"app^--api-key=[[a b;c]]^-token^[[-x]]^--client-secret^[[x]]",
		"env^DB_PASSWORD=[[a b]]^PGPASSWORD=[[x]]^MYSQL_PWD=[[x]]^authToken=[[x]]^psql",
		"java^-Dspring.datasource.password=[[x]]^-jar^app.jar",
		"helm^--set^db.password=[[x]]",
		"curl^-H^Authorization: Bearer [[abc]]^-H^X-Api-Key: [[a b]]^https://a.test/",
		"curl^--header=Cookie: [[a=1; b=2]]^-HPRIVATE-TOKEN:[[x]]",
		"curl^-u^me:[[p w]]^--user=me:[[x]]^-ume:[[x]]^-su^me:[[x]]",
		"curl^https://a.test/v1?q=cats&api_key=[[x]]&page=2",
		"curl^-d^{\"user\": \"me\", \"password\": \"[[a \\\" b]]\", \"n\": 1}",
		"git^clone^https://me:[[p@ss/w:rd]]@a.test/repo.git",
		"app^redis://:[[x]]@cache:6379/0^me:[[x]]@tcp(db)/app",
		"app^Server=db;Uid=me;Pwd=[[x]];Database=app",
		"mysql^-uroot^-p[[hunter2]]^app",
		"/usr/bin/sshpass^-p^[[x]]^true",
		"docker^login^-u^me^-p^[[x]]",
		"redis-cli^-a^[[x]]^ping",
		"redis-server^--requirepass^[[x]]",
		"aws^configure^set^aws_secret_access_key^[[x]]",
		"psql^-c^ALTER USER me PASSWORD '[[x y]]'",
		"mysql^-e^CREATE USER me IDENTIFIED BY '[[x]]'",
		"echo^sk-[[ant-api03-abcdefgh]]^ghp_[[0123456789abcdef]]^AKIA[[IOSFODNN7EXAMPLE]]",
		"echo^[[JBSWYDPEHPK3PXPMFRGGZDFMZTWQ2LKN]]",
		"echo^eyJ[[hbGciOiJub25lIn0.eyJhIjoxfQ.c2ln]]",
		"echo^[[" RANDOM "]]^[[" HEX "]]^[[wJalrXUtnF3MI/K7MdENG/bPx4fiCYe9aMpL2KEy]]",
		"curl^https://hooks.a.test/services/team/channel/and/more/[[q8Zr2LmX0vTb7KpW4nYc1HdJ]]",
		"echo^-----BEGIN RSA PRIVATE KEY-----[[\nabc\n]]-----END RSA PRIVATE KEY-----",
	};

	(void)state;
	check_commands(commands, ARRAY_LENGTH(commands));
}

static void credentials_in_scripts_are_masked(void **state)
{
	static const char *const commands[] = {
		"sh^-c^TOKEN=[[x]] make deploy && export API_KEY='[[a b]]'; echo done",
		"bash^-euc^app --password [[x]] --port 80 | tee log",
		"sh^-c^app --password \"[[a b]]\" --token=[[a\\ b]] --secret [[pa\"ss]] next",
		"sh^-c^curl -H 'Authorization: Basic [[bWU6eA==]]' -u 'me:[[a b]]' https://a.test/",
		"sh^-c^curl \"https://a.test/?token=[[x]]\" -o out",
		"sh^-c^curl -d \"{\\\"secret\\\":\\\"[[x]]\\\"}\" a.test",
		"sh^-c^mysql -p[[x]] app; mkdir -p /data",
		"sh^-c^echo password: [[x]]\necho next",
	};

	(void)state;
	check_commands(commands, ARRAY_LENGTH(commands));
}

static void ordinary_commands_stay_readable(void **state)
{
	static const char *const commands[] = {
		"sh^-c^trap 'exit 0' TERM; sleep 1000000 & wait",
		"dd^if=/dev/zero^of=/dev/shm/big^bs=1M^count=200",
		"make^-j8^CC=x86_64-linux-gnu-gcc-12^PWD=/src^npm_config_registry=https://a.test",
		"mkdir^-p^/var/lib/postgresql/16/main",
		"ssh^-p^2222^-i^/run/keys/id_ed25519^git@a.test:org/repo.git",
		"mysql^-p^app",
		"perl^-MHTML::Token::Tag",
		"app^--key-file^/etc/tls.pem^--password-stdin^-u^1000:1000^--max-tokens=100",
		"app^--no-password^app^--auth^--verbose^--author=me^--keyboard^us",
		"git^checkout^" HEX,
		"crane^pull^a.test:5000/app:1.2@sha256:" HEX HEX,
		"cat^/run/containerd/io.containerd.runtime.v2.task/k8s.io/" HEX "/log.json",
		"app^--commit^" HEX "^550e8400-e29b-41d4-a716-446655440000",
		"java^org.acme.AbstractSingletonProxyFactoryBean^src/Main/Java/HTTPServerTest2.java",
		"pip^install^torch-2.1.0+cu118-cp310-cp310-manylinux2014_x86_64.whl",
		"npm^install^@types/node@20^http://a.test:4873/@scope/pkg",
		"sh^-c^curl -H \"Authorization: Bearer $API_KEY\" --token \"${TOKEN}\" a.test",
		"echo^no such secret: 'KEY'^/run/secret:/secret^",
	};

	(void)state;
	check_commands(commands, ARRAY_LENGTH(commands));
}

/* With any more than linear time, the test program would be stopped. */
static void the_longest_command_is_masked_in_time(void **state)
{
	static const char *const pieces[] = {
		":",	  "a:@",      "token=",		  "key:", "--key '",
		"key=\"", "curl -u ", "PRIVATE KEY-----", "a-",	  "key=\\\""};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(pieces); i++) {
		scoped_memory char *text = memory_zeroed(MIB + KIB);

		for (char *end = text; end < text + MIB;)
			end = stpcpy(end, pieces[i]);

		scoped_memory char *masked = mask_text(text);

		assert_int_equal(masked[0], text[0]);
	}
}

static void params_are_masked_wherever_they_hold_a_command(void **state)
{
	struct error error;
	scoped_seal_key EVP_PKEY *key = seal_make_key(&error), *other = seal_make_key(&error);
	scoped_json cJSON *params = json_of(
		"{'zone':'" HEX "','value':'v','config':{'image':'me:pw@a.test/i','env':['A=b'],"
		"'entrypoint':['mysql'],'command':['-px'],'labels':{'db.password':'x','team':'a'}},"
		"'bundle':{'annotations':{'sandbox-id':'" HEX "','note':'" RANDOM "',"
		"'applied':'{\\'name\\':\\'A\\',\\'value\\':\\'b\\'}'},"
		"'mounts':[{'options':['ro','password=x']}]},'settings':{'args':['ls','-l']}}");
	scoped_json cJSON *digests = cJSON_CreateObject();
	scoped_json cJSON *shown = redact_params(params, key, digests);
	scoped_json cJSON *command = json_of("['mysql','-px']"), *label = json_of("['x']");
	scoped_json cJSON *of_command = redact_digest(command, key);
	scoped_json cJSON *of_label = redact_digest(label, key);
	scoped_json cJSON *on_another_host = redact_digest(command, other);

	(void)state;
	assert_json(
		shown,
		"{'zone':'" HEX "','config':{'image':'me:***@a.test/i','env':['A'],"
		"'entrypoint':['mysql'],'command':['-p***'],"
		"'labels':{'db.password':'***','team':'a'}},"
		"'bundle':{'annotations':{'sandbox-id':'" HEX "','note':'***',"
		"'applied':'{\\'name\\':\\'A\\',\\'value\\':\\'***\\'}'},"
		"'mounts':[{'options':['ro','password=***']}]},'settings':{'args':['ls','-l']}}");
	assert_string_equal(json_string(digests, "command", ""), of_command->valuestring);
	assert_string_equal(json_string(json_get(digests, "labels"), "db.password", ""),
			    of_label->valuestring);
	assert_int_equal(cJSON_GetArraySize(json_get(digests, "annotations")), 2);
	assert_string_not_equal(of_command->valuestring, of_label->valuestring);
	assert_string_not_equal(of_command->valuestring, on_another_host->valuestring);
}

static void health_checks_and_the_labels_of_volumes_are_masked(void **state)
{
	static const char *const cases[][3] = {
		{"{'config':{'healthcheck':{'test':['CMD-SHELL','curl -u me:pw a.test']}}}",
		 "{'config':{'healthcheck':{'test':['CMD-SHELL','curl -u me:*** a.test']}}}",
		 "healthcheck"},
		{"{'config':{'healthcheck':{'test':['CMD','mysql','-px']}}}",
		 "{'config':{'healthcheck':{'test':['CMD','mysql','-p***']}}}", "healthcheck"},
		{"{'labels':{'token':'x','team':'a'}}", "{'labels':{'token':'***','team':'a'}}",
		 "labels"},
	};
	struct error error;
	scoped_seal_key EVP_PKEY *key = seal_make_key(&error);

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		scoped_json cJSON *params = json_of(cases[i][0]), *digests = cJSON_CreateObject();
		scoped_json cJSON *shown = redact_params(params, key, digests);

		assert_json(shown, cases[i][1]);
		assert_non_null(json_get(digests, cases[i][2]));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(credentials_in_arguments_are_masked),
		cmocka_unit_test(credentials_in_scripts_are_masked),
		cmocka_unit_test(ordinary_commands_stay_readable),
		cmocka_unit_test(the_longest_command_is_masked_in_time),
		cmocka_unit_test(params_are_masked_wherever_they_hold_a_command),
		cmocka_unit_test(health_checks_and_the_labels_of_volumes_are_masked),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
