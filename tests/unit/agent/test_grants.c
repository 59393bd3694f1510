/* What a secret is bound to, and what is said of a zone's right to use it. */
#include "lifecycle.h"

#include <fcntl.h>

#include "agent/features/secrets/secrets.h"
#include "agent/lifecycle/authority.h"

#define DIGEST(digit)                                                                              \
	"sha256:" digit "000000000000000000000000000000000000000000000000000000000000000"

static int set_for_host(const char *host_name, struct secret_change change)
{
	change.value = change.value ?: "made-up-value";
	change.hosts.each = &host_name;
	change.hosts.count = 1;
	return authority_set_secret(&change, &error);
}

static void assert_bindings(const char *name, const char *expected)
{
	char value[GRANT_VALUE_BYTES];
	scoped_json cJSON *about = secrets_decrypt(name, value, &error);

	cJSON_DeleteItemFromObject(about, "name");
	cJSON_DeleteItemFromObject(about, "updated");
	assert_json(about, expected);
}

static void new_hosts_lift_no_restriction(void **state)
{
	const char *team = "team";

	(void)state;
	assert_done(set_for_host("a.test", (struct secret_change){"BOUND", .header = "X-Key",
								  .image = DIGEST("1"),
								  .namespaces = {&team, 1}}));
	assert_done(set_for_host("b.test", (struct secret_change){.name = "BOUND"}));
	assert_bindings("BOUND",
			"{'hosts':['b.test'],'header':'X-Key','aws':false,'image_digest':'" DIGEST(
				"1") "'}");
	assert_done(set_for_host("b.test", (struct secret_change){"BOUND", .header = "X-Other",
								  .image = DIGEST("2")}));
	assert_bindings(
		"BOUND",
		"{'hosts':['b.test'],'header':'X-Other','aws':false,'image_digest':'" DIGEST(
			"2") "'}");
	assert_done(set_for_host(
		"b.test", (struct secret_change){"BOUND", "id:made-up-value", .is_for_aws = true}));
	assert_bindings(
		"BOUND",
		"{'hosts':['b.test'],'header':null,'aws':true,'image_digest':'" DIGEST("2") "'}");
	assert_done(authority_remove_secret("BOUND", &error));
	assert_done(set_for_host("b.test", (struct secret_change){.name = "BOUND"}));
	assert_bindings("BOUND",
			"{'hosts':['b.test'],'header':null,'aws':false,'image_digest':null}");
}

static void a_secret_whose_restrictions_cannot_be_read_is_not_replaced(void **state)
{
	static const char *const damages[] = {"", "{",
					      "{\"version\":1,\"about\":{\"name\":\"FRAIL\"}}"};
	scoped_memory char *path = fake_host_path("secrets");
	scoped_fd int folder = file_open_folder(path, &error);

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(damages); i++) {
		assert_done(set_for_host("a.test",
					 (struct secret_change){"FRAIL", .image = DIGEST("1")}));
		assert_done(file_replace(folder, "FRAIL.json", damages[i], false, &error));
		assert_refused(set_for_host("a.test", (struct secret_change){.name = "FRAIL"}),
			       &error, "alcove secret rm FRAIL");
		assert_done(authority_remove_secret("FRAIL", &error));
	}
}

int main(int count, char **arguments)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(new_hosts_lift_no_restriction),
		cmocka_unit_test(a_secret_whose_restrictions_cannot_be_read_is_not_replaced),
	};

	(void)count;
	fake_helper_run(arguments);
	fake_host_open(NULL);

	int result = cmocka_run_group_tests(tests, NULL, NULL);

	fake_host_remove();
	return result;
}
