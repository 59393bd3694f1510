/* What a zone's config may hold. */
#include "check.h"

#include <signal.h>

#include "agent/config.h"
#include "policy/names.h"

static struct error error;

static int check_with(const char *members)
{
	scoped_memory char *text = memory_printf("{'image':'busybox',%s}", members);
	scoped_json cJSON *config = json_of(text);

	return config_check(config, &error);
}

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
		if (check_with(members[i]))
			fail_msg("%s", error.message);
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
		{"'isolation':'alone'", "shared, dedicated"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_refused(check_with(cases[i][0]), &error, cases[i][1]);
}

static void a_fraction_of_a_cpu_takes_a_whole_vcpu(void **state)
{
	scoped_json cJSON *fraction = json_of("{'cpus':1.25}");

	(void)state;
	assert_int_equal(config_size(fraction).vcpus, 2);
	assert_int_equal(config_size(NULL).vcpus, 1);
	assert_int_equal(config_size(NULL).memory_bytes, 512 << 20);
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
		cmocka_unit_test(signals_go_by_name_or_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
