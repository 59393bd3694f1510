/* What a secret is bound to, and what is said of a zone's right to use it. */
#include "lifecycle.h"

#include <fcntl.h>

#include "agent/features/network/budgets.h"
#include "agent/features/secrets/grants.h"
#include "agent/features/secrets/secrets.h"
#include "agent/lifecycle/authority.h"
#include "agent/zone/store.h"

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

static void assert_grant(const struct zone *zone, const char *state, const char *cause)
{
	scoped_json cJSON *grants = grants_describe(zone), *network = cJSON_CreateObject();

	budgets_describe_damage(zone, network);
	assert_string_equal(json_string(network, "error", ""),
			    json_string(grants->child, "error", ""));
	assert_string_equal(json_string(grants->child, "state", ""), state);
	assert_non_null(strstr(json_string(grants->child, "error", ""), cause));
}

static void a_damaged_budget_is_named(void **state)
{
	(void)state;
	assert_done(set_for_host("a.test", (struct secret_change){.name = "KEY"}));

	struct zone *zone = create("sleep", "'policy':{'secrets':[{'name':'KEY','requests':2}]}");
	scoped_fd int folder = store_open_folder(zone, &error);

	assert_grant(zone, "active", "");
	assert_done(budgets_ensure(zone, &error));
	assert_grant(zone, "active", "");
	assert_done(file_replace(folder, STORE_BUDGET_NAME, "short", false, &error));
	assert_grant(zone, "unreadable", "budget is damaged");
	assert_done(unlinkat(folder, STORE_BUDGET_NAME, 0));
	assert_grant(zone, "active", "");
	zone->lineage.parent[0] = 'a';
	assert_grant(zone, "unreadable", "budget that it shares is missing");
	zone->lineage.parent[0] = '\0';
	pthread_mutex_unlock(&zone->lock);
}

int main(int count, char **arguments)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(new_hosts_lift_no_restriction),
		cmocka_unit_test(a_secret_whose_restrictions_cannot_be_read_is_not_replaced),
		lifecycle_test(a_damaged_budget_is_named),
	};

	(void)count;
	fake_helper_run(arguments);
	fake_host_open(NULL);

	int result = cmocka_run_group_tests(tests, NULL, NULL);

	fake_host_remove();
	return result;
}
