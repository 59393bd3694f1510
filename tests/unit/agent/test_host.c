/* Settings, admission, and the labels in the hypervisor's list. */
#include "check.h"

#include "agent/host/admission.h"
#include "agent/host/census.h"
#include "base/units.h"

#define ID "0123456789abcdef0123456789abcdefffffffffffffffffffffffffffffffff"

static struct error error;
static struct settings settings;

static int load(const char *text)
{
	scoped_memory char *path = file_with(text, strlen(text));

	settings_release(&settings);
	return settings_load(path, &settings, &error);
}

static void settings_read_alike_however_saved(void **state)
{
	(void)state;
	assert_int_equal(
		load("\357\273\277{\r\n\"log_size\": \"1m\",\r\n\"memory_overcommit\": 1.5}"), 0);
	assert_int_equal(settings.log_bytes, MIB);
	assert_true(settings.memory_overcommit == 1.5);
	assert_int_equal(settings.default_disk_bytes, 10 * GIB);
}

static void bad_settings_name_the_place(void **state)
{
	(void)state;
	assert_refused(load("{\n  \"log_size\": 1m\n}"), &error, "line 2, column 16");
	assert_refused(load("{\"log_sise\": \"1m\"}"), &error, "did you mean 'log_size'?");
	assert_refused(load("{\"log_size\": \"1k\"}"), &error, "log_size: must be from 256 KiB");
	assert_refused(load("{\"version\": 2}"), &error, "version");
	settings_release(&settings);
	assert_refused(settings_load("/nonexistent", &settings, &error), &error, "cannot open");
	assert_int_equal(error.code, ENOENT);
	assert_int_equal(settings.log_bytes, 64 * MIB);
}

static int enter(uint32_t vcpus, uint64_t memory_bytes, uint64_t free_bytes)
{
	struct alcove_host_info info = {
		.cpus = 2, .pool_bytes = GIB, .pool_free_bytes = free_bytes};

	settings_release(&settings);
	settings = (struct settings){.memory_overcommit = 2, .memory_reserve_bytes = 64 * MIB};
	return admission_enter((struct zone_size){vcpus, vcpus, memory_bytes}, &info, &settings,
			       &error);
}

static void admission_refuses_what_the_host_lacks(void **state)
{
	(void)state;
	assert_refused(enter(3, MIB, GIB), &error, "asks for 3 CPUs, but this host has 2");
	assert_refused(enter(1, 2 * GIB, GIB), &error, "asks for 2 GiB of memory");
	assert_refused(enter(1, MIB, 63 * MIB), &error, "63 MiB of memory is free");
	assert_int_equal(admission_committed_bytes(), 0);
}

static void admission_counts_promises_and_shares_no_slot(void **state)
{
	(void)state;
	admission_resume(0, GIB);
	assert_int_equal(enter(1, GIB, GIB), 1);
	assert_refused(enter(1, MIB, GIB), &error, "raise memory_overcommit");
	admission_leave(0);
	assert_int_equal(enter(1, MIB, GIB), 0);
	admission_leave(0);
	admission_leave(1);
	for (int slot = 0; slot < ALCOVE_MAX_ZONES; slot++)
		assert_int_equal(enter(1, KIB, GIB), slot);
	assert_refused(enter(1, KIB, GIB), &error, "4096 zones are running");
	for (int slot = 0; slot < ALCOVE_MAX_ZONES; slot++)
		admission_leave(slot);
	assert_int_equal(admission_committed_bytes(), 0);
}

static bool parse(struct label_text label, struct labelled_zone *zone)
{
	struct alcove_zone_info info = {0};

	memcpy(info.label, label.text, sizeof(info.label));
	return label_parse(&info, zone);
}

static void only_the_labels_of_runs_are_adopted(void **state)
{
	struct labelled_zone zone;
	struct census census = {&zone, 1};

	(void)state;
	assert_true(parse(label_format(ID, 4095, false), &zone));
	assert_int_equal(zone.slot, 4095);
	assert_ptr_equal(census_find(&census, ID), &zone);
	assert_null(census_find(&census, &ID[1]));
	assert_false(parse(label_format(ID, 4096, false), &zone));
	assert_false(parse(label_format(ID, 1, true), &zone));
	assert_false(parse((struct label_text){"a test guest"}, &zone));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(settings_read_alike_however_saved),
		cmocka_unit_test(bad_settings_name_the_place),
		cmocka_unit_test(admission_refuses_what_the_host_lacks),
		cmocka_unit_test(admission_counts_promises_and_shares_no_slot),
		cmocka_unit_test(only_the_labels_of_runs_are_adopted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
