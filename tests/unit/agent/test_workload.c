/* How a config and an image combine. */
#include "configs.h"

#include <alcove/network.h>
#include <signal.h>

#include "agent/model/workload.h"

#define IMAGE                                                                                      \
	"{'Entrypoint':['entry'],'Cmd':['arg',7],'Env':['A=image'],'User':'app',"                  \
	"'WorkingDir':'/srv','StopSignal':'SIGQUIT'}"

/* expected is an array of the values that have the tag. */
static void assert_fields(const char *config_text, enum alcove_spec_tag tag, const char *expected)
{
	scoped_config struct zone_config *config = config_of(config_text);
	scoped_json cJSON *image = json_of(IMAGE);
	scoped_json cJSON *values = cJSON_CreateArray();
	scoped_spec struct spec spec = {0};
	size_t position = 0;

	workload_main_spec(config, &(struct image){.config = image}, (struct alcove_window){24, 80},
			   &spec);
	for (const char *value; (value = spec_next_of(&spec, &position, tag));)
		json_append_string(values, value);
	assert_json(values, expected);
}

static void the_command_follows_dockers_rules(void **state)
{
	(void)state;
	assert_fields("", ALCOVE_SPEC_ARG, "['entry','arg']");
	assert_fields("'command':['a','']", ALCOVE_SPEC_ARG, "['entry','a','']");
	assert_fields("'entrypoint':['mine']", ALCOVE_SPEC_ARG, "['mine']");
	assert_fields("'entrypoint':[],'command':['a']", ALCOVE_SPEC_ARG, "['a']");
}

static void the_config_comes_after_the_image(void **state)
{
	(void)state;
	assert_fields("'env':['A=mine']", ALCOVE_SPEC_ENV, "['A=image','A=mine']");
	assert_fields("'user':'0'", ALCOVE_SPEC_USER, "['app','0']");
	assert_fields("'workdir':''", ALCOVE_SPEC_CWD, "['/srv']");
}

static void assert_capabilities(const char *config, unsigned long long mask)
{
	scoped_memory char *expected = memory_printf("['%llu']", mask);

	assert_fields(config, ALCOVE_SPEC_CAPABILITY_SETS, expected);
}

static void capabilities_follow_dockers_rules(void **state)
{
	(void)state;
	assert_capabilities("", 0xa80425fb);
	assert_capabilities("'cap_add':['net_admin'],'cap_drop':['CHOWN']", 0xa80435fa);
	assert_capabilities("'cap_add':['KILL'],'cap_drop':['ALL']", 0x20);
	assert_capabilities("'cap_add':['ALL'],'cap_drop':['CAP_CHOWN']", 0x1fffffffffe);
}

static void limits_and_hosts_take_inits_forms(void **state)
{
	(void)state;
	assert_fields("'ulimits':{'nofile':{'soft':1,'hard':-1}}", ALCOVE_SPEC_RLIMIT,
		      "['7 1 -1']");
	assert_fields("'hostname':'me','extra_hosts':['db=[::1]','h:host-gateway']",
		      ALCOVE_SPEC_FILE,
		      "['/etc/hostname me\\n','/etc/hosts 127.0.0.1\\tlocalhost\\n"
		      "::1\\tlocalhost ip6-localhost ip6-loopback\\nff02::1\\tip6-allnodes\\n"
		      "ff02::2\\tip6-allrouters\\n::1\\tdb\\n192.0.0.1\\th\\n127.0.1.1\\tme\\n',"
		      "'/etc/resolv.conf nameserver " ALCOVE_NET_GATEWAY_TEXT "\\n']");
	assert_fields("'pids_limit':-1", ALCOVE_SPEC_CGROUP, "[]");
	assert_fields("'pids_limit':40", ALCOVE_SPEC_CGROUP, "['pids.max=40']");
	assert_fields("'tty':true", ALCOVE_SPEC_TERMINAL, "['24 80']");
	assert_fields("'tty':false", ALCOVE_SPEC_TERMINAL, "[]");
}

static void the_users_mounts_follow_dockers_own(void **state)
{
	(void)state;
	assert_fields("'shm_bytes':1048576,'tmpfs':['/a b:exec,x /y']", ALCOVE_SPEC_MOUNT,
		      "['proc nosuid,nodev,noexec proc /proc',"
		      "'sysfs nosuid,nodev,noexec,ro sysfs /sys',"
		      "'cgroup2 nosuid,nodev,noexec,ro cgroup2 /sys/fs/cgroup',"
		      "'tmpfs nosuid,mode=755,size=64m tmpfs /dev',"
		      "'devpts nosuid,noexec,ptmxmode=0666,mode=0620,gid=5 devpts /dev/pts',"
		      "'mqueue nosuid,nodev,noexec mqueue /dev/mqueue',"
		      "'tmpfs nosuid,nodev,noexec,mode=1777,size=1048576 shm /dev/shm',"
		      "'tmpfs nosuid,nodev,noexec,mode=1777,exec,x_/y tmpfs /a b']");
	assert_fields("", ALCOVE_SPEC_READ_ONLY_PATH, "['/proc/sys']");
	assert_fields("'privileged':true", ALCOVE_SPEC_READ_ONLY_PATH, "[]");
}

static void the_stop_signal_is_the_configs_or_the_images(void **state)
{
	scoped_config struct zone_config *config = config_of("'stop_signal':'INT'");
	scoped_config struct zone_config *plain = config_of("");
	scoped_json cJSON *image = json_of(IMAGE);

	(void)state;
	assert_int_equal(workload_stop_signal(config, &(struct image){.config = image}), SIGINT);
	assert_int_equal(workload_stop_signal(plain, &(struct image){.config = image}), SIGQUIT);
	assert_int_equal(workload_stop_signal(plain, &(struct image){0}), SIGTERM);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_command_follows_dockers_rules),
		cmocka_unit_test(the_config_comes_after_the_image),
		cmocka_unit_test(capabilities_follow_dockers_rules),
		cmocka_unit_test(limits_and_hosts_take_inits_forms),
		cmocka_unit_test(the_users_mounts_follow_dockers_own),
		cmocka_unit_test(the_stop_signal_is_the_configs_or_the_images),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
