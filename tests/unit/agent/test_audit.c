/* The audit log on disk: crashes, damage, rotation and floods. */
#include "check.h"
#include "folder.h"

#include <glob.h>
#include <sys/stat.h>

#include "agent/audit/intake.h"
#include "agent/audit/verify.h"
#include "base/units.h"
#include "protocol/vmm.h"

#define FIRST_SEGMENT "audit/0000000000000001.jsonl"

static const struct subject the_host;
static struct audit_log the_log;
static struct error error;

static void open_log(uint64_t max_bytes)
{
	assert_int_equal(audit_log_open(&the_log, folder, max_bytes, &error), 0);
}

static void append(int count, bool is_committed)
{
	while (count--)
		audit_log_append(&the_log, &the_host, "test", NULL);
	if (is_committed)
		assert_int_equal(audit_log_commit(&the_log, &error), 0);
}

/* Closes the log, and returns what verifying it found. */
static cJSON *close_and_verify(void)
{
	scoped_snapshot struct audit_snapshot snapshot = {0};
	cJSON *report = cJSON_CreateObject();

	assert_int_equal(audit_log_snapshot(&the_log, &snapshot, &error), 0);
	assert_int_equal(verify_log(&snapshot, the_log.key, report, &error), 0);
	audit_log_close(&the_log);
	return report;
}

/* Keeps that many whole lines, and so many bytes of the next. */
static void cut_to(int lines, size_t more_bytes)
{
	scoped_memory char *text = file_read_text(folder_fd, FIRST_SEGMENT, MIB, &error);
	char *end = text;

	while (lines--)
		end = strchr(end, '\n') + 1;
	end[more_bytes] = '\0';
	assert_int_equal(file_replace(folder_fd, FIRST_SEGMENT, text, false, &error), 0);
}

static void assert_kept_aside(const char *name, const char *text)
{
	scoped_memory char *pattern = memory_printf("%s/%s.damaged-*", folder, name);
	glob_t found;

	assert_int_equal(glob(pattern, 0, NULL, &found), 0);

	scoped_memory char *kept = file_read_text(AT_FDCWD, found.gl_pathv[0], MIB, &error);

	globfree(&found);
	assert_string_equal(kept, text);
}

static void a_crash_loses_only_a_half_written_record(void **state)
{
	(void)state;
	open_log(GIB);
	append(2, true);
	append(3, false);
	audit_log_close(&the_log);
	cut_to(4, 30);
	open_log(GIB);
	assert_int_equal(the_log.recovered_count, 2);
	assert_kept_aside("audit/tail", "{\"version\":1,\"seq\":5,\"prev\":\"s");
	append(1, false);

	scoped_json cJSON *report = close_and_verify();

	assert_json(json_get(report, "problems"), "[]");
	assert_int_equal(json_integer(report, "records", 0), 5);
}

static void a_cut_tail_stays_to_be_found_after_a_restart(void **state)
{
	(void)state;
	open_log(GIB);
	append(5, true);
	cut_to(3, 0);

	scoped_json cJSON *at_once = close_and_verify();

	assert_json(json_get(at_once, "problems"), "['a cut tail: records 4 to 5 are missing']");
	open_log(GIB);
	append(1, true);

	scoped_json cJSON *later = close_and_verify();

	assert_json(json_get(later, "problems"), "['a gap: records 4 to 5 are missing']");
}

static void removing_the_head_too_is_damage(void **state)
{
	(void)state;
	open_log(GIB);
	append(5, true);
	audit_log_close(&the_log);
	cut_to(3, 0);
	assert_int_equal(unlinkat(folder_fd, "audit/head.json", 0), 0);
	open_log(GIB);

	scoped_json cJSON *report = close_and_verify();

	assert_json(json_get(report, "problems"),
		    "['damage: see record 4; those before it cannot be vouched for']");
}

static void assert_survives_damage_to(const char *name)
{
	open_log(GIB);
	append(5, true);
	audit_log_close(&the_log);
	assert_int_equal(file_replace(folder_fd, name, "cut sh", false, &error), 0);
	open_log(GIB);

	scoped_json cJSON *report = close_and_verify();

	assert_non_null(json_first(report, "problems"));
	assert_int_equal(json_integer(report, "records", 0), 6);
	assert_kept_aside(name, "cut sh");
}

static void a_damaged_key_is_set_aside(void **state)
{
	(void)state;
	assert_survives_damage_to("audit.key");
}

static void a_damaged_head_is_set_aside(void **state)
{
	(void)state;
	assert_survives_damage_to("audit/head.json");
}

