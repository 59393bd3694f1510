/* The signing keys over time, and the secrets at rest. */
#include "check.h"
#include "folder.h"

#include "agent/features/identity/issue.h"
#include "agent/features/identity/jwt.h"
#include "agent/features/identity/x509.h"
#include "agent/features/secrets/secrets.h"

#define START 1800000000
#define DAY INT64_C(86400)
#define scoped_ring __attribute__((cleanup(keyring_close)))
#define scoped_issuance __attribute__((cleanup(issuance_release)))

static const struct bearer bearer = {
	"spiffe://alcove.internal/zone/a", "id", "k", "i", "p", NULL, 0};
static struct settings defaults;
static struct error error;

static int open_ring(struct keyring *ring, int64_t now)
{
	return keyring_open(ring, &defaults.identity, folder_fd, now, &error);
}

static char *issue_token(struct keyring *ring, int64_t now)
{
	static const struct alcove_question question = {.kind = ALCOVE_ASK_RENEW_ALL};
	scoped_issuance struct issuance issuance = {0};

	assert_int_equal(keyring_review(ring, now, &error), 0);
	assert_int_equal(issue_answer(ring, &bearer, &question, now, &issuance, &error), 0);
	return memory_printf("%s", spec_find(&issuance.answer, ALCOVE_SPEC_TOKEN));
}

static int validate(struct keyring *ring, const char *token, int64_t now)
{
	struct alcove_question question = {.kind = ALCOVE_ASK_VALIDATE};
	scoped_issuance struct issuance issuance = {0};

	question.length = 1 + sprintf(question.words, "urn:alcove:zone:id%c%s", '\0', token);
	assert_int_equal(keyring_review(ring, now, &error), 0);
	return issue_answer(ring, &bearer, &question, now, &issuance, &error);
}

static void keys_turn_by_themselves_and_overlap(void **state)
{
	scoped_ring struct keyring ring;
	int64_t turn = START + 30 * DAY;

	(void)state;
	assert_int_equal(open_ring(&ring, START), 0);

	scoped_memory char *next = memory_printf("%s", ring.published.keys[1].id);
	scoped_memory char *token = issue_token(&ring, turn - 1);

	assert_int_equal(validate(&ring, token, turn), 0);
	assert_string_equal(keyring_signer(&ring)->id, next);
	assert_refused(validate(&ring, token, turn + 300), &error, "expired");
	assert_refused(validate(&ring, token, turn + DAY), &error, "none of this host's keys");
}

static void keys_outlast_a_restart_and_a_year_switched_off(void **state)
{
	scoped_ring struct keyring first, second;

	(void)state;
	assert_int_equal(open_ring(&first, START), 0);

	scoped_memory char *token = issue_token(&first, START);

	assert_int_equal(open_ring(&second, START + 1), 0);
	assert_int_equal(validate(&second, token, START + 1), 0);
	free(issue_token(&second, START + 365 * DAY));
	assert_true(second.published.expiry > START + 366 * DAY);
}

static void unreadable_keys_are_never_replaced(void **state)
{
	static const char *const files[][2] = {{"{", "damaged"},
					       {"{\"version\":2}", "newer agent"}};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(files); i++) {
		scoped_ring struct keyring ring;

		assert_int_equal(file_replace(folder_fd, KEYRING_FILE, files[i][0], false, &error),
				 0);
		assert_refused(open_ring(&ring, START), &error, files[i][1]);
		assert_int_equal(error.code, KEYRING_UNREADABLE);

		scoped_memory char *kept = file_read_text(folder_fd, KEYRING_FILE, 100, &error);

		assert_string_equal(kept, files[i][0]);
	}
}

static void a_link_to_keys_that_are_away_is_not_replaced(void **state)
{
	scoped_ring struct keyring ring;
	char target[16];

	(void)state;
	assert_int_equal(symlinkat("away", folder_fd, KEYRING_FILE), 0);
	assert_refused(open_ring(&ring, START), &error, KEYRING_FILE);
	assert_int_equal(readlinkat(folder_fd, KEYRING_FILE, target, sizeof(target)), 4);
}

static void assert_audiences(const struct keyring *ring, size_t own_count, const char *expected)
{
	static const struct alcove_question question = {.kind = ALCOVE_ASK_RENEW_TOKEN};
	scoped_issuance struct issuance issuance = {0};
	struct bearer asker = bearer;

	asker.audiences = (const char *[]){"a", "b"};
	asker.audience_count = own_count;
	assert_int_equal(issue_answer(ring, &asker, &question, START, &issuance, &error), 0);
	assert_json(json_get(issuance.records->child, "audience"), expected);
}

static void the_audience_is_the_zones_or_the_hosts_or_shared_with_nobody(void **state)
{
	struct identity_settings fleet = defaults.identity;
	scoped_ring struct keyring plain, set;

	(void)state;
	fleet.audience = "fleet";
	assert_int_equal(open_ring(&plain, START), 0);
	assert_int_equal(keyring_open(&set, &fleet, folder_fd, START, &error), 0);
	assert_audiences(&plain, 0, "['urn:alcove:zone:id']");
	assert_audiences(&set, 0, "['fleet']");
	assert_audiences(&set, 2, "['a','b']");
}

