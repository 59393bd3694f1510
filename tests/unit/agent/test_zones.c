/* The list of zones, and their records on disk. */
#include "configs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "agent/host/host.h"
#include "agent/zone/store.h"
#include "agent/zone/zones.h"

static struct error error;
static char state_folder[] = "/tmp/alcove-test-XXXXXX";

static struct zone *make_zone(const char *id, const char *name)
{
	scoped_memory char *members = memory_printf("'disk_bytes':16777216,'name':'%s'", name);

	return zone_new(id, config_of(members), image_decode(json_of("{'digest':'sha256:1'}")));
}

static void add(const char *id, const char *name)
{
	scoped_zone struct zone *zone = make_zone(id, name);

	assert_int_equal(zones_add(zone, &error), 0);
	zones_publish(zone);
}

static void assert_found(const char *reference, const char *name)
{
	scoped_zone struct zone *zone = zones_acquire(reference, &error);

	assert_string_equal(zone ? zone->name : error.message, name);
}

static void assert_not_found(const char *reference, const char *fragment)
{
	scoped_zone struct zone *zone = zones_acquire(reference, &error);

	assert_refused(zone ? 0 : -1, &error, fragment);
}

static void take_out(const char *reference)
{
	scoped_zone struct zone *zone = zones_acquire(reference, &error);

	zones_remove(zone);
}

static void an_id_beats_a_name_which_beats_a_prefix(void **state)
{
	(void)state;
	add("abd1", "second");
	add("abc1", "first");
	add("ffff", "abc");
	add("eeee", "abd1");
	assert_found("abd1", "second");
	assert_found("abc", "abc");
	assert_found("abd", "second");
	assert_not_found("ab", "several zones");
	assert_not_found("fir", "no such zone");
	assert_not_found("", "no such zone");
	take_out("second");
	assert_found("ab", "first");
	assert_found("abd1", "abd1");
}

static void a_name_has_one_owner_at_a_time(void **state)
{
	scoped_zone struct zone *rival = make_zone("2222", "web");

	(void)state;
	add("1111", "web");
	assert_refused(zones_add(rival, &error), &error, "'web' is taken by zone 1111");
	take_out("web");
	assert_int_equal(zones_add(rival, &error), 0);
	assert_not_found("web", "no such zone");
}

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define RECORD_WITH(members)                                                                       \
	"{'version':1,'image':{'digest':'sha256:1'},'config':{" members                            \
	"'name':'web','image':'busybox'}}"

static bool is_there(const char *path)
{
	return !faccessat(host.zones_fd, path, F_OK, 0);
}

static void put(const char *path, const char *text)
{
	scoped_memory char *copy = memory_printf("%s", text);

	for (char *quote = copy; (quote = strchr(quote, '\''));)
		*quote = '"';
	assert_int_equal(file_replace(host.zones_fd, path, copy, false, &error), 0);
}

static void store_running_zone(bool is_disposable)
{
	scoped_zone struct zone *zone = make_zone(ID, "web");

	zone_guess(zone, "auto_remove", cJSON_CreateBool(is_disposable));
	zone->created_ms = 1700000000123;
	status_begin_run(&zone->status, "boot", 5);
	assert_int_equal(store_create(zone, -1, &error), 0);
	assert_int_equal(store_save_status(zone, &error), 0);
}

static void assert_removed(const struct zone *zone)
{
	bool is_gone = false;

	assert_int_equal(store_remove(zone, STORE_KEEP_VOLUMES, &is_gone, &error), 0);
	assert_true(is_gone && !is_there(ID) && !is_there(ID ".removed"));
}

static void assert_damage(const struct zone *zone, const char *fragment)
{
	if (!zone->damage || !strstr(zone->damage, fragment))
		fail_msg("\"%s\" lacks \"%s\"", zone->damage, fragment);
}

static void a_stored_zone_loads_until_it_is_removed(void **state)
{
	(void)state;
	store_running_zone(false);

	scoped_zone struct zone *zone = store_load(ID);

	assert_null(zone->damage);
	assert_json(zone->config->document,
		    "{'image':'busybox','disk_bytes':16777216,'name':'web','auto_remove':false}");
	assert_json(zone->image.document, "{'digest':'sha256:1'}");
	assert_int_equal(zone->created_ms, 1700000000123);
	assert_int_equal(zone->status.state, ZONE_RUNNING);
	assert_removed(zone);
}

static void a_damaged_record_gives_a_zone_that_says_what_is_wrong(void **state)
{
	static const struct {
		const char *record, *damage;
		enum config_state config_state;
	} cases[] = {
		{"", "zone.json is empty", CONFIG_GUESSED},
		{"{'version':1,'con", "zone.json: malformed", CONFIG_GUESSED},
		{"{'version':1}", "zone.json", CONFIG_GUESSED},
		{"[1]", "zone.json", CONFIG_GUESSED},
		{"{'version':2,'config':{'auto_remove':true}}", "version 2", CONFIG_GUESSED},
		{"{'version':1,'config':{'name':'web','image':'i'}}", "its image", CONFIG_GUESSED},
		{RECORD_WITH("'policy':{'novel':1},"), "'novel'", CONFIG_GUESSED},
		{RECORD_WITH("'mounts':7,"), "mounts", CONFIG_GUESSED},
		{RECORD_WITH("'novel':1,'max_restarts':2,'restart':'on-failure',"), "'novel'",
		 CONFIG_PARTLY_UNKNOWN},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		store_running_zone(false);
		put(ID "/zone.json", cases[i].record);

		scoped_zone struct zone *zone = store_load(ID);

		assert_damage(zone, cases[i].damage);
		assert_int_equal(zone->config_state, cases[i].config_state);
		assert_string_equal(zone->name, "web");
		assert_int_equal(zone->status.state, ZONE_RUNNING);

		scoped_config struct zone_config *again =
			config_decode(zone->config->document, &error);

		assert_non_null(again);
		assert_false(zone->is_one_shot || zone->config->auto_remove ||
			     zone->config->restart != RESTART_NO);
		assert_removed(zone);
	}
}

