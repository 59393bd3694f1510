/* Private networks on a fake host: their members, what is stored, and what each gateway is told. */
#include "lifecycle.h"

#include <fcntl.h>

#include "agent/features/network/networks.h"
#include "agent/features/network/rules.h"
#include "agent/lifecycle/members.h"
#include "gateway/peers/envelope.h"

#define networks_test(test) cmocka_unit_test_setup_teardown(test, make_two, remove_all)
#define scoped_roster scoped_memory struct roster *

static int make_two(void **state)
{
	(void)state;
	assert_done(networks_create("front", NULL, &error) ||
		    networks_create("back", NULL, &error));
	return 0;
}

static int remove_all(void **state)
{
	leave_nothing(state);

	scoped_json cJSON *list = networks_list();

	for (const cJSON *each = list->child; each; each = each->next)
		assert_done(networks_remove(json_string(each, "name", ""), &error));
	return 0;
}

/* It is left unlocked, since a zone that joins takes the others' locks. The list keeps it alive. */
static struct zone *member(const char *name, const char *networks, const char *aliases)
{
	scoped_memory char *members = memory_printf(
		"'name':'%s','networks':[%s],'network_aliases':[%s]", name, networks, aliases);
	scoped_zone struct zone *zone = create("sleep", members);

	return zone;
}

static int join(struct zone *zone, const char *network)
{
	pthread_mutex_lock(&zone->lock);

	int result = members_connect(zone, (struct joining){.network = network}, &error);

	pthread_mutex_unlock(&zone->lock);
	return result;
}

static int leave(struct zone *zone, const char *network)
{
	pthread_mutex_lock(&zone->lock);

	int result = members_disconnect(zone, network, &error);

	pthread_mutex_unlock(&zone->lock);
	return result;
}

static void discard(const char *name)
{
	scoped_zone struct zone *zone = zones_acquire(name, &error);

	remove_by_force(zone);
}

static size_t count_named(const struct zone *asker, const char *name)
{
	scoped_roster roster = networks_make_roster(asker->id);
	size_t count = 0;

	for (const struct roster_peer *peer = NULL; (peer = roster_next_named(roster, name, peer));)
		count++;
	return count;
}

static uint32_t address_for(const struct zone *asker, const char *name)
{
	scoped_roster roster = networks_make_roster(asker->id);

	return roster_next_named(roster, name, NULL)->address;
}

static struct envelope envelope_for(const struct zone *from, const char *name)
{
	scoped_roster roster = networks_make_roster(from->id);

	return envelope_address(roster, roster_next_named(roster, name, NULL), ENVELOPE_STREAM, 0,
				80);
}

/* The address that it is taken to come from, or 0. */
static uint32_t open_at(const struct zone *zone, struct envelope envelope)
{
	scoped_roster roster = networks_make_roster(zone->id);
	struct envelope opened;
	const struct roster_peer *peer =
		envelope_open(roster, &envelope, sizeof(envelope), true, &opened);

	return peer ? peer->address : 0;
}

static void members_know_each_others_names_and_no_others(void **state)
{
	struct zone *web = member("web", "'front'", ""),
		    *app = member("App", "'front','back'", "'api'");
	struct zone *db = member("db", "'back'", "'store'");
	scoped_memory char *short_id = memory_printf("%.12s", db->id);

	(void)state;
	member("replica", "'back'", "'store'");
	assert_int_equal(count_named(web, "app") + count_named(web, "api.front") +
				 count_named(web, "web"),
			 3);
	assert_int_equal(count_named(web, "db") + count_named(web, "app.back") +
				 count_named(web, "ap") + count_named(web, "apps"),
			 0);
	assert_int_equal(count_named(app, "store"), 2);
	assert_int_equal(count_named(app, "app"), 1);
	assert_int_equal(address_for(app, short_id), address_for(db, "db"));
	assert_int_not_equal(address_for(web, "app"), address_for(db, "app"));
}

static void a_subverted_member_can_pass_for_nobody_else(void **state)
{
	struct zone *web = member("web", "'front'", ""), *app = member("app", "'front','back'", "");
	struct zone *db = member("db", "'back'", ""), *evil = member("evil", "'front'", "");
	scoped_roster known = networks_make_roster(evil->id);
	uint32_t claims[] = {address_for(web, "web"), address_for(web, "app"),
			     address_for(db, "app"), address_for(db, "db"),
			     address_for(web, "evil")};
	const struct zone *targets[] = {web, app, db};
	size_t passed = 0;

	(void)state;
	assert_int_equal(open_at(db, envelope_for(app, "db")), address_for(db, "app"));
	for (size_t target = 0; target < ARRAY_LENGTH(targets); target++)
		for (size_t claim = 0; claim < ARRAY_LENGTH(claims); claim++)
			for (uint32_t i = 0; i < 2 * known->peer_count; i++) {
				struct envelope forged = {
					ENVELOPE_STREAM, claims[claim], 0, 80, {0}};

				memcpy(forged.token,
				       i % 2 ? known->peers[i / 2].token_to
					     : known->peers[i / 2].token_from,
				       ROSTER_TOKEN_BYTES);

				uint32_t shown = open_at(targets[target], forged);

				assert_true(!shown || (shown == address_for(web, "evil") &&
						       targets[target] != db));
				passed += shown != 0;
			}
	assert_int_equal(passed, 2);
}

