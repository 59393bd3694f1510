/* What the CLI makes of keys, and how it lays text out. */
#include "../agent/check.h"

#include "base/guarded_stream.h"
#include "base/printable.h"
#include "cli/detach_keys.h"
#include "cli/table.h"

static struct error error;

static void assert_passed(struct detach_keys *keys, const char *typed, const char *passed)
{
	char output[64] = "";

	assert_int_equal(detach_keys_filter(keys, typed, strlen(typed), output), strlen(passed));
	assert_string_equal(output, passed);
}

static void detach_keys_are_found_across_reads(void **state)
{
	struct detach_keys keys;

	(void)state;
	assert_int_equal(detach_keys_parse(DETACH_KEYS_DEFAULT, &keys, &error), 0);
	assert_passed(&keys, "ls\020", "ls");
	assert_false(detach_keys_are_complete(&keys));
	assert_passed(&keys, "\021dropped", "");
	assert_true(detach_keys_are_complete(&keys));
}

static void a_false_start_is_passed_on(void **state)
{
	struct detach_keys keys;

	(void)state;
	assert_int_equal(detach_keys_parse("ctrl-],x", &keys, &error), 0);
	assert_passed(&keys, "\035yx\035", "\035yx");
	assert_passed(&keys, "\035x", "\035");
	assert_true(detach_keys_are_complete(&keys));
}

static void unknown_keys_are_refused(void **state)
{
	struct detach_keys keys;

	(void)state;
	assert_refused(detach_keys_parse("alt-x", &keys, &error), &error, "'alt-x'");
	assert_refused(detach_keys_parse("ctrl-1", &keys, &error), &error, "'ctrl-1'");
	assert_refused(detach_keys_parse("a,,b", &keys, &error), &error, "'a,,b'");
}

static void tables_align_characters_and_defuse_escapes(void **state)
{
	struct table table = table_with_headings((const char *[]){"A", "B", NULL});
	scoped_memory char *text = NULL;
	size_t length;
	FILE *stream = open_memstream(&text, &length);

	(void)state;
	table_add(&table, "caf\303\251");
	table_add(&table, "\033[2J\n");
	table_finish(&table, stream);
	assert_int_equal(fclose(stream), 0);
	assert_string_equal(text, "A      B\ncaf\303\251   \\u001b[2J\\u000a\n");
}

static const char *const shown_as[][2] = {
	{"caf\303\251 \342\202\254 \360\237\230\200 \\",
	 "caf\303\251 \342\202\254 \360\237\230\200 \\"},
	{"\033]0;x\a\177\rx", "\\u001b]0;x\\u0007\\u007f\\u000dx"},
	{"\302\233 \233", "\\u009b \\u009b"},
	/* NOLINTNEXTLINE(misc-misleading-bidirectional) */
	{"\342\200\256 \342\201\246 \330\234", "\\u202e \\u2066 \\u061c"},
	{"\300\233 \340\202\233", "\\u00c0\\u009b \\u00e0\\u0082\\u009b"},
	{"\355\240\200 \342\033", "\\u00ed\\u00a0\\u0080 \\u00e2\\u001b"},
};

/* Written in pieces of that size. */
static char *through_guard(const char *text, size_t step)
{
	scoped_fd int fd = memfd_create("shown", 0);
	FILE *stream = guarded_stream_open(fd);
	size_t length;

	for (size_t done = 0; done < strlen(text); done += step)
		assert_true(fprintf(stream, "%.*s", (int)step, text + done) > 0 && !fflush(stream));
	assert_int_equal(fclose(stream), 0);
	lseek(fd, 0, SEEK_SET);
	return file_read_fd(fd, 1000, &length, &error);
}

static void controls_are_shown_as_text_however_they_are_split(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(shown_as); i++) {
		for (size_t step = 1; step < 20; step++) {
			scoped_memory char *shown = through_guard(shown_as[i][0], step);

			assert_string_equal(shown, shown_as[i][1]);
		}
		error_set(&error, EINVAL, "%s", shown_as[i][0]);
		assert_string_equal(error.message, shown_as[i][1]);
	}
}

static void a_stream_keeps_its_lines_and_a_message_is_one(void **state)
{
	scoped_memory char *shown = through_guard("a\tb\r\nc\n", 1);
	char brief[8];

	(void)state;
	assert_string_equal(shown, "a\tb\r\nc\n");
	error_set(&error, EINVAL, "a\nb\303");
	error_wrap(&error, "c");
	assert_string_equal(error.message, "c: a\\u000ab\\u00c3");
	printable_copy(brief, sizeof(brief), "ab\033");
	assert_string_equal(brief, "ab");
}

static void json_stays_the_same_json(void **state)
{
	scoped_json cJSON *value = json_of("{'\\\\\\u009b':['\\u202e\\u007f\\n\\u00e9']}");
	scoped_memory char *text = cJSON_Print(value), *shown = through_guard(text, 7);
	scoped_json cJSON *again = json_parse(shown, &error);

	(void)state;
	assert_non_null(strstr(shown, "\\u202e\\u007f"));
	assert_true(cJSON_Compare(value, again, true));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(detach_keys_are_found_across_reads),
		cmocka_unit_test(a_false_start_is_passed_on),
		cmocka_unit_test(unknown_keys_are_refused),
		cmocka_unit_test(tables_align_characters_and_defuse_escapes),
		cmocka_unit_test(controls_are_shown_as_text_however_they_are_split),
		cmocka_unit_test(a_stream_keeps_its_lines_and_a_message_is_one),
		cmocka_unit_test(json_stays_the_same_json),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
