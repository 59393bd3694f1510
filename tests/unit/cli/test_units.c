/* Sizes, durations and times. */
#include "../agent/check.h"

#include "base/timestamp.h"
#include "base/units.h"

struct spelling {
	const char *text;
	uint64_t value;
};

static struct error error;
static uint64_t value;

static void sizes_take_dockers_spellings(void **state)
{
	static const struct spelling sizes[] = {
		{"4096", 4096},	      {"7b", 7},   {"512m", 512 * MIB},
		{"512MB", 512 * MIB}, {"1G", GIB}, {"64 mib", 64 * MIB},
		{"2Ki", 2048},	      {"1t", TIB}, {"1.5GiB", 1536 * MIB},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
		assert_int_equal(units_parse_size(sizes[i].text, &value, &error), 0);
		assert_int_equal(value, sizes[i].value);
	}
}

static void other_sizes_are_refused(void **state)
{
	static const char *const texts[] = {"",	   "m",	   "-1m", "1,5g", "1.g",
					    "1e3", "0x10", "nan", "1gg",  "1x"};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		assert_refused(units_parse_size(texts[i], &value, &error), &error, "is not a size");
	assert_refused(units_parse_size("99999999999t", &value, &error), &error, "too large");
}

static void durations_add_up_their_terms(void **state)
{
	static const struct spelling durations[] = {
		{"90", 90000}, {"500ms", 500},	  {"1.5s", 1500}, {"1h30m", 5400000},
		{"0", 0},      {"2d", 172800000}, {"0.1ms", 1},
	};
	static const char *const bad[] = {"", "s", "-5s", "1h30", "5 s", "1w"};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(durations); i++) {
		assert_int_equal(units_parse_duration(durations[i].text, &value, &error), 0);
		assert_int_equal(value, durations[i].value);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		assert_refused(units_parse_duration(bad[i], &value, &error), &error,
			       "not a duration");
}

static void moments_take_dockers_spellings(void **state)
{
	static const struct spelling moments[] = {
		{"10m", 1738367340000},
		{"1h30m", 1738362540000},
		{"99999d", 0},
		{"0", 0},
		{"600", 600000},
		{"1738367940.123456789", 1738367940123},
		{"2025-01-31T23:59:00Z", 1738367940000},
		{"2025-01-31T23:59:00.5+01:30", 1738362540500},
		{"2025-01-31T23:59Z", 1738367940000},
		{"2025-01-31T23-01:00", 1738368000000},
		{"2025-01-31Z", 1738281600000},
		{"2025-01-31-02:00", 1738288800000},
		{"2025-01-31", 1738278000000},
		{"2025-07-01T12:00:00", 1751364000000},
		{"1960-01-01", 0},
	};
	static const char *const bad[] = {"",
					  "now",
					  "-5m",
					  "2025-02-30",
					  "2025-13-01",
					  "2025-01-31T",
					  "2025-01-31T24:00",
					  "2025-01-31 12:00",
					  "2025-01-31T12:00+25:00",
					  "1738367940000"};
	int64_t time_ms;

	(void)state;
	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
	for (size_t i = 0; i < ARRAY_LENGTH(moments); i++) {
		assert_int_equal(
			timestamp_parse_moment(moments[i].text, 1738367940000, &time_ms, &error),
			0);
		assert_int_equal(time_ms, moments[i].value);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		assert_refused(timestamp_parse_moment(bad[i], 0, &time_ms, &error), &error,
			       "not a time");
}

static void integers_are_whole_and_bounded(void **state)
{
	int64_t number = 0;

	(void)state;
	assert_int_equal(units_parse_integer("-12", &number, &error), 0);
	assert_int_equal(number, -12);
	assert_refused(units_parse_integer("1.5", &number, &error), &error, "not a whole number");
	assert_refused(units_parse_integer("99999999999999999999", &number, &error), &error,
		       "too large");
}

static void sizes_and_ages_print_briefly(void **state)
{
	(void)state;
	assert_string_equal(units_format_size(0).text, "0 B");
	assert_string_equal(units_format_size(1536 * MIB).text, "1.5 GiB");
	assert_string_equal(units_format_size(UINT64_MAX).text, "16 EiB");
	assert_string_equal(units_format_age(-3).text, "0 seconds");
	assert_string_equal(units_format_age(119).text, "1 minute");
}

static void timestamps_are_rfc_3339(void **state)
{
	(void)state;
	assert_string_equal(timestamp_format(86400007).text, "1970-01-02T00:00:00.007Z");
	assert_int_equal(timestamp_parse("1970-01-02T00:00:00.007Z"), 86400000);
	assert_int_equal(timestamp_parse("1970-01-02T01:00:00+01:00"), 86400000);
	assert_int_equal(timestamp_parse("yesterday"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_take_dockers_spellings),
		cmocka_unit_test(other_sizes_are_refused),
		cmocka_unit_test(durations_add_up_their_terms),
		cmocka_unit_test(moments_take_dockers_spellings),
		cmocka_unit_test(integers_are_whole_and_bounded),
		cmocka_unit_test(sizes_and_ages_print_briefly),
		cmocka_unit_test(timestamps_are_rfc_3339),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