static void a_token_ends_when_either_side_leaves(void **state)
{
	struct zone *app = member("app", "'back'", ""), *db = member("db", "'back'", "");
	struct zone *sides[] = {app, db};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(sides); i++) {
		struct envelope old = envelope_for(app, "db");

		assert_done(leave(sides[i], "back"));
		assert_false(open_at(db, old));
		assert_done(join(sides[i], "back"));
		assert_false(open_at(db, old));
		assert_int_equal(open_at(db, envelope_for(app, "db")), old.sender);
	}
}

static void a_zone_that_is_made_anew_has_its_old_address(void **state)
{
	struct zone *app = member("app", "'back'", "");

	(void)state;
	member("db", "'back'", "");

	uint32_t address = address_for(app, "db");

	discard("db");
	assert_int_equal(count_named(app, "db"), 0);
	member("other", "'back'", "");
	member("db", "'back'", "");
	assert_int_equal(address_for(app, "db"), address);
}

static void the_next_agent_tells_gateways_the_same(void **state)
{
	struct zone *app = member("app", "'front','back'", "'api'");
	scoped_json cJSON *concerned = cJSON_CreateObject();
	struct subject lost = {.name = "lost"};

	(void)state;
	member("db", "'back'", "");

	scoped_roster before = networks_make_roster(app->id);

	memset(lost.id, 'f', ZONE_ID_LENGTH);
	assert_done(networks_join(&lost, &(struct joining){.network = "back"}, concerned, &error));
	assert_done(networks_load(&error));
	networks_sweep();

	scoped_roster after = networks_make_roster(app->id);

	assert_memory_equal(before, after, roster_bytes(after->peer_count));
}

static void a_damaged_network_has_no_members_and_is_not_written_over(void **state)
{
	static const char *const damages[] = {
		"{", "{\"version\":2}",
		"{\"version\":1,\"created\":\"\",\"subnet\":\"8.8.8.0/24\",\"members\":[]}"};
	struct zone *app = member("app", "'back'", "");
	scoped_memory char *path = host_state_path("private-networks/back.json");
	scoped_memory char *whole = file_read_text(AT_FDCWD, path, MIB, &error);

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(damages); i++) {
		assert_done(file_replace(AT_FDCWD, path, damages[i], false, &error) ||
			    networks_load(&error));
		assert_int_equal(count_named(app, "app"), 0);
		assert_refused(join(app, "back"), &error, "is damaged");
		assert_refused(networks_create("back", NULL, &error), &error, "already");
	}
	assert_done(file_replace(AT_FDCWD, path, whole, false, &error) || networks_load(&error));
	assert_int_equal(count_named(app, "app"), 1);
}

static void what_cannot_be_honoured_is_refused_and_changes_nothing(void **state)
{
	struct zone *app = member("app", "'back'", "");
	scoped_json cJSON *document =
		json_of("{'image':'/dev/null','command':['a'],'networks':['front','none-such']}");
	scoped_config struct zone_config *config = config_decode(document, &error);

	(void)state;
	{
		scoped_zone struct zone *half = creation_reserve(config, NULL, &error);

		assert_refused(creation_finish(half, false, &error), &error,
			       "no network named none-such");
	}
	assert_done(networks_remove("front", &error));
	assert_refused(networks_remove("back", &error), &error, "in use by zone app");
	assert_refused(join(app, "back"), &error, "already");
	assert_refused(leave(app, "front"), &error, "in no network named front");
	assert_refused(networks_create("wide", "10.201.0.0/16", &error), &error,
		       "overlaps the network back");
	assert_done(networks_create("small", "10.9.9.0/29", &error));
	for (const char *name = "abcde"; *name; name++)
		member((char[]){*name, 0}, "'small'", "");
	assert_refused(join(app, "small"), &error, "is full");
}

static void a_zones_policy_names_its_networks(void **state)
{
	struct zone *app = member("app", "", "");
	scoped_memory char *alone = rules_policy_text(app, &error);

	(void)state;
	assert_done(join(app, "back"));

	scoped_memory char *joined = rules_policy_text(app, &error);

	assert_null(strstr(alone, "networks"));
	assert_non_null(strstr(joined, "\"networks\":[\"back\"]"));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		networks_test(members_know_each_others_names_and_no_others),
		networks_test(a_subverted_member_can_pass_for_nobody_else),
		networks_test(a_token_ends_when_either_side_leaves),
		networks_test(a_zone_that_is_made_anew_has_its_old_address),
		networks_test(the_next_agent_tells_gateways_the_same),
		networks_test(a_damaged_network_has_no_members_and_is_not_written_over),
		networks_test(what_cannot_be_honoured_is_refused_and_changes_nothing),
		networks_test(a_zones_policy_names_its_networks),
	};

	(void)argc;
	fake_helper_run(argv);
	fake_host_open(NULL);

	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	fake_host_remove();
	return failures;
}