static void a_guessed_config_keeps_its_secrets_and_reads_no_rules(void **state)
{
	(void)state;
	store_running_zone(false);
	put(ID "/zone.json", "{");
	put(ID "/grants.json", "{'version':1,'placeholders':{'KEY':'x'}}");

	scoped_zone struct zone *zone = store_load(ID);

	assert_json(json_get(zone->config->document, "secrets"), "['KEY']");
	assert_refused(store_read(zone, "rules.json", 1, &error) ? 0 : -1, &error, "is damaged");
	assert_removed(zone);
}

static void an_empty_file_is_not_taken_for_a_missing_one(void **state)
{
	(void)state;
	store_running_zone(false);

	scoped_zone struct zone *zone = store_load(ID);

	assert_null(store_read(zone, "rules.json", 1, &error));
	assert_int_equal(error.code, ENOENT);
	put(ID "/rules.json", "");
	assert_null(store_read(zone, "rules.json", 1, &error));
	assert_int_equal(error.code, EINVAL);
	assert_removed(zone);
}

static void a_damaged_status_is_set_aside_and_stays_on_show(void **state)
{
	static const char *const statuses[] = {"", "{", "{\"version\":2}", "{\"version\":1}"};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(statuses); i++) {
		store_running_zone(false);
		put(ID "/status.json", statuses[i]);

		scoped_zone struct zone *zone = store_load(ID);

		assert_damage(zone, "status.json");
		assert_int_equal(zone->config_state, CONFIG_WHOLE);
		assert_int_equal(store_save_status(zone, &error), 0);
		assert_int_equal(store_save_status(zone, &error), 0);

		scoped_memory char *kept =
			file_read_text(host.zones_fd, ID "/status.json.damaged", 100, &error);
		scoped_zone struct zone *again = store_load(ID);

		assert_string_equal(kept, statuses[i]);
		assert_damage(again, "status.json.damaged");
		assert_removed(zone);
	}
}

static void a_disposable_zone_is_known_without_its_files(void **state)
{
	(void)state;
	store_running_zone(true);
	put(ID "/zone.json", "");
	put(ID "/status.json", "");

	scoped_zone struct zone *zone = store_load(ID);

	assert_true(zone->is_one_shot && zone->config->auto_remove);
	assert_removed(zone);
}

static void a_folder_of_any_shape_is_a_zone_that_can_be_removed(void **state)
{
	(void)state;
	put(ID, "a file");

	scoped_zone struct zone *file = store_load(ID);

	assert_damage(file, "cannot open its folder");
	assert_string_equal(file->name, "damaged-0123456789ab");
	assert_removed(file);
	assert_int_equal(mkdirat(host.zones_fd, ID, 0700), 0);
	assert_int_equal(mkdirat(host.zones_fd, ID "/zone.json", 0700), 0);

	scoped_zone struct zone *nested = store_load(ID);

	assert_damage(nested, "zone.json");
	assert_removed(nested);
}

static void only_a_marked_folder_is_debris(void **state)
{
	static const char *const names[] = {ID ".removed", ID, ID ".copy", "lost+found"};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		assert_int_equal(mkdirat(host.zones_fd, names[i], 0700), 0);
		assert_int_equal(store_sweep_debris(names[i], &error), 0);
		assert_int_equal(unlinkat(host.zones_fd, names[i], AT_REMOVEDIR), i ? 0 : -1);
	}
}

static void a_failed_create_leaves_no_folder(void **state)
{
	scoped_zone struct zone *zone = make_zone(ID, "web");

	(void)state;
	zone->config->disk_bytes = 1;
	assert_refused(store_create(zone, -1, &error), &error, "disk");
	assert_false(is_there(ID) || is_there(ID ".unfinished"));
}

static int make_state_folder(void **state)
{
	(void)state;
	host.zones_fd = mkdtemp(state_folder) ? open(state_folder, O_RDONLY | O_DIRECTORY) : -1;
	host.state_folder = state_folder;
	host.blanks_fd = host.zones_fd;
	return host.zones_fd < 0;
}

static int remove_state_folder(void **state)
{
	(void)state;
	return file_remove_directory(AT_FDCWD, state_folder, &error);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_id_beats_a_name_which_beats_a_prefix),
		cmocka_unit_test(a_name_has_one_owner_at_a_time),
		cmocka_unit_test(a_stored_zone_loads_until_it_is_removed),
		cmocka_unit_test(a_damaged_record_gives_a_zone_that_says_what_is_wrong),
		cmocka_unit_test(a_guessed_config_keeps_its_secrets_and_reads_no_rules),
		cmocka_unit_test(an_empty_file_is_not_taken_for_a_missing_one),
		cmocka_unit_test(a_damaged_status_is_set_aside_and_stays_on_show),
		cmocka_unit_test(a_disposable_zone_is_known_without_its_files),
		cmocka_unit_test(a_folder_of_any_shape_is_a_zone_that_can_be_removed),
		cmocka_unit_test(only_a_marked_folder_is_debris),
		cmocka_unit_test(a_failed_create_leaves_no_folder),
	};

	return cmocka_run_group_tests(tests, make_state_folder, remove_state_folder);
}
