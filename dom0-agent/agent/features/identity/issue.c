#include "agent/features/identity/issue.h"

#include <inttypes.h>
#include <openssl/rand.h>
#include <sys/param.h>

#include "agent/features/identity/jwt.h"
#include "agent/features/identity/x509.h"
#include "agent/model/words.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"

/* For a peer whose clock is a little behind. */
#define MAX_BACKDATING_SECONDS 10

static cJSON *add_record(struct issuance *issuance, const char *kind, const struct bearer *bearer,
			 const char *serial, int64_t expiry)
{
	cJSON *record = cJSON_CreateObject();

	json_set_string(record, "kind", kind);
	json_set_string(record, "spiffe_id", bearer->spiffe_id);
	json_set_string(record, "serial", serial);
	json_set_string(record, "expires", timestamp_format(expiry * 1000).text);
	if (!issuance->records)
		issuance->records = cJSON_CreateArray();
	cJSON_AddItemToArray(issuance->records, record);
	return record;
}

static int64_t backdate(int64_t now, int64_t lifetime)
{
	return now - MIN(MAX_BACKDATING_SECONDS, lifetime / 4);
}

/* Returns its expiry. */
static int64_t add_token(const struct keyring *ring, const struct bearer *bearer,
			 const cJSON *audiences, int64_t now, struct issuance *issuance)
{
	const struct signing_key *signer = keyring_signer(ring);
	int64_t start = backdate(now, ring->settings.token_seconds);
	int64_t expiry = start + ring->settings.token_seconds;
	scoped_json cJSON *claims = cJSON_CreateObject();
	unsigned char random[16];

	crypto_require(RAND_bytes(random, sizeof(random)) == 1);

	scoped_memory char *serial = jwt_encode(random, sizeof(random));

	json_set_string(claims, "iss", ring->settings.issuer);
	json_set_string(claims, "sub", bearer->spiffe_id);
	json_set(claims, "aud", cJSON_Duplicate(audiences, true));
	json_set_integer(claims, "iat", start);
	json_set_integer(claims, "exp", expiry);
	json_set_string(claims, "jti", serial);
	json_set_string(claims, "zone_id", bearer->zone_id);
	json_set_string(claims, "kernel_digest", bearer->kernel_digest);
	json_set_string(claims, "image_digest", bearer->image_digest);
	json_set_string(claims, "policy_digest", bearer->policy_digest);

	scoped_memory char *token = jwt_sign(claims, signer->token_key, signer->id);

	spec_add(&issuance->answer, ALCOVE_SPEC_SPIFFE_ID, bearer->spiffe_id);
	spec_add(&issuance->answer, ALCOVE_SPEC_TOKEN, token);
	json_set(add_record(issuance, "jwt-svid", bearer, serial, expiry), "audience",
		 cJSON_Duplicate(audiences, true));
	return expiry;
}

/* At half its life, so that an agent that is down for less than that goes unnoticed. */
static void add_renewal(struct spec *answer, enum alcove_spec_tag tag, int64_t seconds_left)
{
	spec_add_format(answer, tag, "%" PRId64, MAX(seconds_left, 2) * 1000 / 2);
}

static void add_certificate(const struct keyring *ring, const struct bearer *bearer, int64_t now,
			    struct issuance *issuance)
{
	const struct signing_key *signer = keyring_signer(ring);
	int64_t lifetime = ring->settings.certificate_seconds;
	int64_t start = backdate(now, lifetime);
	int64_t expiry = MIN(start + lifetime, ring->published.expiry);
	scoped_p256 EVP_PKEY *key = p256_generate();
	scoped_svid X509 *leaf =
		svid_sign(&(struct svid_order){bearer->spiffe_id, bearer->zone_id, key, false,
					       start, expiry, signer->certificate, signer->ca_key});

	crypto_require(leaf);

	scoped_memory char *pem = svid_format(leaf), *key_pem = p256_format(key),
			   *serial = svid_serial(leaf);

	spec_add_format(&issuance->answer, ALCOVE_SPEC_SVID, "%s%s", pem, ring->published.chain);
	spec_add(&issuance->answer, ALCOVE_SPEC_SVID_KEY, key_pem);
	add_renewal(&issuance->answer, ALCOVE_SPEC_SVID_RENEWAL, expiry - now);
	add_record(issuance, "x509-svid", bearer, serial, expiry);
}

/* Unless the operator says otherwise, the token opens no door that another zone's opens. */
static cJSON *choose_audiences(const struct keyring *ring, const struct bearer *bearer)
{
	if (bearer->audience_count)
		return cJSON_CreateStringArray(bearer->audiences, (int)bearer->audience_count);

	scoped_memory char *own = memory_printf("urn:alcove:zone:%s", bearer->zone_id);
	const char *audience = *ring->settings.audience ? ring->settings.audience : own;

	return cJSON_CreateStringArray(&audience, 1);
}