static void assert_signs_with(const struct keyring *ring, const char *algorithm)
{
	assert_string_equal(jwt_algorithm(keyring_signer(ring)->token_key), algorithm);
}

static void add_spares(struct keyring *ring)
{
	while (keyring_lacks_spares(ring))
		keyring_add_spare(ring, rsa_generate());
}

static void a_change_of_algorithm_is_a_rotation_that_nobody_waits_for(void **state)
{
	struct identity_settings rsa = defaults.identity;
	scoped_ring struct keyring ring, again, back;

	(void)state;
	rsa.token_algorithm = TOKEN_RS256;
	assert_int_equal(keyring_open(&ring, &rsa, folder_fd, START, &error), 0);
	assert_true(ring.awaits_spares);
	assert_signs_with(&ring, "ES256");

	scoped_memory char *old = issue_token(&ring, START);

	add_spares(&ring);

	scoped_memory char *token = issue_token(&ring, START);

	assert_signs_with(&ring, "RS256");
	assert_int_equal(keyring_open(&again, &rsa, folder_fd, START + 1, &error), 0);
	assert_false(again.awaits_spares);
	assert_int_equal(validate(&again, old, START + 1), 0);
	assert_int_equal(open_ring(&back, START + 2), 0);
	assert_signs_with(&back, "ES256");
	assert_int_equal(validate(&back, token, START + 2), 0);
	token[1] ^= 1;
	assert_refused(validate(&back, token, START + 2), &error, "none of this host's keys");
}

static void rsa_keys_turn_once_the_next_is_made(void **state)
{
	struct identity_settings rsa = defaults.identity;
	scoped_ring struct keyring ring;

	(void)state;
	rsa.token_algorithm = TOKEN_RS256;
	assert_int_equal(keyring_open(&ring, &rsa, folder_fd, START, &error), 0);
	add_spares(&ring);
	free(issue_token(&ring, START));
	assert_refused(keyring_rotate(&ring, true, START, &error), &error, "not made yet");

	scoped_memory char *signer = memory_printf("%s", keyring_signer(&ring)->id);
	scoped_memory char *next = memory_printf("%s", keyring_signer(&ring)[1].id);

	free(issue_token(&ring, START + 30 * DAY));
	assert_true(ring.awaits_spares);
	assert_string_equal(keyring_signer(&ring)->id, signer);
	add_spares(&ring);
	free(issue_token(&ring, START + 30 * DAY));
	assert_string_equal(keyring_signer(&ring)->id, next);

	scoped_json cJSON *algorithms = keyring_list_algorithms(&ring);

	assert_json(algorithms, "['RS256']");
}

static void a_token_is_backdated_for_a_slow_clock(void **state)
{
	scoped_ring struct keyring ring;

	(void)state;
	assert_int_equal(open_ring(&ring, START), 0);

	scoped_memory char *token = issue_token(&ring, START);
	scoped_json cJSON *claims = jwt_open(token, keyring_signer(&ring)->token_key);

	assert_int_equal(json_integer(claims, "iat", 0), START - 10);
	assert_int_equal(json_integer(claims, "exp", 0), START - 10 + 300);
}

static void a_secret_needs_its_key_and_no_new_key_hides_that(void **state)
{
	scoped_memory char *path = memory_printf("%s/secrets", folder);
	scoped_memory char *key = memory_printf("%s/key", folder);
	scoped_json cJSON *about = json_of("{'name':'A','hosts':['a.test']}");
	char value[GRANT_VALUE_BYTES];

	(void)state;
	assert_int_equal(secrets_start(path, key, &error), 0);
	assert_int_equal(secrets_store(about, "the-real-value", &error), 0);
	cJSON_Delete(secrets_decrypt("A", value, &error));
	assert_string_equal(value, "the-real-value");
	assert_int_equal(unlink(key), 0);
	assert_null(secrets_decrypt("A", value, &error));
	assert_refused(secrets_store(about, "another-value", &error), &error, "put it back");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(keys_turn_by_themselves_and_overlap),
		folder_test(keys_outlast_a_restart_and_a_year_switched_off),
		folder_test(unreadable_keys_are_never_replaced),
		folder_test(a_link_to_keys_that_are_away_is_not_replaced),
		folder_test(the_audience_is_the_zones_or_the_hosts_or_shared_with_nobody),
		folder_test(a_change_of_algorithm_is_a_rotation_that_nobody_waits_for),
		folder_test(rsa_keys_turn_once_the_next_is_made),
		folder_test(a_token_is_backdated_for_a_slow_clock),
		folder_test(a_secret_needs_its_key_and_no_new_key_hides_that),
	};

	settings_load("/nonexistent", &defaults, &error);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
