#include "agent/features/identity/keys.h"

#include <fcntl.h>
#include <sys/param.h>

#include "agent/features/identity/jwt.h"
#include "agent/features/identity/x509.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"

#define KEYRING_VERSION 1
#define CLOCK_SKEW_SECONDS 60
/* A key waits for one lifetime, signs for one, and is retired for less than one. */
#define CERTIFIED_LIFETIMES 3
#define MAX_REFRESH_HINT_SECONDS 300

static void set_owned(cJSON *object, const char *member, char *text)
{
	json_set_string(object, member, text);
	free(text);
}

static EVP_PKEY *parse_p256(const cJSON *entry, const char *member)
{
	EVP_PKEY *key = svid_parse_key(json_string(entry, member, ""));

	if (key && EVP_PKEY_is_a(key, "EC") && EVP_PKEY_get_bits(key) == 8 * P256_BYTES)
		return key;
	EVP_PKEY_free(key);
	return NULL;
}

static bool has_rsa(const cJSON *entry)
{
	return json_get(entry, "rsa_token_key");
}

static EVP_PKEY *parse_token_key(const cJSON *entry)
{
	if (!has_rsa(entry))
		return parse_p256(entry, "token_key");

	EVP_PKEY *key = svid_parse_key(json_string(entry, "rsa_token_key", ""));

	if (key && EVP_PKEY_is_a(key, "RSA") && EVP_PKEY_get_bits(key) == RSA_BITS)
		return key;
	EVP_PKEY_free(key);
	return NULL;
}

static int refuse_damaged(struct error *error)
{
	return error_set(error, KEYRING_UNREADABLE,
			 KEYRING_FILE
			 " is damaged; restore it, or remove it to start with new keys");
}

/* With no spare, it gets a new P-256 key. */
static void set_token_key(cJSON *entry, const EVP_PKEY *spare)
{
	scoped_p256 EVP_PKEY *key = spare ? NULL : p256_generate();

	cJSON_DeleteItemFromObjectCaseSensitive(entry, spare ? "token_key" : "rsa_token_key");
	if (spare)
		set_owned(entry, "rsa_token_key", rsa_format(spare));
	else
		set_owned(entry, "token_key", p256_format(key));
}

static void add_key(cJSON *keys, const EVP_PKEY *spare)
{
	scoped_p256 EVP_PKEY *ca_key = p256_generate();
	cJSON *entry = cJSON_CreateObject();

	set_token_key(entry, spare);
	set_owned(entry, "ca_key", p256_format(ca_key));
	cJSON_AddItemToArray(keys, entry);
}

static bool is_of_chosen_algorithm(const struct keyring *ring, const cJSON *entry)
{
	return has_rsa(entry) == (ring->settings.token_algorithm == TOKEN_RS256);
}

bool keyring_lacks_spares(const struct keyring *ring)
{
	return ring->settings.token_algorithm == TOKEN_RS256 && ring->spare_count < KEYRING_SPARES;
}

void keyring_add_spare(struct keyring *ring, EVP_PKEY *key)
{
	ring->spares[ring->spare_count++] = key;
	ring->review_time = -1;
}

static void drop_spares(struct keyring *ring)
{
	for (; ring->spare_count; ring->spares[ring->spare_count] = NULL)
		EVP_PKEY_free(ring->spares[--ring->spare_count]);
}

static int64_t longest_lifetime(const struct keyring *ring)
{
	return MAX(ring->settings.token_seconds, ring->settings.certificate_seconds);
}

/* Changes when a key's certificate has to. */
static struct digest name_certifier(const struct keyring *ring)
{
	const X509 *upstream = ring->upstream.certificate;
	scoped_memory char *pem = upstream ? svid_format(upstream) : NULL;
	scoped_memory char *both = memory_printf("%s\n%s", ring->settings.trust_domain, pem ?: "");

	return digest_of(both, strlen(both));
}

