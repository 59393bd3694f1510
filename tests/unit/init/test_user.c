#include "../vmm/checks.h"
#include "init/container/user.h"

static char passwd[] = "root:x:0:0:root:/root:/bin/sh\n"
		       "app:x:1000:1001::/home/app:/bin/sh\n"
		       "wraps:x:4294967295:5::/:/bin/sh\n";
static char group[] = "root:x:0:\napp:x:1001:app\nstaff:x:50:other,app\nempty:x:60:\n";

/* "UID GID HOME GROUP...", or the error. */
static const char *resolve(const char *wanted, int has_files)
{
	static struct error error;
	FILE *users = fmemopen(passwd, strlen(passwd), "r");
	FILE *groups = fmemopen(group, strlen(group), "r");
	struct user user;

	if (user_resolve(&user, wanted, has_files ? users : NULL, has_files ? groups : NULL,
			 &error) == 0)
		error_set(&error, 0, "%u %u %s", user.uid, user.gid, user.home);
	for (size_t i = 0; i < user.group_count; i++)
		error_set(&error, 0, "%s %u", error.message, user.groups[i]);
	user_free(&user);
	(void)fclose(users);
	(void)fclose(groups);
	return error.message;
}

TEST(names_and_numbers_find_their_groups_and_home)
{
	assert_string_equal(resolve("", 1), "0 0 /root 0");
	assert_string_equal(resolve("app", 1), "1000 1001 /home/app 1001 50");
	assert_string_equal(resolve("1000", 1), "1000 1001 /home/app 1001 50");
	assert_string_equal(resolve("app:empty", 1), "1000 60 /home/app 60");
	assert_string_equal(resolve("app:7", 1), "1000 7 /home/app 7");
	assert_string_equal(resolve("77", 1), "77 0 / 0");
}

TEST(numbers_need_no_files)
{
	assert_string_equal(resolve("", 0), "0 0 / 0");
	assert_string_equal(resolve("1234:5678", 0), "1234 5678 / 5678");
}

TEST(an_unknown_or_wrapping_user_is_an_error_and_never_root)
{
	assert_contains(resolve("nosuch", 1), "no user nosuch");
	assert_contains(resolve("app", 0), "no user app");
	assert_contains(resolve("app:nosuch", 1), "no group nosuch");
	assert_contains(resolve("4294967296", 1), "no user");
	assert_contains(resolve("-1", 1), "no user");
	assert_contains(resolve("wraps", 1), "not allowed");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_and_numbers_find_their_groups_and_home),
		cmocka_unit_test(numbers_need_no_files),
		cmocka_unit_test(an_unknown_or_wrapping_user_is_an_error_and_never_root),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
