/* What a zone's config may hold. */
#include "configs.h"

#include <signal.h>

#include "policy/names.h"

static struct error error;

static void good_configs_pass(void **state)
{
	static const char *const members[] = {
		"'name':'a.b_c-1','hostname':'h','workdir':'/a b','env':['A=']",
		"'cpus':0.01,'memory_bytes':6291456,'disk_bytes':16777216",
		"'restart':'on-failure','max_restarts':3,'stop_signal':'sigquit'",
		"'ulimits':{'nofile':{'soft':1,'hard':-1}},'cap_add':['all','cap_bpf']",
		"'extra_hosts':['a:10.0.0.1','b=[::1]','c:::1'],'network':'none'",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(members); i++)
		config_release(&(struct zone_config *){config_of(members[i])});
}

static void bad_configs_name_the_cause(void **state)
{
	static const char *const cases[][2] = {
		{"'tyt':true", "unknown key 'tyt'; did you mean 'tty'?"},
		{"'seccomp':'off'", "not one of: builtin, unconfined"},
		{"'seccomp_profile':{}", "seccomp: 'defaultAction' is missing"},
		{"'seccomp':'builtin','seccomp_profile':{}", "give either"},
		{"'audiences':['']", "audiences: '' must be printable ASCII"},
		{"'audiences':['a','b','c','d','e','f','g','h','i','j','k','l','m','n','o','p','q']",
		 "1 to 16 audiences"},
		{"'image':'again'", "'image' is given twice"},
		{"'tty':'yes'", "tty: must be true or false"},
		{"'command':'ls'", "command: must be an array"},
		{"'command':[1]", "command: must be a string"},
		{"'labels':['a']", "labels: must be an object"},
		{"'cpus':0", "cpus: must be from 0.01 to 64, not 0"},
		{"'memory_bytes':1e999", "memory_bytes: must be from"},
		{"'pids_limit':1.5", "must be a whole number"},
		{"'memory_bytes':4096", "4 KiB is too little memory"},
		{"'disk_bytes':4096", "from 16 MiB to 1 TiB"},
		{"'name':'../x'", "name: '../x' must be"},
		{"'name':''", "name: '' must be"},
		{"'env':['A']", "not NAME=VALUE"},
		{"'workdir':'here'", "absolute path"},
		{"'tmpfs':['/:size=1m']", "absolute path below /"},
		{"'sysctls':{'../x':'1'}", "sysctls: '../x'"},
		{"'extra_hosts':['a:b']", "with an IP address"},
		{"'extra_hosts':['a\\nb:1.2.3.4']", "must be a letter"},
		{"'cap_drop':['FLY']", "'FLY' is not a capability"},
		{"'ulimits':{'files':{'soft':1,'hard':1}}", "'files' is not a limit"},
		{"'ulimits':{'core':{'soft':-1,'hard':1}}", "above its hard limit"},
		{"'ulimits':{'core':{'soft':1}}", "'hard' is missing"},
		{"'restart':'often'", "not one of: no, always"},
		{"'restart':'always','auto_remove':true", "drop --rm or --restart"},
		{"'restart':'always','max_restarts':2", "takes a count"},
		{"'network':'host'", "gateway"},
		{"'stop_signal':15", "stop_signal: must be a string"},
		{"'policy':{'limits':{'bandwidth':'0'}}", "leave it out for no limit"},
		{"'policy':{'secrets':[{'name':'A'},{'name':'A'}]}", "'A' is given twice"},
		{"'secrets':['A=X','B=X']", "the variable X is set twice"},
		{"'secrets':['a','b','c','d','e','f','g','h','i','j','k','l','m','n','o','p','q','r']",
		 "16 secrets at most"},
		{"'isolation':'alone'", "shared, dedicated"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_config_refused(cases[i][0], cases[i][1]);
}

static void a_fraction_of_a_cpu_takes_a_whole_vcpu(void **state)
{
	scoped_config struct zone_config *fraction = config_of("'cpus':1.25");

	(void)state;
	assert_int_equal(fraction->size.vcpus, 2);
}

static void a_key_that_is_left_out_has_its_default(void **state)
{
	scoped_config struct zone_config *config = config_of("");

	(void)state;
	assert_int_equal(config->size.vcpus, 1);
	assert_int_equal(config->size.memory_bytes, 512 << 20);
	assert_int_equal(config->stop_timeout, 10);
	assert_int_equal(config->policy.limits.connections, 1024);
	assert_int_equal(
		config_fill_rates(config->rates, (struct vmm_rates){.disk_bytes = 7}).disk_bytes,
		7);
	assert_true(config_has_gateway(config) && config->restart == RESTART_NO &&
		    !config->entrypoint.each);
}

static void each_kind_of_value_reaches_its_member(void **state)
{
	scoped_config struct zone_config *config = config_of(
		"'tty':true,'restart':'on-failure','labels':{'a':'1','b':'2'},'stop_signal':'quit',"
		"'ulimits':{'core':{'soft':1,'hard':-1}},'rates':{'disk_bytes':'0'},'entrypoint':[],"
		"'secrets':['K=V','K=V','L'],'policy':{'on_denials':{'count':3,'action':'kill'},"
		"'secrets':[{'name':'K','env':'U','expires_after':'2s'},{'name':'M'}]}");
	const struct wanted_secret *secrets = config->wanted_secrets.each;

	(void)state;
	assert_true(config->process.tty && config->restart == RESTART_ON_FAILURE &&
		    config->stop_signal == SIGQUIT);
	assert_string_equal(config->labels.each[1].key, "b");
	assert_string_equal(config->labels.each[1].value, "2");
	assert_string_equal(config->ulimits.each[0].name, "core");
	assert_int_equal(config->ulimits.each[0].hard, -1);
	assert_int_equal(
		config_fill_rates(config->rates, (struct vmm_rates){.disk_bytes = 7}).disk_bytes,
		0);
	assert_true(config->entrypoint.each && !config->entrypoint.count);
	assert_int_equal(config->policy.on_denials.action, DENIALS_KILL);
	assert_int_equal(config->wanted_secrets.count, 3);
	assert_true(secrets[0].terms.lifetime_ms == 2000 && secrets[0].variables.count == 2);
	assert_string_equal(secrets[0].variables.each[1], "V");
	assert_string_equal(secrets[1].variables.each[0], "M");
	assert_string_equal(secrets[2].name, "L");
}

static void signals_go_by_name_or_number(void **state)
{
	static const char *const bad[] = {"",	 "0",	      "65",	  "-9",
					  "SIG", "TERMINATE", "RTMIN+99", "RTMIN-1"};

	(void)state;
	assert_int_equal(names_signal("hup", &error), SIGHUP);
	assert_int_equal(names_signal("SIGWINCH", &error), SIGWINCH);
	assert_int_equal(names_signal("9", &error), SIGKILL);
	assert_int_equal(names_signal("SIGRTMIN+3", &error), 37);
	assert_int_equal(names_signal("RTMAX", &error), 64);
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		assert_refused(names_signal(bad[i], &error), &error, "is not a signal");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(good_configs_pass),
		cmocka_unit_test(bad_configs_name_the_cause),
		cmocka_unit_test(a_fraction_of_a_cpu_takes_a_whole_vcpu),
		cmocka_unit_test(a_key_that_is_left_out_has_its_default),
		cmocka_unit_test(each_kind_of_value_reaches_its_member),
		cmocka_unit_test(signals_go_by_name_or_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