static int certify(const struct keyring *ring, cJSON *entry, int64_t now, struct error *error)
{
	scoped_p256 EVP_PKEY *key = parse_p256(entry, "ca_key");

	if (!key)
		return refuse_damaged(error);

	scoped_memory char *id = memory_printf("spiffe://%s", ring->settings.trust_domain);
	scoped_memory char *key_id = jwt_key_id(key),
			   *name = memory_printf("Host CA %.16s", key_id);
	struct svid_order order = {
		.spiffe_id = id,
		.common_name = name,
		.key = key,
		.is_ca = true,
		.not_before = now - CLOCK_SKEW_SECONDS,
		.not_after = now + CERTIFIED_LIFETIMES * ring->settings.key_seconds,
		.issuer = ring->upstream.certificate,
		.issuer_key = ring->upstream.key ?: key,
	};
	scoped_svid X509 *certificate = svid_sign(&order);

	if (!certificate)
		return error_set(error, EINVAL, "the key in %s cannot sign certificates",
				 ring->settings.ca_key_file);
	set_owned(entry, "certificate", svid_format(certificate));
	json_set_integer(entry, "not_before", order.not_before);
	json_set_integer(entry, "not_after", order.not_after);
	json_set_string(entry, "certifier", ring->certifier.text);
	return 0;
}

/* The host may have been off for long, its clock set back, or its settings changed. */
static bool needs_certificate(const struct keyring *ring, const cJSON *entry, int64_t now)
{
	return strcmp(json_string(entry, "certifier", ""), ring->certifier.text) != 0 ||
	       now < json_integer(entry, "not_before", 0) ||
	       (!json_get(entry, "retired_until") &&
		now + longest_lifetime(ring) > json_integer(entry, "not_after", 0));
}

static void prune(cJSON *keys, int64_t now)
{
	cJSON *next;

	for (cJSON *entry = keys->child; entry; entry = next) {
		next = entry->next;
		if (json_integer(entry, "retired_until", INT64_MAX) <= now)
			cJSON_Delete(cJSON_DetachItemViaPointer(keys, entry));
	}
}

static void step(const struct keyring *ring, cJSON *state, int64_t now)
{
	cJSON *keys = json_get(state, "keys");
	int count = cJSON_GetArraySize(keys);

	if (!count)
		add_key(keys, ring->spares[0]);
	else
		json_set_integer(cJSON_GetArrayItem(keys, count - 2), "retired_until",
				 now + longest_lifetime(ring) + CLOCK_SKEW_SECONDS);
	if (count && !is_of_chosen_algorithm(ring, cJSON_GetArrayItem(keys, count - 1)))
		set_token_key(cJSON_GetArrayItem(keys, count - 1), ring->spares[0]);
	add_key(keys, ring->spares[1]);
	json_set_integer(state, "rotated", now);
}

static void release_published(struct published_keys *published)
{
	for (int i = 0; i < published->count; i++) {
		EVP_PKEY_free(published->keys[i].token_key);
		EVP_PKEY_free(published->keys[i].ca_key);
		X509_free(published->keys[i].certificate);
		free(published->keys[i].id);
	}
	free(published->chain);
	free(published->bundle);
	free(published->jwt_bundle);
	*published = (struct published_keys){0};
}

static bool parse_key(const cJSON *entry, struct signing_key *key)
{
	scoped_chain STACK_OF(X509) *chain =
		svid_parse_chain(json_string(entry, "certificate", ""));

	key->token_key = parse_token_key(entry);
	key->ca_key = parse_p256(entry, "ca_key");
	key->certificate = sk_X509_pop(chain);
	key->id = key->token_key ? jwt_key_id(key->token_key) : NULL;
	return key->id && key->ca_key && key->certificate;
}

static cJSON *describe_token_keys(const struct published_keys *published, const char *use)
{
	cJSON *set = cJSON_CreateObject();

	for (int i = 0; i < published->count; i++)
		cJSON_AddItemToArray(json_ensure_array(set, "keys"),
				     jwt_describe_key(published->keys[i].token_key, use));
	return set;
}

static int publish(const struct keyring *ring, const cJSON *state, struct published_keys *published,
		   struct error *error)
{
	const struct upstream *upstream = &ring->upstream;
	scoped_memory char *own_roots = memory_zeroed(1);

	for (const cJSON *entry = json_first(state, "keys"); entry; entry = entry->next) {
		if (published->count == KEYRING_MAX_KEYS ||
		    !parse_key(entry, &published->keys[published->count++]))
			return refuse_damaged(error);

		scoped_memory char *before = own_roots;

		own_roots = memory_printf("%s%s", before, json_string(entry, "certificate", ""));
	}
	if (published->count < 2)
		return refuse_damaged(error);