static int renew(const struct keyring *ring, const struct bearer *bearer, bool is_all, int64_t now,
		 struct issuance *issuance, struct error *error)
{
	scoped_json cJSON *audiences = choose_audiences(ring, bearer);

	if (ring->published.expiry <= now)
		return error_set(
			error, EKEYEXPIRED,
			"the host's CA expired at %s; renew identity.ca_file, or see the agent's log",
			timestamp_format(ring->published.expiry * 1000).text);

	int64_t expiry = add_token(ring, bearer, audiences, now, issuance);

	add_renewal(&issuance->answer, ALCOVE_SPEC_TOKEN_RENEWAL, expiry - now);
	spec_add(&issuance->answer, ALCOVE_SPEC_BUNDLE, ring->published.bundle);
	spec_add(&issuance->answer, ALCOVE_SPEC_JWT_BUNDLE, ring->published.jwt_bundle);
	if (is_all)
		add_certificate(ring, bearer, now, issuance);
	return 0;
}

static int check_audiences(const cJSON *audiences, struct error *error)
{
	size_t bytes = 0;

	for (const cJSON *audience = audiences->child; audience; audience = audience->next) {
		if (!*audience->valuestring)
			return error_set(error, EINVAL, "an audience cannot be empty");
		bytes += strlen(audience->valuestring) + 1;
	}
	return words_check_audience_room((size_t)cJSON_GetArraySize(audiences), bytes, error);
}

static bool is_for(const cJSON *claims, const char *wanted)
{
	for (const cJSON *audience = json_first(claims, "aud"); audience; audience = audience->next)
		if (!strcmp(audience->valuestring, wanted))
			return true;
	return false;
}

static void add_claims(struct spec *answer, const cJSON *claims)
{
	spec_add(answer, ALCOVE_SPEC_SPIFFE_ID, json_string(claims, "sub", ""));
	for (const cJSON *claim = claims->child; claim; claim = claim->next) {
		if (cJSON_IsString(claim))
			spec_add_format(answer, ALCOVE_SPEC_CLAIM_TEXT, "%s=%s", claim->string,
					claim->valuestring);
		if (cJSON_IsNumber(claim))
			spec_add_format(answer, ALCOVE_SPEC_CLAIM_NUMBER, "%s=%.0f", claim->string,
					claim->valuedouble);
	}
	for (const cJSON *audience = json_first(claims, "aud"); audience; audience = audience->next)
		spec_add(answer, ALCOVE_SPEC_CLAIM_AUDIENCE, audience->valuestring);
}

static int validate(const struct keyring *ring, const cJSON *words, int64_t now,
		    struct spec *answer, struct error *error)
{
	scoped_memory char *domain = memory_printf("spiffe://%s/", ring->settings.trust_domain);
	scoped_json cJSON *claims = NULL;

	if (cJSON_GetArraySize(words) != 2)
		return error_set(error, EINVAL, "give one audience and one token");
	for (int i = 0; !claims && i < ring->published.count; i++)
		claims = jwt_open(words->child->next->valuestring,
				  ring->published.keys[i].token_key);
	if (!claims)
		return error_set(error, EINVAL, "none of this host's keys signed the token");
	if (strncmp(json_string(claims, "sub", ""), domain, strlen(domain)) != 0)
		return error_set(error, EINVAL, "the token is of another trust domain");
	if (json_integer(claims, "exp", 0) <= now)
		return error_set(error, EINVAL, "the token has expired");
	if (!is_for(claims, words->child->valuestring))
		return error_set(error, EINVAL, "the token is for another audience");
	add_claims(answer, claims);
	return 0;
}

int issue_answer(const struct keyring *ring, const struct bearer *bearer,
		 const struct alcove_question *question, int64_t now, struct issuance *issuance,
		 struct error *error)
{
	scoped_json cJSON *words = cJSON_CreateArray();

	for (const char *word = question->words; word < question->words + question->length;
	     word += strlen(word) + 1)
		json_append_string(words, word);
	switch (question->kind) {
	case ALCOVE_ASK_RENEW_TOKEN:
	case ALCOVE_ASK_RENEW_ALL:
		return renew(ring, bearer, question->kind == ALCOVE_ASK_RENEW_ALL, now, issuance,
			     error);
	case ALCOVE_ASK_TOKEN:
		if (check_audiences(words, error))
			return -1;
		add_token(ring, bearer, words, now, issuance);
		return 0;
	case ALCOVE_ASK_VALIDATE:
		return validate(ring, words, now, &issuance->answer, error);
	default:
		return error_set(error, EINVAL, "there is no such question");
	}
}

void issuance_release(struct issuance *issuance)
{
	spec_free(&issuance->answer);
	cJSON_Delete(issuance->records);
	issuance->records = NULL;
}
