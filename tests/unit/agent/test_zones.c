/* The registry of zones, and their records on disk. */
#include "check.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "agent/registry.h"
#include "agent/store.h"

static struct error error;
static char state_folder[] = "/tmp/alcove-test-XXXXXX";

static struct zone *make_zone(const char *id, const char *name)
{
	cJSON *config = json_of("{'image':'busybox','disk_bytes':16777216}");

	json_set_string(config, "name", name);
	return zone_new(id, config, json_of("{'digest':'sha256:1'}"));
}

static void add(const char *id, const char *name)
{
	scoped_zone struct zone *zone = make_zone(id, name);

	assert_int_equal(registry_add(zone, &error), 0);
	registry_publish(zone);
}

static void assert_found(const char *reference, const char *name)
{
	scoped_zone struct zone *zone = registry_acquire(reference, &error);

	assert_string_equal(zone ? zone->name : error.message, name);
}

static void assert_not_found(const char *reference, const char *fragment)
{
	scoped_zone struct zone *zone = registry_acquire(reference, &error);

	assert_refused(zone ? 0 : -1, &error, fragment);
}

static void take_out(const char *reference)
{
	scoped_zone struct zone *zone = registry_acquire(reference, &error);

	registry_remove(zone);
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
	assert_refused(registry_add(rival, &error), &error, "'web' is taken by zone 1111");
	take_out("web");
	assert_int_equal(registry_add(rival, &error), 0);
	assert_not_found("web", "no such zone");
}

static void a_stored_zone_loads_until_it_is_forgotten(void **state)
{
	scoped_zone struct zone *zone = make_zone("kept", "web");

	(void)state;
	zone->created_ms = 1700000000123;
	status_begin_run(&zone->status, "boot", 5);
	assert_int_equal(store_create(zone, &error), 0);
	assert_int_equal(store_save_status(zone, &error), 0);

	scoped_zone struct zone *loaded = store_load("kept", &error);

	assert_non_null(loaded);
	assert_true(cJSON_Compare(loaded->config, zone->config, true));
	assert_json(loaded->image, "{'digest':'sha256:1'}");
	assert_int_equal(loaded->created_ms, zone->created_ms);
	assert_int_equal(loaded->status.state, ZONE_RUNNING);

	assert_int_equal(store_forget(zone, &error), 0);
	assert_null(store_load("kept", &error));
	assert_int_equal(error.code, ENOENT);
	assert_int_equal(store_sweep("kept", &error), 0);
}

static int code_of_loading(const char *record)
{
	assert_int_equal(mkdirat(host.zones_fd, "odd", 0700), 0);
	assert_int_equal(file_replace(host.zones_fd, "odd/zone.json", record, false, &error), 0);
	assert_null(store_load("odd", &error));

	int code = error.code;

	assert_int_equal(store_sweep("odd", &error), 0);
	return code;
}

static void debris_damage_and_newer_versions_are_told_apart(void **state)
{
	(void)state;
	assert_int_equal(code_of_loading(""), ENOENT);
	assert_int_equal(code_of_loading("{\"version\":1,\"con"), EINVAL);
	assert_int_equal(code_of_loading("{\"version\":1}"), EINVAL);
	assert_int_equal(code_of_loading("{\"version\":2}"), EPROTONOSUPPORT);
}

static void a_failed_create_leaves_no_folder(void **state)
{
	scoped_zone struct zone *zone = make_zone("failed", "web");

	(void)state;
	json_set_integer(zone->config, "disk_bytes", 1);
	assert_refused(store_create(zone, &error), &error, "disk");
	assert_int_equal(faccessat(host.zones_fd, "failed", F_OK, 0), -1);
}

static int make_state_folder(void **state)
{
	(void)state;
	host.zones_fd = mkdtemp(state_folder) ? open(state_folder, O_RDONLY | O_DIRECTORY) : -1;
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
		cmocka_unit_test(a_stored_zone_loads_until_it_is_forgotten),
		cmocka_unit_test(debris_damage_and_newer_versions_are_told_apart),
		cmocka_unit_test(a_failed_create_leaves_no_folder),
	};

	return cmocka_run_group_tests(tests, make_state_folder, remove_state_folder);
}