	const X509 *signer = published->keys[published->count - 2].certificate;
	scoped_memory char *signer_pem = svid_format(signer);
	scoped_json cJSON *set = describe_token_keys(published, "jwt-svid");

	published->jwt_bundle = cJSON_PrintUnformatted(set);
	published->bundle = memory_printf("%s", upstream->roots ?: own_roots);
	published->chain = upstream->key
				   ? memory_printf("%s%s", signer_pem, upstream->intermediates)
				   : memory_zeroed(1);
	published->expiry = MIN(svid_expiry(signer), upstream->key ? upstream->expiry : INT64_MAX);
	return 0;
}

/* A trial finds what is wrong with an operator's CA now, and not in some zone's handshake. */
static int try_out(const struct keyring *ring, const struct published_keys *published,
		   struct error *error)
{
	const struct signing_key *signer = &published->keys[published->count - 2];
	scoped_memory char *id = memory_printf("spiffe://%s/trial", ring->settings.trust_domain);
	scoped_p256 EVP_PKEY *key = p256_generate();
	scoped_svid X509 *leaf = svid_sign(&(struct svid_order){
		id, "trial", key, .issuer = signer->certificate, .issuer_key = signer->ca_key});

	crypto_require(leaf);

	scoped_memory char *pem = svid_format(leaf),
			   *chain = memory_printf("%s%s", pem, published->chain);

	if (!svid_check_chain(chain, published->bundle, error))
		return 0;
	if (!ring->upstream.key)
		return refuse_damaged(error);
	return error_wrap(error, "%s must be able to issue a further CA for spiffe://%s",
			  ring->settings.ca_file, ring->settings.trust_domain);
}

static int save(const struct keyring *ring, cJSON *state, struct error *error)
{
	json_set_integer(state, "sequence", json_integer(state, "sequence", 0) + 1);

	scoped_memory char *text = cJSON_Print(state);

	return file_replace(ring->folder, KEYRING_FILE, text, true, error);
}

static int commit(struct keyring *ring, cJSON *state, int64_t now, struct error *error)
{
	struct published_keys published = {0};

	for (cJSON *entry = json_get(state, "keys")->child; entry; entry = entry->next)
		if (needs_certificate(ring, entry, now) && certify(ring, entry, now, error))
			return -1;

	bool has_changed = !cJSON_Compare(state, ring->state, true);

	if (!has_changed && ring->published.count)
		return 0;
	if (publish(ring, state, &published, error) || try_out(ring, &published, error) ||
	    (has_changed && save(ring, state, error))) {
		release_published(&published);
		return -1;
	}
	release_published(&ring->published);
	ring->published = published;
	cJSON_Delete(ring->state);
	ring->state = cJSON_Duplicate(state, true);
	return 0;
}

static int turn(struct keyring *ring, cJSON *state, int64_t now, struct error *error)
{
	step(ring, state, now);
	if (commit(ring, state, now, error))
		return -1;
	drop_spares(ring);
	ring->awaits_spares = false;
	return 0;
}

int keyring_review(struct keyring *ring, int64_t now, struct error *error)
{
	if (now == ring->review_time)
		return 0;

	scoped_json cJSON *state = cJSON_Duplicate(ring->state, true);
	cJSON *keys = json_get(state, "keys");

	ring->review_time = now;
	prune(keys, now);
	if (!keys->child)
		step(ring, state, now);

	int count = cJSON_GetArraySize(keys);
	int64_t rotated = json_integer(state, "rotated", 0);
	bool is_due = count < KEYRING_MAX_KEYS &&
		      (now >= rotated + ring->settings.key_seconds ||
		       !is_of_chosen_algorithm(ring, cJSON_GetArrayItem(keys, count - 2)));

	ring->awaits_spares = is_due && keyring_lacks_spares(ring);
	if (is_due && !ring->awaits_spares)
		return turn(ring, state, now, error);
	if (now < rotated - CLOCK_SKEW_SECONDS)
		json_set_integer(state, "rotated", now);
	return commit(ring, state, now, error);
}

