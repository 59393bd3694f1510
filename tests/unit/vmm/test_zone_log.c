#include <sys/mman.h>

#include "checks.h"
#include "protocol/zone_log.h"

#define LIMIT_BYTES (256 << 10)
#define RECORD_BYTES 1000
#define LOG_TEST(name) cmocka_unit_test_setup(name, setup)

static struct zone_log_writer writer;
static struct zone_log_reader reader;
static struct zone_log_record record;
static struct error error;

static int setup(void **state)
{
	(void)state;
	reader = (struct zone_log_reader){.fds = {memfd_create("0", 0), memfd_create("1", 0)}};
	return zone_log_resume(&writer, reader.fds, LIMIT_BYTES, &error);
}

static void append(int number)
{
	int bytes[RECORD_BYTES / sizeof(int)] = {number};

	assert_int_equal(zone_log_append(&writer, STREAM_STDERR, bytes, sizeof(bytes)), 0);
}

/* The next record's number, or -1. */
static int next(void)
{
	static int bytes[STREAM_MAX_PAYLOAD_BYTES / sizeof(int)];
	int result = zone_log_read(&reader, &record, (char *)bytes, &error);

	assert_in_range(result, 0, 1);
	return result ? bytes[0] : -1;
}

TEST(a_follower_sees_every_record_across_rotations)
{
	for (int i = 0; i < 1000; i++) {
		assert_int_equal(next(), -1);
		append(i);
		assert_int_equal(next(), i);
	}
	assert_int_equal(record.stream, STREAM_STDERR);
	assert_int_equal(record.length, RECORD_BYTES);
}

TEST(rotation_keeps_the_newest_within_the_limit_and_a_slow_reader_skips_ahead)
{
	append(0);
	assert_int_equal(next(), 0);
	for (int i = 1; i < 1000; i++)
		append(i);
	assert_in_range(lseek(reader.fds[0], 0, SEEK_END) + lseek(reader.fds[1], 0, SEEK_END),
			LIMIT_BYTES / 2, LIMIT_BYTES);
	int oldest = next();

	assert_in_range(oldest, 740, 875);
	for (int i = oldest + 1; i < 1000; i++)
		assert_int_equal(next(), i);
	assert_int_equal(next(), -1);
}

TEST(a_new_run_appends_after_dropping_a_torn_record)
{
	for (int i = 0; i <= 200; i++)
		append(i);
	assert_int_equal(ftruncate(reader.fds[writer.end.generation % 2], writer.end.offset - 1),
			 0);
	assert_int_equal(zone_log_resume(&writer, reader.fds, LIMIT_BYTES, &error), 0);
	append(777);
	for (int i = 0; i < 200; i++)
		assert_int_equal(next(), i);
	assert_int_equal(next(), 777);
}

TEST(an_oversized_record_ends_the_log_and_a_newer_format_is_refused)
{
	struct zone_log_header newer = {ZONE_LOG_MAGIC, ZONE_LOG_VERSION + 1, 1};
	struct zone_log_record huge = {.stream = STREAM_STDOUT, .length = 100000};

	for (int i = 0; i < 120; i++)
		append(i);
	assert_int_equal(pwrite(reader.fds[1], &huge, sizeof(huge), sizeof(newer)), sizeof(huge));
	assert_int_equal(next(), -1);
	assert_int_equal(pwrite(reader.fds[1], &newer, sizeof(newer), 0), sizeof(newer));
	assert_int_equal(zone_log_resume(&writer, reader.fds, LIMIT_BYTES, &error), -1);
	assert_contains(error.message, "newer");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LOG_TEST(a_follower_sees_every_record_across_rotations),
		LOG_TEST(rotation_keeps_the_newest_within_the_limit_and_a_slow_reader_skips_ahead),
		LOG_TEST(a_new_run_appends_after_dropping_a_torn_record),
		LOG_TEST(an_oversized_record_ends_the_log_and_a_newer_format_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
