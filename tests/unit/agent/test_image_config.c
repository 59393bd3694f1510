/* The config of a committed image. */
#include "configs.h"

#include "agent/model/image_config.h"

#define COMMAND "'Entrypoint':['entry'],'Cmd':['arg']"

static void assert_committed(const char *image_text, const char *members, const char *expected)
{
	scoped_config struct zone_config *config = config_of(members);
	scoped_json cJSON *image = json_of(image_text);
	scoped_json cJSON *made = image_config_of_zone(config, &(struct image){.config = image});

	assert_json(made, expected);
}

static void the_zones_settings_override_the_images(void **state)
{
	(void)state;
	assert_committed("{" COMMAND ",'User':'u'}", "", "{" COMMAND ",'User':'u'}");
	assert_committed("{" COMMAND "}", "'command':['x']",
			 "{'Entrypoint':['entry'],'Cmd':['x']}");
	assert_committed("{" COMMAND "}", "'entrypoint':['e']", "{'Entrypoint':['e']}");
	assert_committed("{" COMMAND "}", "'entrypoint':[],'command':['x']", "{'Cmd':['x']}");
	assert_committed("{'Env':['A=0','AB=0'],'Labels':null}",
			 "'env':['A=1','C=2'],'labels':{'k':'v'},'user':'7','workdir':'/w',"
			 "'stop_signal':'QUIT','publish':['8080:80'],'secrets':['KEY']",
			 "{'Env':['A=1','AB=0','C=2'],'Labels':{'k':'v'},'User':'7',"
			 "'WorkingDir':'/w','StopSignal':'3','ExposedPorts':{'80/tcp':{}}}");
}

static void assert_changed(const char *before, const char *line, const char *expected)
{
	scoped_json cJSON *settings = json_of(before);
	struct error error;

	assert_int_equal(image_config_change(settings, line, &(bool){false}, &error), 0);
	assert_json(settings, expected);
}

static void changes_read_as_in_a_dockerfile(void **state)
{
	(void)state;
	assert_changed("{}", "CMD [\"a\", \"b c\"]", "{'Cmd':['a','b c']}");
	assert_changed("{}", " cmd  echo $A ", "{'Cmd':['/bin/sh','-c','echo $A']}");
	assert_changed("{" COMMAND "}", "ENTRYPOINT [\"e\"]", "{'Entrypoint':['e']}");
	assert_changed("{'Env':['P=/bin']}", "ENV P=/x:$P Q=\"a ${P}\" R='$P' S=a\\ b T=",
		       "{'Env':['P=/x:/bin','Q=a /bin','R=$P','S=a b','T=']}");
	assert_changed("{}", "ENV A one two", "{'Env':['A=one two']}");
	assert_changed("{}", "LABEL \"a b\"=1 c=2", "{'Labels':{'a b':'1','c':'2'}}");
	assert_changed("{}", "EXPOSE 80 53/udp", "{'ExposedPorts':{'80/tcp':{},'53/udp':{}}}");
	assert_changed("{}", "VOLUME /a /b", "{'Volumes':{'/a':{},'/b':{}}}");
	assert_changed("{}", "VOLUME [\"/a b\"]", "{'Volumes':{'/a b':{}}}");
	assert_changed("{'WorkingDir':'/a'}", "WORKDIR b", "{'WorkingDir':'/a/b'}");
	assert_changed("{}", "USER=1:2", "{'User':'1:2'}");
}

static void a_changed_command_outlasts_a_new_entry_point(void **state)
{
	scoped_json cJSON *settings = json_of("{}");
	bool sets_command = false;
	struct error error;

	(void)state;
	image_config_change(settings, "CMD [\"c\"]", &sets_command, &error);
	image_config_change(settings, "ENTRYPOINT [\"e\"]", &sets_command, &error);
	assert_json(settings, "{'Cmd':['c'],'Entrypoint':['e']}");
}

static void bad_changes_are_refused(void **state)
{
	static const char *const cases[][2] = {
		{"ONBUILD RUN x", "'ONBUILD' is not supported"},
		{"CMD ", "needs a value"},
		{"USER a\nUSER b", "on one line"},
		{"ENV A", "NAME=VALUE"},
		{"ENV A=1 B", "NAME=VALUE"},
		{"LABEL A=1 B C=2", "NAME=VALUE"},
		{"ENV A=\"1", "not closed"},
		{"ENV A=${B:-1}", "only $NAME"},
		{"EXPOSE 80/x", "PORT/udp"},
		{"EXPOSE 70000", "EXPOSE"},
		{"STOPSIGNAL NOSUCH", "NOSUCH"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		scoped_json cJSON *settings = json_of("{}");
		struct error error;

		assert_refused(image_config_change(settings, cases[i][0], &(bool){false}, &error),
			       &error, cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_zones_settings_override_the_images),
		cmocka_unit_test(changes_read_as_in_a_dockerfile),
		cmocka_unit_test(a_changed_command_outlasts_a_new_entry_point),
		cmocka_unit_test(bad_changes_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