int keyring_rotate(struct keyring *ring, bool is_revoking, int64_t now, struct error *error)
{
	scoped_json cJSON *state = cJSON_Duplicate(ring->state, true);

	if (keyring_lacks_spares(ring))
		return error_set(error, EAGAIN, "the new RSA keys are not made yet");
	if (is_revoking)
		json_set(state, "keys", cJSON_CreateArray());
	prune(json_get(state, "keys"), now);
	if (cJSON_GetArraySize(json_get(state, "keys")) == KEYRING_MAX_KEYS)
		return error_set(
			error, EBUSY,
			"%d retired keys are still in use; wait until what they signed has expired, or use --revoke",
			KEYRING_MAX_KEYS - 2);
	return turn(ring, state, now, error);
}

static int load_state(struct keyring *ring, struct error *error)
{
	ring->state = json_read_file(ring->folder, KEYRING_FILE, MIB, error);
	/* A link whose target is away must not be replaced by new keys. */
	if (!ring->state && faccessat(ring->folder, KEYRING_FILE, F_OK, AT_SYMLINK_NOFOLLOW) &&
	    errno == ENOENT) {
		ring->state = cJSON_CreateObject();
		json_set_integer(ring->state, "version", KEYRING_VERSION);
		json_ensure_array(ring->state, "keys");
		return 0;
	}
	if (!ring->state)
		return error->code == EINVAL
			       ? refuse_damaged(error)
			       : error_set(error, KEYRING_UNREADABLE, "%s", error->message);
	if (json_integer(ring->state, "version", 0) > KEYRING_VERSION)
		return error_set(error, KEYRING_UNREADABLE, KEYRING_FILE " needs a newer agent");

	const cJSON *keys = json_get(ring->state, "keys");
	int count = cJSON_IsArray(keys) ? cJSON_GetArraySize(keys) : 0;

	if (count < 2 || json_get(cJSON_GetArrayItem(keys, count - 2), "retired_until") ||
	    json_get(cJSON_GetArrayItem(keys, count - 1), "retired_until"))
		return refuse_damaged(error);
	return 0;
}

int keyring_open(struct keyring *ring, const struct identity_settings *settings, int folder,
		 int64_t now, struct error *error)
{
	*ring = (struct keyring){.settings = *settings, .folder = folder, .review_time = -1};
	if (upstream_load(settings, &ring->upstream, error) || load_state(ring, error))
		return -1;
	ring->certifier = name_certifier(ring);
	return keyring_review(ring, now, error);
}

void keyring_close(struct keyring *ring)
{
	release_published(&ring->published);
	upstream_release(&ring->upstream);
	drop_spares(ring);
	cJSON_Delete(ring->state);
	ring->state = NULL;
}

const struct signing_key *keyring_signer(const struct keyring *ring)
{
	return &ring->published.keys[ring->published.count - 2];
}

cJSON *keyring_describe_jwks(const struct keyring *ring)
{
	cJSON *set = describe_token_keys(&ring->published, "sig");

	for (int i = 0; i < ring->published.count; i++)
		json_set_string(cJSON_GetArrayItem(json_get(set, "keys"), i), "alg",
				jwt_algorithm(ring->published.keys[i].token_key));
	return set;
}

cJSON *keyring_list_algorithms(const struct keyring *ring)
{
	cJSON *list = cJSON_CreateArray();

	for (int i = ring->published.count; i--;) {
		const char *name = jwt_algorithm(ring->published.keys[i].token_key);

		if (!json_has_string(list->child, name))
			json_append_string(list, name);
	}
	return list;
}

cJSON *keyring_describe_bundle(const struct keyring *ring)
{
	scoped_chain STACK_OF(X509) *roots = svid_parse_chain(ring->published.bundle);
	cJSON *set = describe_token_keys(&ring->published, "jwt-svid");

	for (int i = 0; i < sk_X509_num(roots); i++)
		cJSON_AddItemToArray(json_get(set, "keys"),
				     jwt_describe_root(sk_X509_value(roots, i)));
	json_set_integer(set, "spiffe_sequence", json_integer(ring->state, "sequence", 0));
	json_set_integer(set, "spiffe_refresh_hint",
			 MIN(MAX_REFRESH_HINT_SECONDS, ring->settings.key_seconds / 4));
	return set;
}
