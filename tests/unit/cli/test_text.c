/* What the CLI makes of keys, and how it lays text out. */
#include "../agent/check.h"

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
	assert_string_equal(text, "A      B\ncaf\303\251   ?[2J?\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(detach_keys_are_found_across_reads),
		cmocka_unit_test(a_false_start_is_passed_on),
		cmocka_unit_test(unknown_keys_are_refused),
		cmocka_unit_test(tables_align_characters_and_defuse_escapes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
