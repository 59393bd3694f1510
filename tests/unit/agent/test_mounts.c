/* How a config's mounts are checked, and reach init and the file server. */
#include "configs.h"

#include "agent/model/mounts.h"
#include "agent/model/workload.h"

static struct error error;

static struct zone_config *config_with(const char *mounts)
{
	scoped_memory char *members =
		memory_printf("'tmpfs':['/a/b/c/:size=1m'],'mounts':[%s]", mounts);

	return try_config(members, &error);
}

static char *resolve_to_etc(const char *source, struct error *failure)
{
	(void)source, (void)failure;
	return memory_printf("/etc");
}

static struct zone_config *complete(const char *mounts, const char *image_text)
{
	scoped_config struct zone_config *given = config_with(mounts);
	scoped_json cJSON *image = json_of(image_text);

	return config_complete(
		given,
		&(struct new_zone){"id", &(struct image){.config = image}, GIB, resolve_to_etc},
		&error);
}

static void bad_mounts_name_the_cause(void **state)
{
	static const char *const cases[][2] = {
		{"{'target':'/a','source':''}", "either a volume or a source"},
		{"{'target':'/a','read_only':true}", "cannot be read-only"},
		{"{'target':'/a','volume':'v','source':'/s'}", "either a volume or a source"},
		{"{'target':'/a/..','volume':'v'}", "nothing can be mounted on /"},
		{"{'target':'a','volume':'v'}", "absolute path"},
		{"{'target':'/a','volume':'../v'}", "must be a letter"},
		{"{'target':'/a','source':'/s'},{'target':'//a/.','source':'/t'}", "two things"},
		{"{'target':'/a','volume':'v'},{'target':'/b','volume':'v'}", "mounted twice"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		scoped_config struct zone_config *config = config_with(cases[i][0]);

		assert_refused(config ? 0 : -1, &error, cases[i][1]);
	}
}

static void an_images_volumes_give_way_to_what_is_mounted(void **state)
{
	scoped_config struct zone_config *config =
		complete("{'target':'/own'},{'target':'/db/','volume':'v'}",
			 "{'Volumes':{'/db':{},'/a/b/c':{},'/own':{},'data':{},'/data/':{}}}");
	scoped_config struct zone_config *again = config_decode(config->document, &error);
	scoped_memory char *expected = memory_printf(
		"[{'target':'/own','volume':'%s'},{'target':'/db','volume':'v'},{'target':'/data','volume':'%s'}]",
		anonymous_name("id", 0).text, anonymous_name("id", 1).text);

	(void)state;
	assert_json(json_get(config->document, "mounts"), expected);
	assert_non_null(again);
}

static void an_image_with_too_many_volumes_is_refused(void **state)
{
	(void)state;
	assert_null(complete(
		"{'target':'/own'}",
		"{'Volumes':{'/1':{},'/2':{},'/3':{},'/4':{},'/5':{},'/6':{},'/7':{},'/8':{}}}"));
	assert_refused(-1, &error, "VOLUME /8");
	assert_null(complete("", "{'Volumes':{'/x/..':{}}}"));
	assert_refused(-1, &error, "VOLUME: nothing can be mounted on /");
}

static void a_name_that_a_user_chose_is_not_anonymous(void **state)
{
	struct anonymous_name name = anonymous_name("id", 0);

	(void)state;
	assert_true(anonymous_is_name(name.text));
	assert_string_not_equal(name.text, anonymous_name("id", 1).text);
	assert_string_not_equal(name.text, anonymous_name("other", 0).text);
	name.text[0] = name.text[0] == '0' ? '1' : '0';
	assert_false(anonymous_is_name(name.text) || anonymous_is_name("db"));
}

static void a_ninth_volume_is_refused(void **state)
{
	scoped_config struct zone_config *config = config_with("");
	scoped_json cJSON *mounts = cJSON_CreateArray();
	int result = 0;

	(void)state;
	for (int i = 0; i <= ALCOVE_MAX_VOLUMES; i++) {
		scoped_memory char *mount = memory_printf("{'volume':'v%d','target':'/%d'}", i, i);

		assert_int_equal(result, 0);
		cJSON_AddItemToArray(mounts, json_of(mount));
		result = config_amend(&config, "mounts", cJSON_Duplicate(mounts, true), &error);
	}
	assert_refused(result, &error, "can have 8 volumes");
}

static void paths_are_stored_real_and_tidy(void **state)
{
	scoped_config struct zone_config *config =
		complete("{'source':'/proc/self/root/etc/','target':'/x/../y//'}", "{}");

	(void)state;
	assert_json(json_get(config->document, "mounts"), "[{'source':'/etc','target':'/y'}]");
	assert_string_equal(config->mounts.each[0].source, "/etc");
}

static void outer_mounts_come_first_and_keep_their_numbers(void **state)
{
	scoped_config struct zone_config *config =
		config_with("{'source':'/s','target':'/a/b/c/d','read_only':true},"
			    "{'volume':'v','target':'/a/b'},"
			    "{'source':'/t','target':'/a'}");
	scoped_json cJSON *fields = cJSON_CreateArray();
	scoped_spec struct spec spec = {0};
	enum alcove_spec_tag tag;
	size_t position = 0;

	(void)state;
	mounts_add_to_spec(config, true, &spec);
	for (const char *value; (value = spec_next(&spec, &position, &tag));)
		json_append_string(fields, value);
	assert_json(
		fields,
		"['bind rw 1 /a','volume rw 0 /a/b',"
		"'tmpfs nosuid,nodev,noexec,mode=1777,size=1m tmpfs /a/b/c/','bind ro 0 /a/b/c/d']");
}

static void only_a_read_only_part_of_a_writable_directory_gets_a_guard(void **state)
{
	scoped_config struct zone_config *config =
		config_with("{'source':'/src/.git','target':'/w/.git','read_only':true},"
			    "{'source':'/src','target':'/w','idmap':true},"
			    "{'source':'/src2','target':'/w/2','read_only':true}");
	scoped_json cJSON *words = mounts_share_words(config, false);

	(void)state;
	assert_json(words, "['1','/src/.git','0', '2','/src','1', '1','/src/.git','1/.git',"
			   "'8','','1/.git', '8','','1/2', '1','/src2','2']");
}

static void a_volume_or_a_tmpfs_within_a_host_directory_hides_what_is_there(void **state)
{
	scoped_config struct zone_config *config =
		config_with("{'source':'/s','target':'/a','read_only':true},"
			    "{'volume':'v','target':'/a/v'},"
			    "{'volume':'w','target':'/aw'}");
	scoped_json cJSON *words = mounts_share_words(config, false);

	(void)state;
	assert_json(words, "['1','/s','0', '8','','0/v', '8','','0/b/c']");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_mounts_name_the_cause),
		cmocka_unit_test(a_ninth_volume_is_refused),
		cmocka_unit_test(an_images_volumes_give_way_to_what_is_mounted),
		cmocka_unit_test(an_image_with_too_many_volumes_is_refused),
		cmocka_unit_test(a_name_that_a_user_chose_is_not_anonymous),
		cmocka_unit_test(paths_are_stored_real_and_tidy),
		cmocka_unit_test(outer_mounts_come_first_and_keep_their_numbers),
		cmocka_unit_test(only_a_read_only_part_of_a_writable_directory_gets_a_guard),
		cmocka_unit_test(a_volume_or_a_tmpfs_within_a_host_directory_hides_what_is_there),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