static void the_log_goes_on_after_a_segment_that_cannot_be_read(void **state)
{
	(void)state;
	open_log(GIB);
	append(5, true);
	audit_log_close(&the_log);
	assert_int_equal(unlinkat(folder_fd, FIRST_SEGMENT, 0), 0);
	assert_int_equal(symlinkat("0000000000000001.jsonl", folder_fd, FIRST_SEGMENT), 0);
	open_log(GIB);
	audit_log_close(&the_log);

	scoped_memory char *text =
		file_read_text(folder_fd, "audit/0000000000000006.jsonl", MIB, &error);

	assert_non_null(strstr(text, RECORD_TYPE_DAMAGE));
}

static void rotation_bounds_the_size_and_keeps_the_chain(void **state)
{
	(void)state;
	open_log(64 * KIB);
	for (int i = 0; i < 30; i++)
		append(30, true);

	scoped_json cJSON *report = close_and_verify();

	assert_json(json_get(report, "problems"), "[]");
	assert_int_equal(json_integer(report, "last", 0), 900);
	assert_in_range(json_integer(report, "records", 0), 200, 400);
	assert_int_equal(faccessat(folder_fd, FIRST_SEGMENT, F_OK, 0), -1);
}

static int open_spool(struct spool *spool)
{
	int fd = memfd_create("spool", 0);

	assert_int_equal(ftruncate(fd, sizeof(struct spool_file)), 0);
	assert_true(pwrite(fd, &(uint64_t){SPOOL_VERSION}, sizeof(uint64_t), 0) > 0);
	assert_int_equal(spool_open(spool, fd, &error), 0);
	return fd;
}

static void a_flood_is_counted_in_few_records(void **state)
{
	struct intake_order order = {&the_log, &the_host, 10, 1, INTAKE_ROUND};
	struct intake intake = {0};
	struct spool spool;
	scoped_fd int fd = open_spool(&spool);

	(void)state;
	open_log(GIB);
	for (uint16_t port = 1; port <= 5000; port++)
		spool_add(&spool, SPOOL_DENIED, &(struct spool_event){.port = port});
	intake_take(&intake, fd, SPOOL_DENIED, &order);
	intake_forget_places(&intake);
	assert_int_equal(audit_log_count(&the_log).records, 11);
	audit_log_close(&the_log);

	scoped_memory char *text = file_read_text(folder_fd, FIRST_SEGMENT, MIB, &error);

	assert_non_null(strstr(text, "\"of\":\"denied\",\"count\":4990}"));
}

static void no_flood_crowds_out_an_exit_status_that_is_expected(void **state)
{
	struct intake_order order = {&the_log, &the_host, 1, 1, INTAKE_ROUND};
	struct intake intake = {.expected_count = 2};
	struct spool spool;
	scoped_fd int fd = open_spool(&spool);
	const struct spool_event endings[] = {
		{.process = 2, .exit_code = 7, .reason = VMM_REASON_EXITED},
		{.process = 3, .exit_code = 137, .reason = VMM_REASON_DESTROYED},
		{.process = 4, .exit_code = 999, .reason = 200},
		{.process = 5, .reason = VMM_REASON_EXITED},
	};

	(void)state;
	open_log(GIB);
	for (uint32_t uid = 0; uid < 1000; uid++)
		spool_add(&spool, SPOOL_PROCESS, &(struct spool_event){.uid = uid});
	for (size_t i = 0; i < ARRAY_LENGTH(endings); i++)
		spool_add(&spool, SPOOL_ENDING, &endings[i]);
	intake_take(&intake, fd, SPOOL_ENDING, &order);
	intake_forget_places(&intake);
	audit_log_close(&the_log);

	scoped_memory char *text = file_read_text(folder_fd, FIRST_SEGMENT, MIB, &error);

	assert_non_null(
		strstr(text, ":2,\"exit_code\":7,\"reason\":\"exited\",\"reported_by\":\"zone\""));
	assert_non_null(strstr(text, ":137,\"reason\":\"destroyed\",\"reported_by\":\"host\""));
	assert_non_null(strstr(text, ":4,\"exit_code\":null,\"reason\":null"));
	assert_non_null(strstr(text, "\"of\":\"exec-ended\",\"count\":1}"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(a_crash_loses_only_a_half_written_record),
		folder_test(a_cut_tail_stays_to_be_found_after_a_restart),
		folder_test(removing_the_head_too_is_damage),
		folder_test(a_damaged_key_is_set_aside),
		folder_test(a_damaged_head_is_set_aside),
		folder_test(the_log_goes_on_after_a_segment_that_cannot_be_read),
		folder_test(rotation_bounds_the_size_and_keeps_the_chain),
		folder_test(a_flood_is_counted_in_few_records),
		folder_test(no_flood_crowds_out_an_exit_status_that_is_expected),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
